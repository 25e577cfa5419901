"""LightGCN (He et al., 2020), trained to predict values, with one network per attribute.

Its network is in `jqsp_jax.nn.lightgcn`. Read the files in this order:

1. `predictor`: the settings and `fit`.
2. `task`: what it adds to `jqsp_jax.models.minibatch`, which is the graph and the penalty.
"""
