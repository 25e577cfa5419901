"""Measurements as a bipartite graph of users and services, in arrays that a jitted function can take.

Read in this order:

1. `build` makes the plain graph, a `jraph.GraphsTuple` with one edge per measured pair, and hides edges.
2. `messages` prepares that graph for jraph's own layers.
3. `padding` rounds array sizes up, so that compiled programs are reused.
4. `neighbourhoods` adds the index that jqsp-plus needs: the cells and the windows around each pair.
5. `packed_adjacency` adds the index that JQSP needs: each node's edges in short dense rows.

The plain graph follows jraph's conventions. Each index is held beside it, in a type of its own.
"""

from jqsp_jax.graph.build import build_graph, edge_ends, hide, node_counts
from jqsp_jax.graph.messages import both_directions, only_visible
from jqsp_jax.graph.packed_adjacency import PackedGraph, attribute_graph, with_rows
from jqsp_jax.graph.padding import in_chunks, padded, padded_size

__all__ = [
    "PackedGraph",
    "attribute_graph",
    "both_directions",
    "build_graph",
    "edge_ends",
    "hide",
    "in_chunks",
    "node_counts",
    "only_visible",
    "padded",
    "padded_size",
    "with_rows",
]
