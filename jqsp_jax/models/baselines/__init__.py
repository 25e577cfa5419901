"""The classic baselines of QoS prediction. They use NumPy and SciPy only, so they start without JAX.

Read the files in this order:

1. `means`: UMEAN and IMEAN, the shortest predictors. Copy one to write a baseline of your own, and give it
   a name in `jqsp_jax.models.registry`.
2. `non_parametric`: the base class of the predictors that train nothing.
3. `neighbours`: UPCC, IPCC and UIPCC. `pearson` has their arithmetic.
4. `pmf`: probabilistic matrix factorisation. `pmf_descent` has its optimiser.

The neural baseline is in `jqsp_jax.models.dnm`.
"""
