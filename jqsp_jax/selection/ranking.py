"""How good a service is for a user: the one rule behind every recommendation."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jqsp_jax.core.attributes import Attribute
from jqsp_jax.errors import InputError
from jqsp_jax.models.interface import Rows
from jqsp_jax.models.model import Model
from jqsp_jax.selection.failures import Failures, Severity

Best = Literal["lowest", "highest"]
_PAIRS_AT_ONCE = 1 << 18


def leaves_out_measured(attribute: Attribute, include_measured: bool | None) -> bool:
    """By default a measured service competes, and an item that was rated is not offered again."""
    return attribute.kind == "rating" if include_measured is None else not include_measured


class Standing(NamedTuple):
    """A grid of users by services. `cost` is lower for a better service, whichever way the attribute runs."""

    cost: Float[np.ndarray, "user service"]
    measured: Bool[np.ndarray, "user service"]
    severity: Int[np.ndarray, "user service"]

    def order(self, barred: Bool[np.ndarray, "user service"] | bool = False) -> Int[np.ndarray, "user place"]:
        """Each user's services, best first; then the failing ones, then the `barred`. Ties keep order."""
        return np.lexsort((self.cost, (self.severity + len(Severity) * barred).astype(np.int8)))


@dataclass(frozen=True)
class Judge:
    """Ranks pairs by one attribute.

    Attributes:
        by: The attribute; by default the first whose direction is known.
        best: Which end is good, where the attribute's name does not tell or to overrule it.
        pessimistic: Rank by the bad end of the interval of this `level`, and not by the prediction.
        trust_measurements: A measured pair is ranked by its measurement.
    """

    model: Model
    by: str | None = None
    best: Best | None = None
    pessimistic: bool = False
    level: float = 0.9
    trust_measurements: bool = True

    @cached_property
    def attribute(self) -> int:
        data = self.model.data
        if self.by is not None:
            return data.attribute(self.by)
        return next((a for a, each in enumerate(data.attributes) if each.lower_is_better is not None), 0)

    @property
    def name(self) -> str:
        return self.model.data.attribute_names[self.attribute]

    @property
    def is_rating(self) -> bool:
        return self.model.data.attributes[self.attribute].kind == "rating"

    @cached_property
    def lower_is_better(self) -> bool:
        if self.best not in (None, "lowest", "highest"):
            raise InputError(f"best is 'lowest' or 'highest', not {self.best!r}")
        known = self.model.data.attributes[self.attribute].lower_is_better
        if self.best is None and known is None:
            raise InputError(
                f"the name {self.name!r} does not tell which end is good; give --best lowest or highest"
            )
        return bool(known) if self.best is None else self.best == "lowest"

    def standing(self, users: Rows, services: Rows) -> Standing:
        """Every one of `services` for every one of `users`."""
        user, service = np.repeat(users, len(services)), np.tile(services, len(users))
        measurements = self.model.data.lookup(user, service)
        if self.pessimistic:
            forecast = self.model.forecast(user, service, self.level)
            predictions, bad_end = forecast.point, forecast.high if self.lower_is_better else forecast.low
        else:
            predictions = bad_end = self.model.unclipped_score(user, service)
        value, measured = bad_end[:, self.attribute], ~np.isnan(measurements[:, self.attribute])
        if self.trust_measurements:
            value = np.where(measured, measurements[:, self.attribute], value)
        severity = self.failures.severity(user, service, predictions, measurements)
        parts = value if self.lower_is_better else -value, measured, severity
        return Standing(*(part.reshape(len(users), len(services)) for part in parts))

    def standings(self, users: Rows, services: Rows) -> Iterator[tuple[Rows, Standing]]:
        """As `standing`, a few users at a time, so that memory does not grow with the number of users."""
        step = max(1, _PAIRS_AT_ONCE // max(1, len(services)))
        for start in range(0, max(1, len(users)), step):
            yield users[start : start + step], self.standing(users[start : start + step], services)

    @cached_property
    def failures(self) -> Failures:
        return Failures(self.model.data)
