"""One view of either side of the graph, so that what holds for users and for services is written once."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Int

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.nodes import Nodes
from jqsp_jax.models.interface import Rows


@dataclass(frozen=True, eq=False)
class SideView:
    """The users or the services, as seen from some pairs.

    Attributes:
        measured: The node of each measurement.
        asked: The node of each pair.
        groups: For each category of the context, finest first, every node's group; -1 where it is blank.
    """

    name: str
    nodes: Nodes
    measured: Int[np.ndarray, " measurement"]
    asked: Rows
    groups: dict[str, Int[np.ndarray, " node"]]


def sides_of(data: Measurements, users: Rows, services: Rows) -> tuple[SideView, SideView]:
    return (
        SideView("user", data.users, data.user.astype(np.int64), users, _groups(data.users)),
        SideView("service", data.services, data.service.astype(np.int64), services, _groups(data.services)),
    )


def pair_codes(data: Measurements, users: Rows, services: Rows) -> Rows:
    """A number for each pair. Those of the measurements rise."""
    return np.asarray(services.astype(np.int64) * len(data.users) + users)


def own_measurements(data: Measurements, users: Rows, services: Rows) -> Rows:
    """The row of `data` that measured each pair, or -1."""
    measured = pd.Index(pair_codes(data, data.user, data.service))
    return np.asarray(measured.get_indexer(pd.Index(pair_codes(data, users, services))))


def _groups(nodes: Nodes) -> dict[str, Int[np.ndarray, " node"]]:
    codes = {name: pd.factorize(column)[0] for name, column in nodes.categories().items()}
    # A category that joins no two nodes, or all of them, tells nothing.
    telling = {
        name: code for name, code in codes.items() if code.max() + 1 < np.sum(code >= 0) and code.any()
    }
    return dict(sorted(telling.items(), key=lambda item: -item[1].max()))
