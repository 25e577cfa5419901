"""Which context columns of one side a fit uses, and those columns as arrays."""

from typing import Any, TypedDict

import numpy as np
import pandas as pd

from jqsp_jax.core.groups import informative_groups
from jqsp_jax.core.nodes import Nodes

_MAX_GROUP_COLUMNS = 10  # per side; each one adds kinds of cell, and so time and memory
_DECILES = np.linspace(0, 1, 11)


class SideColumns(TypedDict):
    """The context columns of the users, or of the services.

    Attributes:
        groups: The columns to group by, from coarse to fine.
        numbers: The deciles of each numeric column. The network sees a number as its rank among them.
    """

    groups: list[str]
    numbers: dict[str, list[float]]


def provider_column(nodes: Nodes) -> str | None:
    """The name of the column that holds the provider, if there is one."""
    return next((field.name for field in nodes.fields if field.role == "provider"), None)


def _labels(nodes: Nodes) -> dict[str, pd.Series]:
    return nodes.categories() | nodes.sets()


def choose_columns(nodes: Nodes) -> SideColumns:
    """Chooses the columns that tell these nodes apart."""
    groups = informative_groups(_labels(nodes))
    # Of two columns that make the same groups, the first is kept. The provider goes first, so that it stays.
    provider = provider_column(nodes)
    distinct: dict[bytes, str] = {}
    for name in sorted(groups, key=lambda name: name != provider):
        distinct.setdefault(groups[name].tobytes(), name)
    kept = list(distinct.values())[:_MAX_GROUP_COLUMNS]
    coarse_to_fine = sorted(kept, key=lambda name: (groups[name].max(), name))

    deciles = {}
    for name, column in nodes.numbers().items():
        known = column[np.isfinite(column)]
        if len(known):
            deciles[name] = np.unique(np.quantile(known, _DECILES)).tolist()
    return SideColumns(groups=coarse_to_fine, numbers=deciles)


def context_arrays(nodes: Nodes, columns: SideColumns) -> dict[str, Any]:
    """Each node's groups, its position, and the ranks of its numbers from -1 to 1 (0 where unknown)."""
    labels = _labels(nodes)
    numbers = nodes.numbers()
    groups = [pd.factorize(labels[name])[0] for name in columns["groups"]]
    ranks = [
        np.interp(numbers[name], deciles, np.linspace(-1, 1, len(deciles)))
        for name, deciles in columns["numbers"].items()
    ]
    return {
        "group": np.array(groups, np.int32).reshape(-1, len(nodes)).T,
        "numbers": np.nan_to_num(np.array(ranks, np.float32)).reshape(-1, len(nodes)).T,
        "position": nodes.unit_vectors().astype(np.float32),
    }
