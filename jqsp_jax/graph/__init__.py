"""Measurements as a `jraph.GraphsTuple`."""

from jqsp_jax.graph.chunks import in_chunks
from jqsp_jax.graph.qos import build_graph, hide, node_counts, padded, padded_size

__all__ = ["build_graph", "hide", "in_chunks", "node_counts", "padded", "padded_size"]
