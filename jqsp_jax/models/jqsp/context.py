"""The context of the users and the services as one matrix of numbers, for JQSP's encoder."""

from typing import TypedDict

import numpy as np
from jaxtyping import Float

from jqsp_jax.core.column_names import SIDES
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.nodes import Nodes
from jqsp_jax.models.pool.columns import SideColumns, choose_columns, context_arrays

_MAX_GROUPS = 64  # per column, which bounds the width of the matrix


class SideFeatures(TypedDict):
    """The features of the users, or of the services. They are saved with the model.

    Attributes:
        columns: The context columns in use.
        flagged: For each column of groups, the groups that have a flag of their own.
    """

    columns: SideColumns
    flagged: list[list[int]]


def choose_features(data: Measurements) -> dict[str, SideFeatures]:
    """Chooses each side's columns, and the largest groups in each."""
    chosen: dict[str, SideFeatures] = {}
    for side in SIDES:
        columns = choose_columns(data.nodes(side))
        groups = context_arrays(data.nodes(side), columns)["group"]
        chosen[side] = SideFeatures(columns=columns, flagged=[_largest_groups(column) for column in groups.T])
    return chosen


def context_features(
    data: Measurements, chosen: dict[str, SideFeatures]
) -> tuple[Float[np.ndarray, "user feature"], Float[np.ndarray, "service feature"]]:
    """The features of both sides. Each side has columns of its own, and zeros in those of the other."""
    users = _side_features(data.users, chosen["user"])
    services = _side_features(data.services, chosen["service"])
    return np.pad(users, [(0, 0), (0, services.shape[1])]), np.pad(services, [(0, 0), (users.shape[1], 0)])


def _largest_groups(group: np.ndarray) -> list[int]:
    """A group of one node says nothing about any other, so it is left out."""
    sizes = np.bincount(group[group >= 0])
    largest = np.argsort(-sizes, kind="stable")[:_MAX_GROUPS]
    return [int(number) for number in largest if sizes[number] > 1]


def _side_features(nodes: Nodes, chosen: SideFeatures) -> Float[np.ndarray, "node feature"]:
    """The position on the unit sphere, the ranks of the numbers, and a flag for each chosen group."""
    arrays = context_arrays(nodes, chosen["columns"])
    flags = [
        column[:, None] == np.array(flagged)[None]
        for column, flagged in zip(arrays["group"].T, chosen["flagged"], strict=True)
    ]
    return np.hstack([arrays["position"], arrays["numbers"], *flags], dtype=np.float32)
