"""Each attribute's adjacency lists, packed into short rows so that sums over neighbours run as dense loops.

A row has `SLOTS` slots, and each slot holds one edge of the row's node. A node takes as many rows as it
needs. The size of the packing grows with the numbers of edges and of nodes, and never with their product.
Only JQSP uses it.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jraph
import numpy as np
from jaxtyping import Array, Bool, Int

from jqsp_jax.graph.build import IndexedGraph, edge_ends, node_counts, with_edges

SLOTS = 8
"""The number of edges in a full row. It is a tuned choice."""

# Capacity is a whole number of eighths of the graph, so splits of one density share one compiled program.
_CAPACITY_STEPS = 8


class PackedAdjacency(NamedTuple):
    """The edges of the users, or those of the services. A row of zeros is empty.

    Nodes are given by their rows, so each side is numbered from 0.

    Attributes:
        node: The node that each row belongs to.
        neighbour: The node at the other end of each slot's edge.
        edge: The index of each slot's edge in the graph.
        filled: Which slots hold an edge.
    """

    node: Int[Array | np.ndarray, "*attribute row"]
    neighbour: Int[Array | np.ndarray, "*attribute row slot"]
    edge: Int[Array | np.ndarray, "*attribute row slot"]
    filled: Bool[Array | np.ndarray, "*attribute row slot"]


@jax.tree_util.register_pytree_node_class
@dataclass(frozen=True, eq=False)
class PackedGraph(IndexedGraph):
    """A graph with its packed adjacency lists beside it, as `with_rows` makes it. It is a JAX pytree.

    Attributes:
        plain: The `jraph.GraphsTuple`.
        counts: The number of users and the number of services. They are static under `jit`.
        rows: The adjacency lists of the side `"user"`, and those of the side `"service"`.

    Examples:
        >>> import jqsp_jax as jq
        >>> from jqsp_jax.graph import build_graph, with_rows
        >>> packed = with_rows(build_graph(jq.simulate(4, 6)))
        >>> packed.counts, packed.plain.n_node.tolist()
        ((4, 6), [10, 1])
    """

    rows: dict[str, PackedAdjacency]


def with_rows(graph: jraph.GraphsTuple) -> PackedGraph:
    """Adds the packed adjacency lists that JQSP's network needs.

    Call it once, outside `jax.jit`. The lists stay valid when edges are hidden or their values change.

    Args:
        graph: A graph from `build_graph`.

    Returns:
        The graph with its lists beside it. The first axis of their arrays is the attribute.

    Examples:
        >>> import pandas as pd
        >>> import jqsp_jax as jq
        >>> from jqsp_jax.graph import build_graph, with_rows
        >>> calls = pd.DataFrame({"user": ["a", "a", "b"], "service": ["x", "y", "y"], "rt": [1, 2, 3]})
        >>> by_user = with_rows(build_graph(jq.read(calls))).rows["user"]
        >>> by_user.neighbour[0, 0][by_user.filled[0, 0]].tolist()  # the services of user "a"
        [0, 1]
    """
    user, service = map(np.asarray, edge_ends(graph))
    n_users, n_services = node_counts(graph)
    edges_by_attribute = [np.flatnonzero(mask) for mask in np.asarray(graph.edges["mask"]).T]
    capacity = _capacity(max(map(len, edges_by_attribute)), padded_edges=len(user))
    packed = [
        {
            "user": _pack(edges, user, service, n_users, capacity),
            "service": _pack(edges, service, user, n_services, capacity),
        }
        for edges in edges_by_attribute
    ]
    return PackedGraph(graph, (n_users, n_services), jax.tree.map(lambda *arrays: np.stack(arrays), *packed))


def attribute_graph(graph: PackedGraph, attribute: int) -> PackedGraph:
    """Takes one attribute out of a graph, as that attribute's encoder sees it.

    Args:
        graph: A graph from `with_rows`.
        attribute: The attribute's position, from 0.

    Returns:
        A graph whose edges and adjacency lists have no attribute axis.

    Examples:
        >>> import jqsp_jax as jq
        >>> from jqsp_jax.graph import attribute_graph, build_graph, with_rows
        >>> graph = with_rows(build_graph(jq.simulate(4, 6)))
        >>> graph.edges["value"].shape, attribute_graph(graph, 0).edges["value"].shape
        ((64, 2), (64,))
    """
    edges = {name: columns[:, attribute] for name, columns in graph.edges.items()}
    return replace(with_edges(graph, **edges), rows=jax.tree.map(lambda array: array[attribute], graph.rows))


def _capacity(edges: int, padded_edges: int) -> int:
    """Rounds a number of edges up to a whole step of the padded graph's size."""
    steps = math.ceil(_CAPACITY_STEPS * edges / padded_edges)
    return steps * padded_edges // _CAPACITY_STEPS


def _pack(
    edges: Int[np.ndarray, " measured"],
    node_of_edge: Int[np.ndarray, " edge"],
    neighbour_of_edge: Int[np.ndarray, " edge"],
    n_nodes: int,
    capacity: int,
) -> PackedAdjacency:
    """Packs `edges` node by node, into arrays that have space for any `capacity` edges."""
    edges = edges[np.argsort(node_of_edge[edges], kind="stable")]
    node = node_of_edge[edges]
    position_in_node = np.arange(len(edges)) - np.searchsorted(node, node)
    slot = position_in_node % SLOTS
    row = np.cumsum(slot == 0) - 1

    # In the worst case, every node leaves all but one slot of its last row empty.
    n_rows = (capacity + n_nodes * (SLOTS - 1)) // SLOTS + 1
    packed = PackedAdjacency(
        node=np.zeros(n_rows, np.int32),
        neighbour=np.zeros((n_rows, SLOTS), np.int32),
        edge=np.zeros((n_rows, SLOTS), np.int32),
        filled=np.zeros((n_rows, SLOTS), bool),
    )
    packed.node[row] = node
    packed.neighbour[row, slot] = neighbour_of_edge[edges]
    packed.edge[row, slot] = edges
    packed.filled[row, slot] = True
    return packed
