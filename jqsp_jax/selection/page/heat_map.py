"""The heat map of users by services. It becomes an HTML table, so that its labels are real text."""

from collections.abc import Mapping
from itertools import groupby
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from matplotlib import colormaps
from matplotlib.colors import to_hex

from jqsp_jax.core.attributes import Attribute
from jqsp_jax.core.mesh import is_same_node
from jqsp_jax.models.interface import Rows
from jqsp_jax.selection.failures import Severity
from jqsp_jax.selection.page.wording import quantity
from jqsp_jax.selection.ranking import Estimates, Ranker

_SHADES = 7
# Its lightness falls steadily, so the order of the shades needs no colour vision.
_COLOURS = colormaps["YlGnBu"]
_DARK = 0.5  # from here on along that scale, a mark is white


class Shade(NamedTuple):
    """One step of the scale, from good to bad, and the range of the values that have it."""

    colour: str
    is_dark: bool
    label: str


class Cell(NamedTuple):
    """A pair. Its `shade` is a place in the scale, and its `role` is "choice", "fallback" or ""."""

    value: str
    shade: int
    is_measured: bool
    fails: bool
    role: str


class HeatMap(NamedTuple):
    """A row of cells for each user. A node of a mesh has None for itself.

    `groups` has the name and the width of each run of services that belong together.
    """

    users: list[str]
    services: list[str]
    groups: list[tuple[str, int]]
    rows: list[list[Cell | None]]
    shades: list[Shade]


def draw_heat_map(
    ranker: Ranker,
    users: Rows,
    services: Rows,
    groups: list[str],
    roles: Mapping[tuple[int, int], str],
) -> HeatMap:
    """Lays out the value to expect of each pair, with the services that are better for most users first.

    Args:
        ranker: The model, and the attribute to show.
        users: The rows of the users to show.
        services: The rows of the services to show.
        groups: The group of each of these services.
        roles: The role of each pair that was chosen.
    """
    data = ranker.model.data
    user, service = np.repeat(users, len(services)), np.tile(services, len(users))
    estimates = Estimates.of(ranker.beliefs, user, service)
    values = estimates.expected(ranker.position)
    severity = ranker.failures.severity(user, service, estimates.predictions, estimates.measurements)
    fails = severity > Severity.WORKS
    is_measured = estimates.is_measured[:, ranker.position]
    is_itself = is_same_node(data, user, service)

    edges = _edges(values[~is_itself & ~fails])
    shade = np.searchsorted(edges, values, side="right")
    shade = shade if ranker.lower_is_better else len(edges) - shade
    cells = [
        Cell(quantity(value, ranker.attribute), int(step), bool(measured), bool(bad), roles.get((u, s), ""))
        for value, step, measured, bad, u, s in zip(
            values, shade, is_measured, fails, user, service, strict=True
        )
    ]
    at = np.arange(len(user)).reshape(len(users), len(services))
    badness = np.where(fails, _SHADES, shade)[at].mean(axis=0)
    order = np.lexsort((badness, groups))
    runs = groupby(groups[column] for column in order)
    return HeatMap(
        users=data.users.ids[users].tolist(),
        services=data.services.ids[services[order]].tolist(),
        groups=[(name, len(list(members))) for name, members in runs],
        rows=[[None if is_itself[pair] else cells[pair] for pair in row] for row in at[:, order]],
        shades=_shades(edges, ranker.attribute, ranker.lower_is_better),
    )


def _edges(values: Float[np.ndarray, " pair"]) -> Float[np.ndarray, " edge"]:
    """Round borders between shades that about equally many pairs have, so that no outlier hides the rest."""
    values = values[np.isfinite(values)]
    if not len(values):
        return np.empty(0)
    quantiles = np.quantile(values, np.arange(1, _SHADES) / _SHADES)
    edges = np.unique([float(f"{edge:.3g}") for edge in quantiles])
    return np.asarray(edges[(values.min() < edges) & (edges <= values.max())])


def _shades(edges: Float[np.ndarray, " edge"], attribute: Attribute, lower_is_better: bool) -> list[Shade]:
    labels = ["any value"]
    if borders := [quantity(edge, attribute) for edge in edges]:
        labels = [f"below {borders[0]}", *(f"from {border}" for border in borders)]
    places = np.linspace(0.07, 0.93, len(labels))
    return [
        Shade(to_hex(_COLOURS(place)), place > _DARK + 0.01, label)
        for place, label in zip(places, labels if lower_is_better else labels[::-1], strict=True)
    ]
