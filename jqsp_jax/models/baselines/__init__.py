"""The classic baselines of QoS prediction. They use NumPy and SciPy only, so they start without JAX.

Read the files in this order:

1. `means`: UMEAN and IMEAN, the shortest predictors. Copy one to write a baseline of your own, and give it
   a name in `jqsp_jax.models.registry`.
2. `non_parametric`: the base class of the predictors that train nothing.
3. `neighbours`: UPCC, IPCC and UIPCC. `pearson` has their arithmetic.
4. `factorisation`: the base class of the matrix factorisations. It predicts through `dot_products`.
   `measured_pairs` has the sparse arithmetic.
5. `pmf`, `biased_mf`, `nmf`, `ln_lfm` and `cmf`: each gives that class its tuning and its optimiser. The
   first two share the optimiser in `pmf_descent`.
6. `cloudpred`: neighbours that are found by NMF's factors.

The neural baselines are in `jqsp_jax.models.dnm`, `ldcf` and `lightgcn`.
"""
