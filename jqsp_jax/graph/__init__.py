"""Measurements as a `jraph.GraphsTuple`."""

from jqsp_jax.graph.chunks import in_chunks
from jqsp_jax.graph.qos import build_graph, hide, node_counts, padded, padded_size
from jqsp_jax.graph.rows import attribute_graph, with_rows

__all__ = [
    "attribute_graph",
    "build_graph",
    "hide",
    "in_chunks",
    "node_counts",
    "padded",
    "padded_size",
    "with_rows",
]
