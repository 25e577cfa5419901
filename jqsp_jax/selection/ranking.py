"""The one ranking rule behind every recommendation and vote.

1. The value of a pair is what the model expects in the next period. If the log has no times and no repeats,
   it is the pair's measurement, or else its prediction. A pessimistic ranking takes the bad end of the
   prediction interval in place of the prediction. See `Estimates.expected`.
2. Failures make that value worse. See `Ranker.after_failures`.
3. Services that mostly fail, or are down, come after those that work. See `best_first`.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jqsp_jax.core.attributes import Attribute
from jqsp_jax.core.mesh import is_same_node
from jqsp_jax.errors import InputError, argument
from jqsp_jax.models.interface import Forecast, HasDistribution, Rows, Values
from jqsp_jax.models.model import Model
from jqsp_jax.selection.beliefs import Beliefs
from jqsp_jax.selection.failures import Failures, Severity

GoodEnd = Literal["lowest", "highest"]
"""Which values of an attribute are the good ones."""

# The size of one grid of scores, which bounds the memory of a ranking for all users.
_PAIRS_PER_GRID = 2**18
_FEW_PAIRS = 1024
_LEAST_AVAILABILITY = 0.01  # keeps the cost of a dead service finite
_MOST_FAILURE_COST = 100

FAILURE_COST = 5.0
"""By default, each 1% of calls that fail makes a service about 5% worse."""


@dataclass(frozen=True)
class Estimates:
    """What a model knows about some pairs.

    Attributes:
        measurements: The measured values; NaN where there is none.
        predictions: The predicted values.
        forecast: The prediction intervals, if they were asked for.
        followed: The positions of the attributes whose predictions already weigh the pair's own calls.
    """

    measurements: Values
    predictions: Values
    forecast: Forecast | None = None
    followed: Collection[int] = ()

    @classmethod
    def of(
        cls, beliefs: Beliefs, user: Rows, service: Rows, level: float | None = None, *, clip: bool = True
    ) -> "Estimates":
        """Looks up and predicts pairs.

        Args:
            beliefs: Those of a fitted model. They keep what they work out, so one serves a whole query.
            user: Each pair's user.
            service: Each pair's service.
            level: The level of the prediction intervals, or None if none are needed.
            clip: Whether a model may clip predictions without intervals to the range of its training data.
        """
        model = beliefs.model
        measurements = model.data.lookup(user, service)
        if level is not None:
            forecast = beliefs.forecast(user, service, level)
            return cls(measurements, forecast.point, forecast, beliefs.followed)
        score = model.score if clip else model.unclipped_score
        return cls(measurements, score(user, service), followed=beliefs.followed)

    def take(self, rows: Rows) -> "Estimates":
        """Keeps some of the pairs."""
        forecast = self.forecast and Forecast(*(column[rows] for column in self.forecast))
        return Estimates(self.measurements[rows], self.predictions[rows], forecast, self.followed)

    @cached_property
    def is_measured(self) -> Bool[np.ndarray, "pair attribute"]:
        """Which values were measured."""
        return np.asarray(~np.isnan(self.measurements))

    def expected(
        self,
        attribute: int,
        *,
        pessimistic: bool = False,
        lower_is_better: bool | None = None,
        trust_measurements: bool = True,
    ) -> Float[np.ndarray, " pair"]:
        """The value to expect of each pair. A measurement stands in for a prediction that ignores it.

        Args:
            attribute: The position of the attribute.
            pessimistic: Take the bad end of the prediction interval in place of the prediction.
            lower_is_better: The direction of the attribute. Without one, an interval has no bad end.
            trust_measurements: If false, measured pairs get their prediction too.
        """
        if pessimistic and lower_is_better is not None:
            assert self.forecast is not None, "pessimism needs estimates with a level"
            return (self.forecast.high if lower_is_better else self.forecast.low)[:, attribute]
        if not trust_measurements or attribute in self.followed:
            return self.predictions[:, attribute]
        return np.where(
            self.is_measured[:, attribute], self.measurements[:, attribute], self.predictions[:, attribute]
        )


def best_first(severity: Int[np.ndarray, "*grid"], *costs: np.ndarray) -> Int[np.ndarray, "*grid"]:
    """Sorts the last axis by the severity of failures, and then by each cost in turn. Ties keep order."""
    return np.lexsort((*reversed(costs), severity))


def excludes_measured(attribute: Attribute, include_measured: bool | None) -> bool:
    """Whether measured services are left out. By default, only items that were already rated are."""
    return attribute.kind == "rating" if include_measured is None else not include_measured


class ScoreGrid(NamedTuple):
    """How good each of some services is for each of some users.

    Attributes:
        cost: The value after failures, negated if higher is better, so that a lower cost is always better.
        value: The value to expect, or the bad end of its interval.
        availability: The fraction of the calls that is expected to succeed.
        is_measured: Whether the pair has a measurement of the attribute.
        severity: How badly the service fails for the user, as a `Severity`.
        is_itself: Whether the user and the service are one node of a mesh.
        estimates: What the values come from, for the pairs row by row.
    """

    cost: Float[np.ndarray, "user service"]
    value: Float[np.ndarray, "user service"]
    availability: Float[np.ndarray, "user service"]
    is_measured: Bool[np.ndarray, "user service"]
    severity: Int[np.ndarray, "user service"]
    is_itself: Bool[np.ndarray, "user service"]
    estimates: Estimates

    def order(
        self, is_excluded: Bool[np.ndarray, "user service"] | bool = False
    ) -> Int[np.ndarray, "user place"]:
        """Each user's services, best first. Excluded services come after even the failing ones."""
        severity = np.where(is_excluded, self.severity + len(Severity), self.severity)
        return best_first(severity, self.cost)


@dataclass(frozen=True)
class Ranker:
    """Ranks pairs by one attribute.

    Attributes:
        model: A fitted model.
        by: The name of the attribute; by default the first whose direction is known.
        best: Which end is good. It overrules what the attribute's name says.
        pessimistic: Rank by the bad end of the prediction interval, and not by the prediction.
        level: The level of that interval.
        trust_measurements: Rank a measured pair by its measurement.
        failure_cost: By about how many percent each 1% of failed calls makes a service worse.
    """

    model: Model
    by: str | None = None
    best: GoodEnd | None = None
    pessimistic: bool = False
    level: float = 0.9
    trust_measurements: bool = True
    failure_cost: float = FAILURE_COST

    def __post_init__(self) -> None:
        if not 0 <= self.failure_cost <= _MOST_FAILURE_COST:
            raise InputError(
                f"{argument('failure_cost')} must lie between 0 and {_MOST_FAILURE_COST}, "
                f"not {self.failure_cost}"
            )

    @cached_property
    def position(self) -> int:
        """The position of the attribute among those of the model."""
        data = self.model.data
        if self.by is not None:
            return data.attribute(self.by)
        for position, attribute in enumerate(data.attributes):
            if attribute.lower_is_better is not None:
                return position
        return 0

    @property
    def attribute(self) -> Attribute:
        """The attribute to rank by."""
        return self.model.data.attributes[self.position]

    @cached_property
    def lower_is_better(self) -> bool:
        """The direction of the ranking."""
        if self.best is not None:
            if self.best not in ("lowest", "highest"):
                raise InputError(f"best is 'lowest' or 'highest', not {self.best!r}")
            return self.best == "lowest"
        if self.attribute.lower_is_better is None:
            raise InputError(
                f"the name {self.attribute.name!r} does not tell which end is good; "
                f"give {argument('best', 'lowest')} or {argument('best', 'highest')}"
            )
        return self.attribute.lower_is_better

    @cached_property
    def failures(self) -> Failures:
        """What the model's data says about failed calls."""
        return Failures(self.model)

    @cached_property
    def beliefs(self) -> Beliefs:
        """How sure the model is."""
        return Beliefs(self.model)

    def after_failures(
        self, value: Float[np.ndarray, " pair"], availability: Float[np.ndarray, " pair"]
    ) -> Float[np.ndarray, " pair"]:
        """The value at which a service that never fails would be as good.

        A time is divided by `availability ** failure_cost`. That is the time until a job succeeds, if the job
        is so many calls and starts again after any failure.
        """
        if self.attribute.kind == "share":
            return value
        success = availability.clip(min=_LEAST_AVAILABILITY) ** self.failure_cost
        return np.asarray(np.where((value > 0) == self.lower_is_better, value / success, value * success))

    def scaled_cost(self, values: Float[np.ndarray, "*pair"]) -> Float[np.ndarray, "*pair"]:
        """Puts values on the scale of their doubt, and turns it so that lower is better."""
        scaled = self.beliefs.scaled(self.position, values)
        return np.asarray(scaled if self.lower_is_better else -scaled, float)

    def grids(self, users: Rows, services: Rows) -> Iterator[tuple[Rows, ScoreGrid]]:
        """Scores every service for every user, and yields a few users at a time with their grid."""
        users_per_grid = max(1, _PAIRS_PER_GRID // max(1, len(services)))
        for start in range(0, max(1, len(users)), users_per_grid):
            some_users = users[start : start + users_per_grid]
            yield some_users, self._grid(some_users, services)

    def _grid(self, users: Rows, services: Rows) -> ScoreGrid:
        user = np.repeat(users, len(services))
        service = np.tile(services, len(users))
        # For few pairs, intervals now cost less than asking the model again about the best ones.
        gets_intervals = len(user) <= _FEW_PAIRS and self.model.has(HasDistribution)
        level = self.level if self.pessimistic or gets_intervals else None
        estimates = Estimates.of(self.beliefs, user, service, level, clip=False)  # or the best would tie
        value = estimates.expected(
            self.position,
            pessimistic=self.pessimistic,
            lower_is_better=self.lower_is_better,
            trust_measurements=self.trust_measurements,
        )
        availability = self.failures.availability(
            user, service, estimates.predictions, estimates.measurements
        )
        cost = self.after_failures(value, availability) * (1 if self.lower_is_better else -1)
        severity = self.failures.severity(user, service, estimates.predictions, estimates.measurements)
        shape = (len(users), len(services))
        return ScoreGrid(
            cost=cost.reshape(shape),
            value=value.reshape(shape),
            availability=availability.reshape(shape),
            is_measured=estimates.is_measured[:, self.position].reshape(shape),
            severity=severity.reshape(shape),
            is_itself=is_same_node(self.model.data, user, service).reshape(shape),
            estimates=estimates,
        )
