"""LDCF (Zhang et al., 2019): location-aware deep collaborative filtering, with one network per attribute.

`predictor` has the settings, `fit` and the scorer. The network is in `jqsp_jax.nn.ldcf`, and the training
task is in `jqsp_jax.models.minibatch`.
"""
