"""The network of LDCF, a neural baseline. It is all in `network`; `jqsp_jax.models.ldcf` trains it."""
