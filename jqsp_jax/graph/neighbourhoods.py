"""The index by which jqsp-plus finds the edges around a pair.

- A *group* is the nodes that share a value of a context column, such as a provider.
- A *cell* is the edges between a user or a user group, and a service or a service group. The *kind* of a
  cell says which two columns define it, such as "one user and one provider".
- A *window* is a run of one node's edges. The edges are sorted by the groups of their other end, so a window
  around a pair holds the neighbours whose context is most like the pair's own.

The index depends on which pairs were measured, and never on their values.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.pair_keys import Keys, pair_keys
from jqsp_jax.graph.build import IndexedGraph, build_graph, edge_count, edge_ends, node_counts
from jqsp_jax.graph.padding import padded

SINGLE_NODE = -1
"""In a kind of cell, stands for one node by itself, in place of the number of a group column."""
ORDER_COLUMN = {"user": 0, "service": 1}
"""The column of `place` that refers to each side's order of edges."""

_BLANK_CONTEXT = {"group": -1, "position": 0, "numbers": 0}
_KNUTH_HASH = 2654435761  # the multiplier of Knuth's multiplicative hash for 32 bits


class LocatedPairs(NamedTuple):
    """Pairs to predict, with the places in the graph where their evidence lies.

    Attributes:
        user: The user's row.
        service: The service's row.
        cell: The number of the pair's cell of each kind, or -1 if no edge lies in that cell.
        place: Where the pair falls in each side's order of edges. See `ORDER_COLUMN`.
    """

    user: Int[Array | np.ndarray, " *pair"]
    service: Int[Array | np.ndarray, " *pair"]
    cell: Int[Array | np.ndarray, "*pair kind"]
    place: Int[Array | np.ndarray, "*pair 2"]


class _SortKey(NamedTuple):
    """Gives each pair a key, made of a number for its user and a number for its service."""

    user_number: Int[np.ndarray, " user"]
    service_number: Int[np.ndarray, " service"]
    user_first: bool = False

    def of(self, user: np.ndarray, service: np.ndarray) -> Keys:
        # `pair_keys` sorts by its second argument, and then by its first.
        if self.user_first:
            return pair_keys(self.service_number[service], self.user_number[user])
        return pair_keys(self.user_number[user], self.service_number[service])


class _Lookup(NamedTuple):
    """The sorted keys of the edges, or of the cells, in which any pair can be searched for."""

    key: _SortKey
    sorted_keys: Keys


@jax.tree_util.register_pytree_node_class
@dataclass(frozen=True, eq=False)
class NeighbourhoodGraph(IndexedGraph):
    """A graph with its cells and windows beside it.

    Each side has a table of its nodes, in which they are numbered from 0:

        sides[side]["group"]    [node, column]  the node's groups, from coarse to fine; -1 for none
        sides[side]["position"] [node, 3]       its place on the globe, as a unit vector; 0 for none
        sides[side]["numbers"]  [node, number]  its numeric context
        sides[side]["measured"] [node]          whether it has an edge
        sides[side]["first"]    [node]          where its edges start in its side's order
        sides[side]["degree"]   [node]          how many edges it has

    Attributes:
        sides: The table of the users, and that of the services.
        cell: Each edge's cell of each kind, or -1 if a node lacks the kind's group.
        place: Each edge's place in each side's order.
        orders: For each side, the edges sorted by its nodes.
        grouped: Whether a kind uses a user group, and whether it uses a service group.
    """

    sides: dict[str, dict[str, Any]]
    cell: Int[Array | np.ndarray, "edge kind"]
    place: Int[Array | np.ndarray, "edge 2"]
    orders: Mapping[str, Int[Array | np.ndarray, " edge"]]
    grouped: Bool[Array | np.ndarray, "2 kind"]

    def with_sides(self, sides: dict[str, dict[str, Any]]) -> "NeighbourhoodGraph":
        """Takes tables to which nodes with no edge were appended. Call it outside `jit`."""
        counts = len(sides["user"]["degree"]), len(sides["service"]["degree"])
        return replace(self.with_counts(counts), sides=sides)


@dataclass(frozen=True, eq=False)
class NeighbourhoodIndex:
    """The graph, and the look-up tables on the host that find the cells and windows of any pair."""

    graph: NeighbourhoodGraph
    _kinds: Sequence[Sequence[int]]
    _cells: list[_Lookup]
    _orders: list[_Lookup]

    def locate(self, user: Int[np.ndarray, " pair"], service: Int[np.ndarray, " pair"]) -> LocatedPairs:
        """Finds the cells and the places of any pairs, measured or not."""
        cell = np.empty((len(user), len(self._cells)), np.int32)
        for kind, (key, sorted_keys) in enumerate(self._cells):
            wanted = key.of(user, service)
            found = np.searchsorted(sorted_keys, wanted)
            cell[:, kind] = np.where(sorted_keys[found] == wanted, found, -1)
        places = [np.searchsorted(sorted_keys, key.of(user, service)) for key, sorted_keys in self._orders]
        return LocatedPairs(user, service, cell, np.stack(places, axis=1, dtype=np.int32))

    def with_newcomers(
        self, data: Measurements, users: dict[str, Any], services: dict[str, Any]
    ) -> "NeighbourhoodIndex":
        """The index after nodes with no edge were appended. They change no cell and no order of edges.

        The arguments are those of `build_neighbourhoods`.
        """
        nodes = {"user": _with_degrees(users, data.user), "service": _with_degrees(services, data.service)}
        cells = [
            lookup._replace(key=_cell_key(nodes, kind))
            for kind, lookup in zip(self._kinds, self._cells, strict=True)
        ]
        orders = []
        for side, key in _order_keys(nodes).items():
            order = np.asarray(self.graph.orders[side])[: len(data)]
            orders.append(_Lookup(key, key.of(data.user, data.service)[order]))
        return NeighbourhoodIndex(self.graph.with_sides(nodes), self._kinds, cells, orders)


def build_neighbourhoods(
    data: Measurements,
    values: Float[np.ndarray, "pair attribute"],
    users: dict[str, Any],
    services: dict[str, Any],
    kinds: Sequence[Sequence[int]],
) -> NeighbourhoodIndex:
    """Builds the graph of `data` with its cells and windows.

    Args:
        data: The measurements.
        values: What the edges carry.
        users: The users' "group", "position" and "numbers", as `NeighbourhoodGraph` describes them.
        services: The same for the services.
        kinds: For each kind of cell, a group column of the users and one of the services. Either may be
            `SINGLE_NODE`.
    """
    plain = build_graph(data, values)
    n_edges = edge_count(plain)
    nodes = {"user": _with_degrees(users, data.user), "service": _with_degrees(services, data.service)}
    cell, cell_lookups = _number_cells(data, nodes, kinds, n_edges)
    place, edge_orders, order_lookups = _order_edges(data, nodes, n_edges)
    grouped = np.reshape(kinds, (-1, 2)).T != SINGLE_NODE
    graph = NeighbourhoodGraph(plain, node_counts(plain), nodes, cell, place, edge_orders, grouped)
    # The graph moves to the device now, so that no second copy stays on the host.
    return NeighbourhoodIndex(jax.device_put(graph), kinds, cell_lookups, order_lookups)


def with_blank_nodes(graph: NeighbourhoodGraph, sizes: Mapping[str, int]) -> NeighbourhoodGraph:
    """Pads each side to its size, with nodes that have no edge and no context."""
    nodes = {
        side: {
            name: padded(np.asarray(column), sizes[side], fill=_BLANK_CONTEXT.get(name, 0))
            for name, column in columns.items()
        }
        for side, columns in graph.sides.items()
    }
    return graph.with_sides(nodes)


def locate_edges(graph: NeighbourhoodGraph, edges: Int[Array | np.ndarray, " *pair"]) -> LocatedPairs:
    """Locates the pairs that these edges join. Unlike `NeighbourhoodIndex.locate`, it runs under `jit`."""
    return LocatedPairs(*edge_ends(graph, edges), graph.cell[edges], graph.place[edges])


def drop_context(
    graph: NeighbourhoodGraph, users: Bool[Array, " user"], services: Bool[Array, " service"]
) -> NeighbourhoodGraph:
    """Returns `graph` as if no context table described the marked nodes. Their edges stay."""

    def without_context(nodes: dict[str, Any], marked: Array) -> dict[str, Any]:
        return nodes | {
            name: jnp.where(marked[:, None], blank, nodes[name]) for name, blank in _BLANK_CONTEXT.items()
        }

    user, service = edge_ends(graph)
    user_is_marked = users[user][:, None]
    service_is_marked = services[service][:, None]
    uses_user_group, uses_service_group = graph.grouped
    loses_cell = (user_is_marked & uses_user_group[None]) | (service_is_marked & uses_service_group[None])
    cell = jnp.where(loses_cell, -1, graph.cell)
    # A user's edges are sorted by their services' groups, and the other way round. No group sorts first.
    sorts_first = jnp.hstack([service_is_marked, user_is_marked])
    place = jnp.where(sorts_first, 0, graph.place)
    nodes = {
        "user": without_context(graph.sides["user"], users),
        "service": without_context(graph.sides["service"], services),
    }
    return replace(graph, sides=nodes, cell=cell, place=place)


def _with_degrees(nodes: dict[str, Any], node_of_edge: np.ndarray) -> dict[str, Any]:
    degree = np.bincount(node_of_edge, minlength=len(nodes["group"])).astype(np.int32)
    first = np.cumsum(degree, dtype=np.int32) - degree
    return nodes | {"measured": degree > 0, "first": first, "degree": degree}


def _number_cells(
    data: Measurements, nodes: dict[str, Any], kinds: Sequence[Sequence[int]], n_edges: int
) -> tuple[Int[np.ndarray, "edge kind"], list[_Lookup]]:
    """Returns each edge's cell of each kind, and a look-up table per kind."""
    cell = np.full((n_edges, len(kinds)), -1, np.int32)
    lookups = []
    for kind, columns in enumerate(kinds):
        key = _cell_key(nodes, columns)
        in_a_cell = np.flatnonzero(
            (key.user_number[data.user] >= 0) & (key.service_number[data.service] >= 0)
        )
        keys, numbers = np.unique(key.of(data.user, data.service)[in_a_cell], return_inverse=True)
        cell[in_a_cell, kind] = numbers
        sentinel = np.iinfo(keys.dtype).max  # so that every search ends on a key
        lookups.append(_Lookup(key, np.append(keys, sentinel)))
    return cell, lookups


def _order_edges(
    data: Measurements, nodes: dict[str, Any], n_edges: int
) -> tuple[Int[np.ndarray, "edge 2"], dict[str, np.ndarray], list[_Lookup]]:
    """Sorts the edges once per side: by that side's node, and then by the context of the other end.

    Returns:
        Each edge's place in both orders, the orders by side, and a look-up table per order.
    """
    sort_keys = _order_keys(nodes)
    place = np.zeros((n_edges, 2), np.int32)
    orders = {}
    lookups = []
    for side, column in ORDER_COLUMN.items():
        keys = sort_keys[side].of(data.user, data.service)
        order = np.argsort(keys).astype(np.int32)
        place[order, column] = np.arange(len(order))
        orders[side] = padded(order, n_edges)
        lookups.append(_Lookup(sort_keys[side], keys[order]))
    return place, orders, lookups


def _cell_key(nodes: dict[str, Any], kind: Sequence[int]) -> _SortKey:
    user_column, service_column = kind
    return _SortKey(_groups(nodes["user"], user_column), _groups(nodes["service"], service_column))


def _order_keys(nodes: dict[str, Any]) -> dict[str, _SortKey]:
    users, services = nodes["user"], nodes["service"]
    return {
        "user": _SortKey(_groups(users, SINGLE_NODE), _context_rank(services), user_first=True),
        "service": _SortKey(_context_rank(users), _groups(services, SINGLE_NODE)),
    }


def _groups(nodes: dict[str, Any], column: int) -> Int[np.ndarray, " node"]:
    return np.arange(len(nodes["group"])) if column == SINGLE_NODE else nodes["group"][:, column]


def _context_rank(nodes: dict[str, Any]) -> Int[np.ndarray, " node"]:
    """Ranks the nodes by their groups, with the coarsest column first."""
    # Ties fall in a scrambled order, since ids often follow context that a fit was told not to use. Nodes
    # with no edge all come first, so that a new node's window does not depend on the other new nodes.
    scrambled = (np.arange(1, len(nodes["group"]) + 1) * _KNUTH_HASH) % 2**32
    tie_break = scrambled * nodes["measured"]
    finest_first = reversed(nodes["group"].T)  # the last key of `lexsort` counts most
    return np.argsort(np.lexsort([tie_break, *finest_first]))
