"""The inputs (features) of a pair that rules can use. None depends on the pair's own measurement."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd
from jaxtyping import Float

from jqsp_jax.core.attributes import Attribute
from jqsp_jax.core.fields import Role
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.explanation.attribute_scale import AttributeScale, ScaleKind
from jqsp_jax.explanation.leave_one_out import Statistic, group_statistic
from jqsp_jax.explanation.side_view import ROLE_LABELS, SideView, own_measurements, sides_of
from jqsp_jax.models.interface import Rows

PerPair = Float[np.ndarray, " pair"]
PerMeasurement = Float[np.ndarray, " measurement"]
_EARTH_RADIUS_KM = 6371.0
_PLACES_FOR_MEDIAN = 200  # of each side; the median distance is estimated from about this many
_SAME_PLACE_NAMES: dict[Role, str] = {"country": "same country", "system": "same AS"}


@dataclass(frozen=True)
class RuleInput:
    """One number about a pair.

    Attributes:
        name: Its short name in JSON and in Python, such as "user's rt factor on this country".
        label: How a sentence refers to it, such as "the user's rt for the service's country".
        meaning: How it is computed.
        scale: How the rules see it.
        unit: The unit of its values, if it has a known one.
        relative_to: What it is compared with, if anything, such as "the user's usual rt". The value is then
            a factor on a log scale, and otherwise a difference.
    """

    name: str
    label: str
    meaning: str
    scale: ScaleKind
    unit: str | None = None
    relative_to: str | None = None

    def in_units(self, value: float) -> float:
        """Converts a value from the scale of the rules. A difference of logarithms becomes a factor."""
        return float(np.exp(value) if self.scale == "log" else value)


LazyInputs = Iterator[tuple[RuleInput, Callable[[], PerPair]]]


def pair_inputs(
    data: Measurements, users: Rows, services: Rows, hidden: Sequence[int] = ()
) -> dict[RuleInput, Callable[[], PerPair]]:
    """Lists every input that the data allows.

    Args:
        data: The measurements and the context.
        users: The user of each pair.
        services: The service of each pair.
        hidden: Rows of `data` that no input may use.

    Returns:
        For each input, a function that computes it for these pairs, on the scale of the rules.
    """
    scale = AttributeScale(data)
    scaled = scale.transform(data.values)
    scaled[list(hidden)] = np.nan
    user, service = sides_of(data, users, services)
    own = own_measurements(data, users, services)
    inputs = dict(_context_inputs(user, service))
    for attribute, values in zip(data.attributes, scaled.T, strict=True):
        kind = scale.kinds[attribute.name]
        for side, other in ((service, user), (user, service)):
            inputs.update(_node_averages(attribute, kind, values, side, own))
            inputs.update(_group_effects(attribute, kind, values, side, other, own))
    return inputs


def _node_averages(
    attribute: Attribute, kind: ScaleKind, values: PerMeasurement, side: SideView, own: Rows
) -> LazyInputs:
    """Yields the median and the mean of a user's, or a service's, other measurements."""

    def average(statistic: Statistic) -> PerPair:
        # A reader expects the arithmetic mean of the values, and not the mean of their logarithms.
        undo_log = statistic == "mean" and kind == "log"
        source = np.exp(values) if undo_log else values
        # A node with no other measurement takes the average of its smallest group that has some.
        each_alone = np.arange(len(side.nodes))
        all_together = np.zeros_like(each_alone)
        result = np.full(len(own), np.nan)
        for group in (each_alone, *side.groups.values(), all_together):
            missing = np.isnan(result)
            if missing.any():
                wanted = group[side.asked[missing]]
                result[missing] = group_statistic(
                    statistic, group[side.measured], source, wanted, own[missing]
                )
        result = np.nan_to_num(result, nan=np.nanmean(source))  # the attribute's only value is the pair's own
        return np.asarray(np.log(np.maximum(result, np.nanmin(source))) if undo_log else result)

    other = "service" if side.name == "user" else "user"
    for statistic in ("median", "mean"):
        name = f"{side.name}'s {statistic} {attribute.name}"
        meaning = (
            f"Computed from the {side.name}'s measurements with other {other}s. If there are none, from "
            f"those of similar {side.name}s."
        )
        yield RuleInput(name, f"the {name}", meaning, kind, attribute.unit), partial(average, statistic)


def _group_effects(
    attribute: Attribute, kind: ScaleKind, values: PerMeasurement, side: SideView, other: SideView, own: Rows
) -> LazyInputs:
    """Yields how a user does with one group of services, compared with all services; or the reverse.

    There is one input for each category of the other side. Each value is first compared with the average of
    its other end. Otherwise, a provider of slow services would look like a slow route.
    """
    statistic: Statistic = "median" if kind == "log" else "mean"

    @cache
    def residuals() -> PerMeasurement:
        nodes = np.arange(len(other.nodes))
        averages = group_statistic(statistic, other.measured, values, nodes, own=np.full_like(nodes, -1))
        return np.asarray(values - averages[other.measured])

    @cache
    def usual_residual() -> PerPair:
        return group_statistic(statistic, side.measured, residuals(), side.asked, own)

    def effect(group: Rows) -> PerPair:
        def node_and_group(nodes: Rows, other_nodes: Rows) -> Rows:
            keys = nodes.astype(np.int64) * len(group) + group[other_nodes]
            return np.where(group[other_nodes] < 0, -1, keys)

        keys = node_and_group(side.measured, other.measured)
        wanted = node_and_group(side.asked, other.asked)
        in_group = group_statistic(statistic, keys, residuals(), wanted, own)
        return np.asarray(np.nan_to_num(in_group - usual_residual()))

    comparison = "factor" if kind == "log" else "offset"
    preposition = "on" if side.name == "user" else "from"
    for category, group in other.groups.items():
        group_label = other.category_label(category)
        rule_input = RuleInput(
            name=f"{side.name}'s {attribute.name} {comparison} {preposition} this {category}",
            label=f"the {side.name}'s {attribute.name} for the {other.name}'s {group_label}",
            meaning=(
                f"The {side.name}'s measurements with other {other.name}s of that {group_label}, compared "
                f"with its measurements with all {other.name}s (its usual value). Differences between the "
                f"{other.name}s themselves are removed first. If there are none, it is the same as usual."
            ),
            scale=kind,
            unit=attribute.unit,
            relative_to=f"the {side.name}'s usual {attribute.name}",
        )
        yield rule_input, partial(effect, group)


def _context_inputs(user: SideView, service: SideView) -> LazyInputs:
    """Yields the inputs that come from the context tables alone."""
    if user.nodes.unit_vectors().any() and service.nodes.unit_vectors().any():
        meaning = "From the user to the service, along the Earth's surface. If it is unknown, the median."
        rule_input = RuleInput("distance in km", "the distance", meaning, "linear", "km")
        yield rule_input, partial(_distance, user, service)
    for role, name in _SAME_PLACE_NAMES.items():
        of_users = user.nodes.role(role)
        of_services = service.nodes.role(role)
        if of_users is not None and of_services is not None:
            label = f"same {ROLE_LABELS[role]}"
            meaning = f"Yes if the user and the service are known to be in the {label}."
            compute = partial(_are_equal, of_users.take(user.asked), of_services.take(service.asked))
            yield RuleInput(name, label, meaning, "flag"), compute
    for side in (user, service):
        for column, numbers in side.nodes.numbers().items():
            if not np.isnan(numbers).all():
                name = f"{side.name}'s {column}"
                meaning = f"From the table that describes the {side.name}s. If it is blank, the median."
                filled = np.nan_to_num(numbers, nan=np.nanmedian(numbers))
                yield RuleInput(name, f"the {name}", meaning, "linear"), partial(np.take, filled, side.asked)


def _distance(user: SideView, service: SideView) -> PerPair:
    """Computes the great-circle distance in km. A pair with an unknown position gets the median distance."""

    def between(here: np.ndarray, there: np.ndarray) -> PerPair:
        return np.asarray(_EARTH_RADIUS_KM * np.arccos(np.clip((here * there).sum(axis=-1), -1, 1)))

    def sample(places: np.ndarray) -> np.ndarray:
        known = places[places.any(axis=1)]
        return np.asarray(known[:: len(known) // _PLACES_FOR_MEDIAN + 1])

    user_places = user.nodes.unit_vectors().astype(np.float64)
    service_places = service.nodes.unit_vectors().astype(np.float64)
    median = np.median(between(sample(user_places)[:, None], sample(service_places)))
    here = user_places[user.asked]
    there = service_places[service.asked]
    return np.where(here.any(axis=1) & there.any(axis=1), between(here, there), median)


def _are_equal(first: pd.Series, second: pd.Series) -> PerPair:
    return np.asarray(first.array == second.array, np.float64)  # a blank equals nothing
