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

import jraph
import numpy as np
from jaxtyping import Array, Bool, Float

from jqsp_jax.core.measurements import Measurements

_SMALLEST = 64


def padded_size(size: int) -> int:
    """The next of sixteen sizes per doubling. Each is a multiple of 64."""
    unit = max(_SMALLEST, 1 << max(0, int(size).bit_length() - 5))
    return max(1, -(-int(size) // unit)) * unit


def padded(rows: np.ndarray, size: int, fill: float = 0) -> np.ndarray:
    """`rows` with `fill` appended along the first axis, up to `size`."""
    return np.pad(rows, [(0, size - len(rows))] + [(0, 0)] * (rows.ndim - 1), constant_values=fill)


def build_graph(
    data: Measurements,
    values: Float[np.ndarray, "pair attribute"] | None = None,
    *,
    users: Mapping[str, Any] | None = None,
    services: Mapping[str, Any] | None = None,
) -> jraph.GraphsTuple:
    """The graph of `data`.

    Args:
        values: What the edges carry in place of `data.values`, such as scaled values.
        users, services: Node features, with one row per node.
    """
    values = data.values if values is None else values
    size, n_users, n_services = padded_size(len(data)), len(data.users), len(data.services)
    return jraph.GraphsTuple(
        nodes={
            "user": {"measured": np.bincount(data.user, minlength=n_users) > 0, **(users or {})},
            "service": {"measured": np.bincount(data.service, minlength=n_services) > 0, **(services or {})},
        },
        edges={
            "value": padded(np.nan_to_num(values).astype(np.float32), size),
            "mask": padded(~np.isnan(values), size),
        },
        senders=padded(data.user.astype(np.int32), size, n_users - 1),
        receivers=padded(data.service.astype(np.int32), size, n_services - 1),
        globals=None,
        n_node=np.array([n_users + n_services], np.int32),
        n_edge=np.array([size], np.int32),
    )


def node_counts(graph: jraph.GraphsTuple) -> tuple[int, int]:
    """The numbers of users and of services, which are static under `jit`."""
    return len(graph.nodes["user"]["measured"]), len(graph.nodes["service"]["measured"])


def hide(graph: jraph.GraphsTuple, hidden: Bool[Array | np.ndarray, " edge"]) -> jraph.GraphsTuple:
    """`graph` without any value of the hidden pairs: one attribute of a pair can give another away."""
    mask = graph.edges["mask"] & ~hidden[:, None]
    return graph._replace(edges={**graph.edges, "value": graph.edges["value"] * mask, "mask": mask})
