"""The network of LightGCN, a graph baseline. It is all in `network`; `jqsp_jax.models.lightgcn` trains it."""
