"""Measurements as a `jraph.GraphsTuple`."""

from jqsp_jax.graph.build import build_graph, hide, node_counts, padded, padded_size
from jqsp_jax.graph.packed_adjacency import attribute_graph, with_rows
from jqsp_jax.graph.padding import in_chunks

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
