"""Which parts of the context a fit uses. The choice is saved, so that newcomers do not change it."""

from typing import Any, TypedDict

import numpy as np
import pandas as pd

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.nodes import Nodes
from jqsp_jax.graph.neighbourhoods import ITSELF, Surroundings, survey
from jqsp_jax.models.jqsp_plus.scale import Scale

_MOST_GROUPS = 10
_DECILES = np.linspace(0, 1, 11)


class SideChoice(TypedDict):
    """The group columns from coarse to fine, and the deciles of each number column."""

    groups: list[str]
    numbers: dict[str, list[float]]


class Choice(TypedDict):
    """`kinds` lists the kinds of cell, as `survey` takes them."""

    user: SideChoice
    service: SideChoice
    kinds: list[tuple[int, int]]


def choose_context(data: Measurements, cells: bool = True) -> Choice:
    """Cells pair the user with each service group, and each user group with the service and its provider."""
    user, service = _choose(data.users), _choose(data.services)
    columns = range(len(service["groups"]))
    owners = [
        column for column in columns if service["groups"][column] == _provider(data.services)
    ] or columns[-1:]
    kinds = [(ITSELF, column) for column in columns]
    kinds += [(column, other) for column in range(len(user["groups"])) for other in (ITSELF, *owners)]
    return Choice(user=user, service=service, kinds=kinds if cells else [])


def surroundings_of(data: Measurements, scale: Scale, choice: Choice) -> Surroundings:
    users, services = _features(data.users, choice["user"]), _features(data.services, choice["service"])
    return survey(data, scale.apply(data.values), users, services, choice["kinds"])


def _provider(nodes: Nodes) -> str | None:
    return next((field.name for field in nodes.fields if field.role == "provider"), None)


def _labels(nodes: Nodes) -> dict[str, pd.Series]:
    return nodes.categories() | nodes.sets()


def _choose(nodes: Nodes) -> SideChoice:
    partitions: dict[bytes, tuple[int, str]] = {}
    # The provider goes first, so that it is not the one dropped.
    for name, cells in sorted(_labels(nodes).items(), key=lambda label: label[0] != _provider(nodes)):
        codes, labels = pd.factorize(cells)
        # A column says nothing if it repeats another, sets every node apart, or holds them all together.
        if len(labels) < (codes >= 0).sum() and codes.min() < codes.max():
            partitions.setdefault(codes.tobytes(), (len(labels), name))
    groups = [name for _, name in sorted(list(partitions.values())[:_MOST_GROUPS])]
    numbers = {name: x[np.isfinite(x)] for name, x in nodes.numbers().items()}
    deciles = {name: np.unique(np.quantile(x, _DECILES)).tolist() for name, x in numbers.items() if len(x)}
    return SideChoice(groups=groups, numbers=deciles)


def _features(nodes: Nodes, choice: SideChoice) -> dict[str, Any]:
    labels, numbers = _labels(nodes), nodes.numbers()
    codes = [pd.factorize(labels[name])[0] for name in choice["groups"]]
    ranks = [
        np.interp(numbers[name], at, np.linspace(-1, 1, len(at))) for name, at in choice["numbers"].items()
    ]
    return {
        "group": np.array(codes, np.int32).reshape(-1, len(nodes)).T,
        "numbers": np.nan_to_num(np.array(ranks, np.float32)).reshape(-1, len(nodes)).T,
        "position": nodes.unit_vectors().astype(np.float32),
    }
