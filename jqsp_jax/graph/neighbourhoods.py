"""Where in the graph to find the evidence about a pair.

A *group* is the nodes that share a value of a context column, such as a provider. A *cell* is the edges
between a user or user group and a service or service group. A *window* is a run of one node's edges, in
an order that keeps neighbours of like context together.

All of this follows from which pairs were measured, and never from their values.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.pair_keys import pair_keys
from jqsp_jax.graph.build import build_graph, padded

Codes = Int[np.ndarray, "node group"]
"""Each node's group for each context column, from coarse to fine; -1 where the cell is blank."""
ITSELF = -1
"""In a kind of cell, stands for the single node in place of a column of `Codes`."""


class Pairs(NamedTuple):
    """Pairs to predict.

    Attributes:
        cell: The pair's cell of each kind; -1 where no edge lies in it.
        place: Where the pair falls in the user's order of edges, and in the service's.
    """

    user: Int[Array | np.ndarray, " *pair"]
    service: Int[Array | np.ndarray, " *pair"]
    cell: Int[Array | np.ndarray, "*pair kind"]
    place: Int[Array | np.ndarray, "*pair 2"]


class _Index(NamedTuple):
    """Makes a key from a number for the user and one for the service; `by_user` says which sorts first."""

    user: Int[np.ndarray, " user"]
    service: Int[np.ndarray, " service"]
    by_user: bool

    def keys(self, user: np.ndarray, service: np.ndarray) -> np.ndarray:
        numbers = self.user[user], self.service[service]
        return pair_keys(*(numbers[::-1] if self.by_user else numbers))


@dataclass(frozen=True, eq=False)
class Surroundings:
    """The graph, with the look-up tables on the host that find any pair's cells and windows.

    Besides what `build_graph` gives, the graph has:

        nodes[side]["group"]    [node, group]  the `Codes`
        nodes[side]["first"]    [node]         where the node's edges start in its side's order
        nodes[side]["degree"]   [node]
        edges["cell"]           [edge, kind]   -1 where the kind needs a group that a node lacks
        edges["place"]          [edge, 2]
        globals[side]           [edge]         that side's order of edges
        globals["grouped"]      [2, kind]      whether a kind uses the user's group, and the service's
    """

    graph: jraph.GraphsTuple
    _cells: list[tuple[_Index, np.ndarray]]
    _orders: list[tuple[_Index, np.ndarray]]

    def locate(self, user: Int[np.ndarray, " pair"], service: Int[np.ndarray, " pair"]) -> Pairs:
        cell = np.empty((len(user), len(self._cells)), np.int32)
        for kind, (index, keys) in enumerate(self._cells):
            wanted = index.keys(user, service)
            found = np.searchsorted(keys, wanted)
            cell[:, kind] = np.where(keys[found] == wanted, found, -1)
        places = [np.searchsorted(keys, index.keys(user, service)) for index, keys in self._orders]
        return Pairs(user, service, cell, np.stack(places, axis=1, dtype=np.int32))


def survey(
    data: Measurements,
    values: Float[np.ndarray, "pair attribute"],
    users: dict[str, Any],
    services: dict[str, Any],
    kinds: Sequence[Sequence[int]],
) -> Surroundings:
    """Builds the graph of `data` with its cells and windows.

    Args:
        users, services: Node features: "position", "numbers", and the `Codes` as "group".
        kinds: For each kind of cell, a column of the users' codes and one of the services', or `ITSELF`.
    """
    graph = build_graph(data, values, users=users, services=services)
    user, service = (
        _with_degrees(graph.nodes["user"], data.user),
        _with_degrees(graph.nodes["service"], data.service),
    )
    size = len(graph.senders)

    cells, cell = [], np.full((size, len(kinds)), -1, np.int32)
    for kind, (user_column, service_column) in enumerate(kinds):
        index = _Index(_column(user, user_column), _column(service, service_column), by_user=False)
        inside = np.flatnonzero((index.user[data.user] >= 0) & (index.service[data.service] >= 0))
        keys, cell[inside, kind] = np.unique(index.keys(data.user, data.service)[inside], return_inverse=True)
        cells.append((index, np.append(keys, np.iinfo(keys.dtype).max)))  # every search ends on a key

    orders, edge_orders, place = [], {}, np.zeros((size, 2), np.int32)
    by_user = _Index(_column(user, ITSELF), _rank(services["group"], service["measured"]), by_user=True)
    by_service = _Index(_rank(users["group"], user["measured"]), _column(service, ITSELF), by_user=False)
    for column, (side, index) in enumerate({"user": by_user, "service": by_service}.items()):
        keys = index.keys(data.user, data.service)
        order = np.argsort(keys).astype(np.int32)
        place[order, column] = np.arange(len(order))
        orders.append((index, keys[order]))
        edge_orders[side] = padded(order, size)

    edges = {**graph.edges, "cell": cell, "place": place}
    nodes, grouped = {"user": user, "service": service}, np.reshape(kinds, (-1, 2)).T != ITSELF
    graph = graph._replace(nodes=nodes, edges=edges, globals=edge_orders | {"grouped": grouped})
    return Surroundings(jax.device_put(graph), cells, orders)  # so that no second copy stays on the host


def pairs_of(graph: jraph.GraphsTuple, edges: Int[Array | np.ndarray, " *pair"]) -> Pairs:
    """The pairs that these edges join."""
    columns = graph.senders, graph.receivers, graph.edges["cell"], graph.edges["place"]
    return Pairs(*(column[edges] for column in columns))


def anonymise(
    graph: jraph.GraphsTuple, users: Bool[Array, " user"], services: Bool[Array, " service"]
) -> jraph.GraphsTuple:
    """`graph` as if no context table described the marked nodes. Their edges stay."""

    def blanked(nodes: dict[str, Any], marked: Array) -> dict[str, Any]:
        blanks = {"group": -1, "position": 0, "numbers": 0}
        return nodes | {
            name: jnp.where(marked[:, None], blank, nodes[name]) for name, blank in blanks.items()
        }

    user, service = users[graph.senders][:, None], services[graph.receivers][:, None]
    by_user, by_service = graph.globals["grouped"]
    cell = jnp.where(user & by_user | service & by_service, -1, graph.edges["cell"])
    place = jnp.where(jnp.hstack([service, user]), 0, graph.edges["place"])  # blanks sort first
    nodes = {
        "user": blanked(graph.nodes["user"], users),
        "service": blanked(graph.nodes["service"], services),
    }
    return graph._replace(nodes=nodes, edges=graph.edges | {"cell": cell, "place": place})


def _with_degrees(nodes: dict[str, Any], rows: np.ndarray) -> dict[str, Any]:
    degree = np.bincount(rows, minlength=len(nodes["group"])).astype(np.int32)
    return nodes | {"first": np.cumsum(degree, dtype=np.int32) - degree, "degree": degree}


def _column(nodes: dict[str, Any], column: int) -> Int[np.ndarray, " node"]:
    return np.arange(len(nodes["group"])) if column == ITSELF else nodes["group"][:, column]


def _rank(codes: Codes, measured: np.ndarray) -> Int[np.ndarray, " node"]:
    # Ties fall in a scrambled order, since ids often follow context that a fit was told not to use. Nodes
    # with no edge all come first, so that a newcomer's window does not depend on the other newcomers.
    scrambled = (np.arange(1, len(codes) + 1) * 2654435761) % 2**32
    return np.argsort(np.lexsort([scrambled * measured, *codes.T[::-1]]))
