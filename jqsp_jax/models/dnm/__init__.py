"""DNM (Wu et al., 2018): a multi-task network over ids and location, and the strongest baseline.

Its network is in `jqsp_jax.nn.dnm`. Read the files in this order:

1. `predictor`: the settings, `fit` and the scorer.
2. `task`: what it adds to `jqsp_jax.models.minibatch`, which is dropout, batch statistics and Adagrad.
"""
