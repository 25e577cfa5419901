"""The network of DNM, a neural baseline. It is all in `network`; `jqsp_jax.models.dnm` trains it."""
