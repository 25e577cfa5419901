"""Measurements as a bipartite graph of users and services, in arrays that a jitted function can take.

Read in this order:

1. `build` makes the plain graph, with one edge per measured pair, and hides edges in it.
2. `padding` rounds array sizes up, so that compiled programs are reused.
3. `neighbourhoods` adds the index that jqsp-plus needs: the cells and the windows around each pair.
4. `packed_adjacency` adds the index that JQSP needs: each node's edges in short dense rows.

All three kinds of graph are held in a `jraph.GraphsTuple`. Users and services are each numbered from 0, and
the two indexes live in `globals`, so jraph's own functions, such as `jraph.batch`, do not apply to them.
"""

from jqsp_jax.graph.build import build_graph, hide, node_counts
from jqsp_jax.graph.packed_adjacency import attribute_graph, with_rows
from jqsp_jax.graph.padding import in_chunks, padded, padded_size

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
