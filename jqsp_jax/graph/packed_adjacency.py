"""Each attribute's edges packed into short rows, so that sums over neighbours run as dense loops.

A row holds up to `SLOTS` edges of one node, and a node takes as many rows as it needs. The size of the
packing follows the number of edges and nodes, never their product.
"""

from typing import NamedTuple

import jax
import jraph
import numpy as np
from jaxtyping import Array, Bool, Int

from jqsp_jax.graph.build import node_counts

SLOTS = 8
ATTRIBUTE_AXES = jraph.GraphsTuple(
    nodes=None, edges=1, receivers=None, senders=None, globals=0, n_node=None, n_edge=None
)
"""Where a graph made by `with_rows` has its attribute axis, as `vmap` takes it."""


class Rows(NamedTuple):
    """The edges as one side sees them. A row of zeros is empty."""

    node: Int[Array | np.ndarray, "*attribute row"]
    neighbour: Int[Array | np.ndarray, "*attribute row slot"]
    edge: Int[Array | np.ndarray, "*attribute row slot"]
    filled: Bool[Array | np.ndarray, "*attribute row slot"]


def with_rows(graph: jraph.GraphsTuple) -> jraph.GraphsTuple:
    """`graph` with each attribute's rows in `globals["user"]` and `globals["service"]`.

    Runs on the host, once. The rows stay valid when edges are hidden or their values change.
    """
    user, service = np.asarray(graph.senders), np.asarray(graph.receivers)
    n_users, n_services = node_counts(graph)
    measured = [np.flatnonzero(mask) for mask in np.asarray(graph.edges["mask"]).T]
    # Room in eighths of the graph gives splits of one density the same shapes, and so one program.
    room = -(-8 * max(map(len, measured)) // len(user)) * len(user) // 8
    rows = [
        {
            "user": _pack(edges, user, service, n_users, room),
            "service": _pack(edges, service, user, n_services, room),
        }
        for edges in measured
    ]
    return graph._replace(globals=jax.tree.map(lambda *parts: np.stack(parts), *rows))


def attribute_graph(graph: jraph.GraphsTuple, attribute: int) -> jraph.GraphsTuple:
    """What one attribute's encoder sees: `graph` without its attribute axis."""
    edges = {name: columns[:, attribute] for name, columns in graph.edges.items()}
    return graph._replace(edges=edges, globals=jax.tree.map(lambda rows: rows[attribute], graph.globals))


def _pack(edges: np.ndarray, owner: np.ndarray, other: np.ndarray, nodes: int, room: int) -> Rows:
    edges = edges[np.argsort(owner[edges], kind="stable")]
    node = owner[edges]
    slot = (np.arange(len(edges)) - np.searchsorted(node, node)) % SLOTS
    row = np.cumsum(slot == 0) - 1
    # The worst case: every node leaves all but one slot of its last row empty.
    shape = ((room + nodes * (SLOTS - 1)) // SLOTS + 1, SLOTS)
    rows = Rows(np.zeros(shape[0], np.int32), *(np.zeros(shape, kind) for kind in (np.int32, np.int32, bool)))
    rows.node[row] = node
    rows.neighbour[row, slot], rows.edge[row, slot], rows.filled[row, slot] = other[edges], edges, True
    return rows
