"""The named numbers about a pair from which rules are written. None depends on the pair's own value."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd
from jaxtyping import Float

from jqsp_jax.core.fields import Role
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.explanation.leave_one_out import Statistic, typical
from jqsp_jax.explanation.side_view import SideView, own_measurements, sides_of
from jqsp_jax.explanation.units import Scale, attribute_scales, to_scale
from jqsp_jax.models.interface import Rows

Column = Float[np.ndarray, " pair"]
Measured = Float[np.ndarray, " measurement"]
_EARTH_RADIUS_KM = 6371.0
_SHARED_ROLES: dict[Role, str] = {"country": "country", "system": "AS"}


@dataclass(frozen=True)
class Input:
    """One number about a pair. The rules see it on `scale`."""

    name: str
    meaning: str
    scale: Scale


Offers = Iterator[tuple[Input, Callable[[], Column]]]


def pair_inputs(
    data: Measurements, users: Rows, services: Rows, hidden: Sequence[int] = ()
) -> dict[Input, Callable[[], Column]]:
    """Every input that `data` can offer, each with a function that computes it for these pairs.

    The `hidden` rows of `data` count for nothing.
    """
    scaled = to_scale(data.values, data)
    scaled[list(hidden)] = np.nan
    user, service = sides_of(data, users, services)
    own = own_measurements(data, users, services)
    offers = dict(_from_context(user, service))
    for (name, scale), values in zip(attribute_scales(data).items(), scaled.T, strict=True):
        for side, other in ((service, user), (user, service)):
            offers |= _levels(name, scale, values, side, own)
            offers |= _affinities(name, scale, values, side, other, own)
    return offers


def _levels(name: str, scale: Scale, values: Measured, side: SideView, own: Rows) -> Offers:
    """How a user or a service does in general."""

    def level(statistic: Statistic) -> Column:
        # The mean is that of the values themselves, which is what a reader takes the word for.
        averaging_logs = statistic == "mean" and scale == "log"
        source = np.exp(values) if averaging_logs else values
        nodes, result = np.arange(len(side.nodes)), np.full(len(own), np.nan)
        for group in (nodes, *side.groups.values(), np.zeros_like(nodes)):
            if (open_ := np.isnan(result)).any():
                wanted = group[side.asked[open_]]
                result[open_] = typical(statistic, group[side.measured], source, wanted, own[open_])
        result = np.nan_to_num(result, nan=np.nanmean(source))  # the attribute's only value is the pair's own
        return np.asarray(np.log(np.maximum(result, np.nanmin(source))) if averaging_logs else result)

    for statistic in ("median", "mean"):
        meaning = f"over the {side.name}'s other measurements, or else its group's"
        yield Input(f"{side.name}'s {statistic} {name}", meaning, scale), partial(level, statistic)


def _affinities(
    name: str, scale: Scale, values: Measured, side: SideView, other: SideView, own: Rows
) -> Offers:
    """How a user does on one group of services, or a service for one group of users, beyond its usual."""
    statistic: Statistic = "median" if scale == "log" else "mean"

    @cache
    def excess() -> tuple[Measured, Column]:
        # Taking off the far end's own level keeps a provider of slow services from looking like a bad route.
        nodes = np.arange(len(other.nodes))
        beyond = (
            values
            - typical(statistic, other.measured, values, nodes, np.full_like(nodes, -1))[other.measured]
        )
        return beyond, typical(statistic, side.measured, beyond, side.asked, own)

    def affinity(group: np.ndarray) -> Column:
        def cells(near: Rows, far: Rows) -> Rows:
            return np.where(group[far] < 0, -1, near.astype(np.int64) * len(group) + group[far])

        beyond, usual = excess()
        within = typical(
            statistic, cells(side.measured, other.measured), beyond, cells(side.asked, other.asked), own
        )
        return np.asarray(np.nan_to_num(within - usual))

    word, neutral = ("factor", 1) if scale == "log" else ("offset", 0)
    link = "on" if side.name == "user" else "from"
    for category, group in other.groups.items():
        meaning = f"the {side.name}'s {name} there against its usual; {neutral} if unmeasured"
        yield (
            Input(f"{side.name}'s {name} {word} {link} this {category}", meaning, scale),
            partial(affinity, group),
        )


def _from_context(user: SideView, service: SideView) -> Offers:
    if all(side.nodes.unit_vectors().any() for side in (user, service)):
        meaning = "great-circle; the median where a position is missing"
        yield Input("distance in km", meaning, "linear"), partial(_distance, user, service)
    for role, word in _SHARED_ROLES.items():
        here, there = user.nodes.role(role), service.nodes.role(role)
        if here is not None and there is not None:
            meaning = f"whether user and service are known to be in one {word}"
            yield (
                Input(f"same {word}", meaning, "flag"),
                partial(_same, here.take(user.asked), there.take(service.asked)),
            )
    for side in (user, service):
        for column, numbers in side.nodes.numbers().items():
            if not np.isnan(numbers).all():
                filled = np.nan_to_num(numbers, nan=np.nanmedian(numbers))
                meaning = "from the context table; the median where it is blank"
                yield (
                    Input(f"{side.name}'s {column}", meaning, "linear"),
                    partial(np.take, filled, side.asked),
                )


def _distance(user: SideView, service: SideView) -> Column:
    def between(here: np.ndarray, there: np.ndarray) -> Column:
        return np.asarray(_EARTH_RADIUS_KM * np.arccos(np.clip((here * there).sum(axis=-1), -1, 1)))

    places = [side.nodes.unit_vectors().astype(np.float64) for side in (user, service)]
    known = [place[place.any(axis=1)] for place in places]
    spaced = [place[:: len(place) // 200 + 1] for place in known]
    usual = np.median(between(spaced[0][:, None], spaced[1]))
    here, there = places[0][user.asked], places[1][service.asked]
    return np.where(here.any(axis=1) & there.any(axis=1), between(here, there), usual)


def _same(here: pd.Series, there: pd.Series) -> Column:
    return np.asarray(here.array == there.array, np.float64)  # a blank equals nothing
