"""The network of DNM, the neural baseline. It is all in `network`; `jqsp_jax.models.dnm` trains it."""
