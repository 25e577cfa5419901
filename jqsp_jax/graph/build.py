"""The QoS graph: one edge per measured pair, from its user to its service.

    senders     [edge]  the user's row in nodes["user"]
    receivers   [edge]  the service's row in nodes["service"]; ascending
    edges       {"value": [edge, attribute], 0 where unmeasured; "mask": [edge, attribute]}
    nodes       {"user": {...}, "service": {...}}; each has "measured" [node], and any features given

Each side is numbered from 0. Edges are padded to one of a few sizes so that compiled programs are reused.
A padding edge has a false mask and joins the last user to the last service.
"""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.graph.padding import padded, padded_size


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
        A graph of NumPy arrays. `senders` holds each edge's user and `receivers` its service.
        `edges["value"]` and `edges["mask"]` have the shape `[edge, attribute]`. `nodes["user"]` and
        `nodes["service"]` hold the features, and the flag `"measured"`. The edges are padded up to
        `padded_size(len(data))`, and a padding edge has a false mask.

    Examples:
        >>> import pandas as pd
        >>> import jqsp_jax as jq
        >>> from jqsp_jax.graph import build_graph
        >>> calls = pd.DataFrame({"user": [*"aab"], "service": [*"xyy"], "rt": [0.5, 1.0, 2.0]})
        >>> graph = build_graph(jq.read(calls))
        >>> graph.senders[:3].tolist(), graph.receivers[:3].tolist()
        ([0, 0, 1], [0, 1, 1])
        >>> graph.edges["value"][:4, 0].tolist(), graph.edges["mask"][:4, 0].tolist()
        ([0.5, 1.0, 2.0, 0.0], [True, True, True, False])
    """
    values = data.values if values is None else values
    n_edges = padded_size(len(data))
    n_users = len(data.users)
    n_services = len(data.services)
    return jraph.GraphsTuple(
        nodes={
            "user": {"measured": np.bincount(data.user, minlength=n_users) > 0, **(users or {})},
            "service": {"measured": np.bincount(data.service, minlength=n_services) > 0, **(services or {})},
        },
        edges={
            "value": padded(np.nan_to_num(values).astype(np.float32), n_edges),
            "mask": padded(~np.isnan(values), n_edges),
        },
        senders=padded(data.user.astype(np.int32), n_edges, n_users - 1),
        receivers=padded(data.service.astype(np.int32), n_edges, n_services - 1),
        globals=None,
        n_node=np.array([n_users + n_services], np.int32),
        n_edge=np.array([n_edges], np.int32),
    )


def node_counts(graph: jraph.GraphsTuple) -> tuple[int, int]:
    """Counts the nodes on each side. The counts come from shapes, so they are static under `jit`.

    Args:
        graph: A graph from `build_graph`.

    Returns:
        The number of users and the number of services.

    Examples:
        >>> import jqsp_jax as jq
        >>> from jqsp_jax.graph import build_graph, node_counts
        >>> node_counts(build_graph(jq.simulate(4, 6)))
        (4, 6)
    """
    return len(graph.nodes["user"]["measured"]), len(graph.nodes["service"]["measured"])


def hide(graph: jraph.GraphsTuple, hidden: Bool[Array | np.ndarray, " edge"]) -> jraph.GraphsTuple:
    """Masks some edges, so that a network can be asked to predict them.

    All attributes of a pair are hidden together, because one attribute can give another away.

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
    mask = graph.edges["mask"] & ~hidden[:, None]
    return graph._replace(edges={**graph.edges, "value": graph.edges["value"] * mask, "mask": mask})


def hide_edges(graph: jraph.GraphsTuple, edges: Int[Array | np.ndarray, " hidden"]) -> jraph.GraphsTuple:
    """Hides the edges with these indices. An index past the last edge, such as padding, is ignored."""
    return hide(graph, jnp.zeros(len(graph.senders), bool).at[edges].set(True))
