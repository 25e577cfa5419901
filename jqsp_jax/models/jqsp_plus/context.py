"""Which context columns a fit uses, and the graph that is built from them.

The choice is saved with the model, so that new users and services do not change the network's inputs.
"""

from typing import Any, TypedDict

import numpy as np
import pandas as pd

from jqsp_jax.core.groups import informative_groups
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.nodes import Nodes
from jqsp_jax.core.scale import Scale
from jqsp_jax.graph.neighbourhoods import SINGLE_NODE, NeighbourhoodIndex, build_neighbourhoods
from jqsp_jax.models.jqsp_plus.scaling import standardise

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


class ContextChoice(TypedDict):
    """The context that a fit uses.

    Attributes:
        user: The users' columns.
        service: The services' columns.
        kinds: The kinds of cell, as `build_neighbourhoods` takes them.
    """

    user: SideColumns
    service: SideColumns
    kinds: list[tuple[int, int]]


def choose_context(data: Measurements, cells: bool = True) -> ContextChoice:
    """Chooses the columns of both sides and, if `cells` is true, the kinds of cell."""
    user = _choose_columns(data.users)
    service = _choose_columns(data.services)
    kinds = _cell_kinds(user["groups"], service["groups"], _provider_column(data.services)) if cells else []
    return ContextChoice(user=user, service=service, kinds=kinds)


def index_measurements(data: Measurements, scale: Scale, context: ContextChoice) -> NeighbourhoodIndex:
    """Builds the graph that the network reads: standardised values, the chosen context, and the index."""
    return build_neighbourhoods(
        data,
        standardise(scale, data.values),
        users=_context_arrays(data.users, context["user"]),
        services=_context_arrays(data.services, context["service"]),
        kinds=context["kinds"],
    )


def _cell_kinds(
    user_groups: list[str], service_groups: list[str], provider: str | None
) -> list[tuple[int, int]]:
    """Pairs the user with each service group, and each user group with the service and with its provider.

    If no column is the provider, the finest service group takes its place.
    """
    service_columns = range(len(service_groups))
    partners = [SINGLE_NODE]
    if provider in service_groups:
        partners.append(service_groups.index(provider))
    elif service_groups:
        partners.append(service_columns[-1])
    of_the_user = [(SINGLE_NODE, column) for column in service_columns]
    of_user_groups = [(column, partner) for column in range(len(user_groups)) for partner in partners]
    return of_the_user + of_user_groups


def _provider_column(nodes: Nodes) -> str | None:
    return next((field.name for field in nodes.fields if field.role == "provider"), None)


def _labels(nodes: Nodes) -> dict[str, pd.Series]:
    return nodes.categories() | nodes.sets()


def _choose_columns(nodes: Nodes) -> SideColumns:
    groups = informative_groups(_labels(nodes))
    # Of two columns that make the same groups, the first is kept. The provider goes first, so that it stays.
    provider = _provider_column(nodes)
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


def _context_arrays(nodes: Nodes, columns: SideColumns) -> dict[str, Any]:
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
