"""Network coordinates, as a model of their own and as a part of jqsp-plus.

`predictor` has the settings. `part` predicts from the coordinates, and `solver` moves the nodes. The Flax
module is in `jqsp_jax.nn.coordinates`.
"""
