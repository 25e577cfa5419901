"""The QoS graph: one edge per measured pair, from its user to its service, by jraph's conventions.

    nodes       the users, then the services, then one padding node
                {"is_user": [node], "is_service": [node]}, and any features given
    edges       the measured pairs, sorted by service, then padding edges
                {"value": [edge, attribute], 0 where unmeasured; "mask": [edge, attribute]}
    senders     [edge]  the user's node, which is the user's row
    receivers   [edge]  the service's node, which is the number of users plus the service's row
    n_node      [users + services, 1]
    n_edge      [pairs, padding edges]

The padding is a second graph, as `jraph.pad_with_graphs` makes it. It rounds the number of edges up to one
of a few sizes, so that compiled programs are reused.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.errors import InputError
from jqsp_jax.graph.padding import padded, padded_size


@dataclass(frozen=True, eq=False)
class IndexedGraph:
    """A graph with a model's own index beside it. Each subclass adds one index, and is a JAX pytree.

    Attributes:
        plain: The graph, as `build_graph` lays it out.
        counts: The number of users and the number of services. They are static under `jit`.
    """

    plain: jraph.GraphsTuple
    counts: tuple[int, int]

    @property
    def edges(self) -> dict[str, Any]:
        """The values and the mask of the edges."""
        edges: dict[str, Any] = self.plain.edges
        return edges

    def with_counts(self, counts: tuple[int, int]) -> Self:
        """Appends nodes with no edge to each side, and drops any node features. Call it outside `jit`."""
        plain = self.plain
        senders, receivers, (n_pairs, _) = jax.device_get((plain.senders, plain.receivers, plain.n_edge))
        user, service = senders[:n_pairs], receivers[:n_pairs] - self.counts[0]
        return replace(self, plain=_connect(user, service, counts, self.edges), counts=counts)

    def tree_flatten(self) -> tuple[list[dict[str, Any]], tuple[int, int]]:
        """Gives JAX the arrays, and apart from them the static counts."""
        return [{name: value for name, value in vars(self).items() if name != "counts"}], self.counts

    @classmethod
    def tree_unflatten(cls, counts: tuple[int, int], children: Sequence[dict[str, Any]]) -> Self:
        """Undoes `tree_flatten`. It skips `__init__`, because JAX may pass placeholders for the arrays."""
        graph = object.__new__(cls)
        vars(graph).update(*children, counts=counts)
        return graph


AnyGraph: TypeAlias = jraph.GraphsTuple | IndexedGraph
GraphT = TypeVar("GraphT", bound=AnyGraph)


def build_graph(
    data: Measurements,
    values: Float[np.ndarray, "pair attribute"] | None = None,
    *,
    users: Mapping[str, Any] | None = None,
    services: Mapping[str, Any] | None = None,
) -> jraph.GraphsTuple:
    """Builds the bipartite graph of users and services, with one edge per measured pair.

    Args:
        data: The measurements.
        values: What the edges carry in place of `data.values`, such as scaled values. NaN is unmeasured.
        users: Features of the users by name, each with one row per user.
        services: Features of the services by name, each with one row per service.

    Returns:
        A padded graph of NumPy arrays. Its nodes are the users, then the services, then one padding node.
        `nodes` holds the flags `"is_user"` and `"is_service"`, and each feature, which is 0 on a side that
        lacks it. An edge runs from a user to a service. `edges["value"]` and `edges["mask"]` have the shape
        `[edge, attribute]`. The edges are padded up to `padded_size(len(data))`.

    Raises:
        InputError: If a feature lacks a row for each node of its side, or its two sides differ in shape.

    Examples:
        >>> import pandas as pd
        >>> import jqsp_jax as jq
        >>> from jqsp_jax.graph import build_graph
        >>> calls = pd.DataFrame({"user": [*"aab"], "service": [*"xyy"], "rt": [0.5, 1.0, 2.0]})
        >>> graph = build_graph(jq.read(calls))
        >>> graph.n_node.tolist(), graph.n_edge.tolist()
        ([4, 1], [3, 61])
        >>> graph.senders[:4].tolist(), graph.receivers[:4].tolist()
        ([0, 0, 1, 4], [2, 3, 3, 4])
        >>> graph.edges["value"][:4, 0].tolist(), graph.edges["mask"][:4, 0].tolist()
        ([0.5, 1.0, 2.0, 0.0], [True, True, True, False])
    """
    values = data.values if values is None else values
    n_edges = padded_size(len(data))
    edges = {
        "value": padded(np.nan_to_num(values).astype(np.float32), n_edges),
        "mask": padded(~np.isnan(values), n_edges),
    }
    counts = len(data.users), len(data.services)
    graph = _connect(data.user, data.service, counts, edges)
    users, services = users or {}, services or {}
    features = {
        name: _join_sides(name, users.get(name), services.get(name), counts) for name in {**users, **services}
    }
    return graph._replace(nodes=features | graph.nodes)


def node_counts(graph: AnyGraph) -> tuple[int, int]:
    """Counts the nodes on each side.

    Args:
        graph: A graph from `build_graph` or from `with_rows`. Under `jit`, it must be from `with_rows`.

    Returns:
        The number of users and the number of services.

    Raises:
        InputError: If it is given a plain graph under `jit`, where no shape tells the two counts.

    Examples:
        >>> import jqsp_jax as jq
        >>> from jqsp_jax.graph import build_graph, node_counts
        >>> node_counts(build_graph(jq.simulate(4, 6)))
        (4, 6)
    """
    n_users, n_services = _counts(graph)
    if isinstance(n_users, jax.core.Tracer):
        raise InputError(
            "node_counts cannot count the nodes of a jraph.GraphsTuple under jit, because users and services "
            'share one array of nodes. Use the flags graph.nodes["is_user"] and graph.nodes["is_service"], '
            "or pass a graph from with_rows. An encoder gets that graph if it has an argument named `packed`."
        )
    return int(n_users), int(n_services)


def edge_ends(
    graph: AnyGraph, edges: Int[Array | np.ndarray, " *pair"] | slice = slice(None)
) -> tuple[Int[Array | np.ndarray, " *pair"], Int[Array | np.ndarray, " *pair"]]:
    """Finds the pairs that edges stand for, as rows of the tables of users and of services.

    Args:
        graph: A graph from `build_graph`, with or without an index.
        edges: The indices of the edges. The default is all of them.

    Returns:
        Each edge's user row and service row. A padding edge gets the last of each, so all rows are valid.

    Examples:
        >>> import pandas as pd
        >>> import jqsp_jax as jq
        >>> from jqsp_jax.graph import build_graph, edge_ends
        >>> calls = pd.DataFrame({"user": [*"aab"], "service": [*"xyy"], "rt": [0.5, 1.0, 2.0]})
        >>> [rows[:3].tolist() for rows in edge_ends(build_graph(jq.read(calls)))]
        [[0, 0, 1], [0, 1, 1]]
    """
    n_users, n_services = _counts(graph)
    plain = graph.plain if isinstance(graph, IndexedGraph) else graph
    user = plain.senders[edges].clip(max=n_users - 1)
    service = (plain.receivers[edges] - n_users).clip(max=n_services - 1)
    return user, service


def edge_count(graph: AnyGraph) -> int:
    """The number of edges, padding included. It is static under `jit`."""
    return len(graph.edges["mask"])


def with_edges(graph: GraphT, **columns: Any) -> GraphT:
    """Replaces some columns of the edges, such as `value`. Any index stays as it is."""
    changed: Any
    if isinstance(graph, IndexedGraph):
        changed = replace(graph, plain=with_edges(graph.plain, **columns))
    else:
        changed = graph._replace(edges={**graph.edges, **columns})
    return changed  # type: ignore[no-any-return]


def hide(graph: GraphT, hidden: Bool[Array | np.ndarray, " edge"]) -> GraphT:
    """Masks some edges, so that a network can be asked to predict them.

    All attributes of a pair are hidden together, because one attribute can give another away. The edges keep
    their places. jraph's layers do not read the mask, so call `only_visible` before you use one of them.

    Args:
        graph: A graph from `build_graph`, with or without an index.
        hidden: Which edges to hide, with one flag for each edge, padding included.

    Returns:
        A graph of the same shapes, in which the hidden edges have a false mask and the value 0.

    Examples:
        >>> import pandas as pd
        >>> import jqsp_jax as jq
        >>> from jqsp_jax.graph import build_graph, hide
        >>> calls = pd.DataFrame({"user": [*"aab"], "service": [*"xyy"], "rt": [0.5, 1.0, 2.0]})
        >>> graph = build_graph(jq.read(calls))
        >>> hide(graph, graph.senders == 0).edges["value"][:3, 0].tolist()
        [0.0, 0.0, 2.0]
    """
    mask = graph.edges["mask"]
    mask = mask & ~hidden.reshape(-1, *[1] * (mask.ndim - 1))
    return with_edges(graph, value=graph.edges["value"] * mask, mask=mask)


def hide_edges(graph: GraphT, edges: Int[Array | np.ndarray, " hidden"]) -> GraphT:
    """Hides the edges with these indices. An index past the last edge, such as padding, is ignored."""
    return hide(graph, jnp.zeros(edge_count(graph), bool).at[edges].set(True))


def _counts(graph: AnyGraph) -> tuple[Any, Any]:
    """The numbers of users and of services. Those of a plain graph are traced under `jit`."""
    if isinstance(graph, IndexedGraph):
        return graph.counts
    return graph.nodes["is_user"].sum(dtype=np.int32), graph.nodes["is_service"].sum(dtype=np.int32)


def _connect(
    user: Int[Array | np.ndarray, " pair"],
    service: Int[Array | np.ndarray, " pair"],
    counts: tuple[int, int],
    edges: dict[str, Any],
) -> jraph.GraphsTuple:
    """Numbers the nodes, and joins these pairs. `edges` is already padded."""
    n_users, n_services = counts
    padding_node = n_users + n_services
    n_edges = len(edges["mask"])
    node = np.arange(padding_node + 1)
    return jraph.GraphsTuple(
        nodes={"is_user": node < n_users, "is_service": (node >= n_users) & (node < padding_node)},
        edges=edges,
        senders=padded(np.asarray(user, np.int32), n_edges, padding_node),
        receivers=padded(np.asarray(service, np.int32) + n_users, n_edges, padding_node),
        globals=None,
        n_node=np.array([padding_node, 1], np.int32),
        n_edge=np.array([len(user), n_edges - len(user)], np.int32),
    )


def _join_sides(name: str, of_users: Any, of_services: Any, counts: tuple[int, int]) -> np.ndarray:
    """One feature of all nodes, from that of each side. None stands for zeros."""
    given = np.asarray(of_services if of_users is None else of_users)
    sides = []
    for side, rows, count in zip(("users", "services"), (of_users, of_services), counts, strict=True):
        shape = (count, *given.shape[1:])
        if rows is not None and np.shape(rows) != shape:
            raise InputError(
                f"the feature {name!r} of the {side} has the shape {np.shape(rows)}, but it needs {shape}. "
                "Give one row for each node, and different names to features whose rows differ in shape."
            )
        sides.append(np.zeros(shape, given.dtype) if rows is None else np.asarray(rows))
    return padded(np.concatenate(sides), sum(counts) + 1)
