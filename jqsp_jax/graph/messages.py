"""Preparing the graph for jraph's layers, which send a message along every edge, in its own direction."""

import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array

from jqsp_jax.errors import InputError


def only_visible(graph: jraph.GraphsTuple) -> jraph.GraphsTuple:
    """Turns hidden edges into padding, so that they count in no message and in no node's degree.

    The shapes stay the same, so it works under `jit`. The visible edges keep their order.

    Args:
        graph: A padded graph with `edges["mask"]`. An edge is visible if any attribute's mask is true.

    Returns:
        A graph whose real edges are the visible ones. All others join the padding node to itself, and
        their features are 0.

    Raises:
        InputError: If the graph has no padding graph.

    Examples:
        >>> import jax
        >>> import pandas as pd
        >>> import jqsp_jax as jq
        >>> from jqsp_jax.graph import build_graph, hide, only_visible
        >>> calls = pd.DataFrame({"user": [*"aab"], "service": [*"xyy"], "rt": [0.5, 1.0, 2.0]})
        >>> graph = build_graph(jq.read(calls))
        >>> visible = jax.jit(only_visible)(hide(graph, graph.senders == 0))
        >>> visible.n_edge.tolist(), visible.senders.tolist()[:2], visible.receivers.tolist()[:2]
        ([1, 63], [1, 4], [3, 4])
    """
    n_graphs = len(graph.n_node)
    if n_graphs < 2:
        raise InputError("only_visible needs a padding graph; add one with jraph.pad_with_graphs")
    graph = jax.tree.map(jnp.asarray, graph)
    n_edges = len(graph.senders)
    visible = graph.edges["mask"].reshape(n_edges, -1).any(axis=1)
    visible_before = jnp.cumulative_sum(visible, dtype=jnp.int32, include_initial=True)
    place = jnp.where(visible, visible_before[:-1], n_edges)

    def moved(column: Array, fill: int = 0) -> Array:
        return jnp.full_like(column, fill).at[place].set(column, mode="drop")

    n_edge = jnp.diff(visible_before[jnp.cumulative_sum(graph.n_edge, include_initial=True)])
    padding_graph = n_graphs - jraph.get_number_of_padding_with_graphs_graphs(graph)
    padding_node = len(jax.tree.leaves(graph.nodes)[0]) - 1
    return graph._replace(
        edges=jax.tree.map(moved, graph.edges),
        senders=moved(graph.senders, padding_node),
        receivers=moved(graph.receivers, padding_node),
        n_edge=n_edge.at[padding_graph].add(n_edges - visible_before[-1]),
    )


def both_directions(graph: jraph.GraphsTuple) -> jraph.GraphsTuple:
    """Adds the reverse of every edge, so that users receive messages too.

    Args:
        graph: Any graph.

    Returns:
        A graph with twice the edges. Edge `i` becomes edge `2 * i`, and its reverse follows it with the same
        features.

    Examples:
        >>> import jax
        >>> import pandas as pd
        >>> import jqsp_jax as jq
        >>> from jqsp_jax.graph import both_directions, build_graph
        >>> calls = pd.DataFrame({"user": [*"aab"], "service": [*"xyy"], "rt": [0.5, 1.0, 2.0]})
        >>> graph = jax.jit(both_directions)(build_graph(jq.read(calls)))
        >>> graph.senders.tolist()[:6], graph.receivers.tolist()[:6]
        ([0, 2, 0, 3, 1, 3], [2, 0, 3, 0, 3, 1])
    """
    return graph._replace(
        edges=jax.tree.map(lambda column: jnp.repeat(column, 2, axis=0), graph.edges),
        senders=jnp.stack([graph.senders, graph.receivers], axis=1).ravel(),
        receivers=jnp.stack([graph.receivers, graph.senders], axis=1).ravel(),
        n_edge=2 * graph.n_edge,
    )
