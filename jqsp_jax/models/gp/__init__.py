"""A Gaussian process over pairs, as a model of its own and as a part of jqsp-plus.

`predictor` has the settings. Then read the other files in this order:

1. `inputs` describes pairs to the kernel, which is in `jqsp_jax.nn.gp`.
2. `blocks` cuts many pairs into blocks that exact inference can handle.
3. `solver` learns the kernel's parameters, and the noise of each pair.
4. `part` joins these for all attributes, and predicts.
"""
