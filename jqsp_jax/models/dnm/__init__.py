"""DNM (Wu et al., 2018): a multi-task network over ids and location, and the strongest baseline.

Its network is in `jqsp_jax.nn.dnm`. Read the files in this order:

1. `predictor`: the settings, `fit` and the scorer.
2. `inputs`: from context tables to the codes that the network reads.
3. `task`: the batches, the loss and the optimiser that the training loop gets.
"""
