"""How often, and how badly, a service fails for a user."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int

from jqsp_jax.core.aggregation import weighted_means
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.pair_keys import look_up, pair_keys, split_keys
from jqsp_jax.models.fallback import node_means
from jqsp_jax.models.interface import Rows, Values
from jqsp_jax.models.model import Model
from jqsp_jax.models.next_period import NextPeriod
from jqsp_jax.timeline.cells import gather
from jqsp_jax.timeline.last_calls import SURE_OUTAGE
from jqsp_jax.timeline.success_rates import SuccessRates

# As in most health checks, one or two failures may be chance, and three in a row are an outage.
_OUTAGE = 3
_HALF = 0.5
_RECOVERED = 5  # successes in a row, after which earlier failures no longer demote a pair
_NEARLY_ALL = 0.9


class Severity(IntEnum):
    """From best to worst."""

    WORKS = 0
    MOSTLY_FAILS = 1
    IS_DOWN = 2  # the user's latest calls failed, or all of them
    NEVER_ANSWERED = 3  # every call of every user failed


@dataclass(frozen=True)
class Failures:
    """Judges pairs by the outcomes of their calls, and by attributes such as reliability."""

    model: Model

    @property
    def data(self) -> Measurements:
        """The model's measurements."""
        return self.model.data

    @property
    def are_known(self) -> bool:
        """Whether the data says anything about failures."""
        return bool(self._shares) or self.data.outcomes is not None

    @cached_property
    def rates(self) -> SuccessRates:
        """How often the calls of each pair succeed."""
        if self.model.next_period is not None:
            return self.model.next_period.outcomes.rates
        calls = self.data.calls.take(~np.isnan(self.data.calls.success))
        return SuccessRates.of(calls.keys, calls.success, calls.count)

    def availability(
        self, user: Rows, service: Rows, predictions: Values, measurements: Values
    ) -> Float[np.ndarray, " pair"]:
        """The fraction of calls that is expected to succeed: the least that the outcomes or a share allow."""
        shares = predictions
        if self.model.next_period is None:
            shares = np.where(np.isnan(measurements), predictions, measurements)
        is_logged = [not self.data.attributes[at].from_outcomes for at in self._shares]
        least = (shares[:, self._shares] / self._wholes)[:, is_logged].min(axis=1, initial=1).clip(min=0)
        if self.data.outcomes is None:
            return np.asarray(least)
        return np.asarray(np.minimum(least, self.rates.mean(user, service)))

    def own_availability(self, user: Rows, service: Rows) -> Float[np.ndarray, " pair"]:
        """The fraction of each pair's calls that succeeded; NaN where no outcome is known."""
        return self._own_outcomes(user, service)[:, 0]

    def severity(
        self, user: Rows, service: Rows, predictions: Values, measurements: Values
    ) -> Int[np.ndarray, " pair"]:
        """Each pair's `Severity`. Its own calls decide, or else the prediction and other users' calls."""
        if not self.are_known:
            return np.zeros(len(user), np.int8)
        if self.model.next_period is not None:
            return self._severity_now(self.model.next_period, user, service, predictions)
        availability, latest_failures = self._own_outcomes(user, service).T
        measured = np.column_stack([measurements[:, self._shares] / self._wholes, availability])
        predicted = np.column_stack([predictions[:, self._shares] / self._wholes, np.ones(len(user))])
        expected = np.fmin(predicted, self._service_means[service])
        mostly_fails = (np.where(np.isnan(measured), expected, measured) <= _HALF).any(axis=1)
        in_outage = np.where(
            np.isnan(availability), self._is_down_for_most[service], latest_failures >= _OUTAGE
        )
        is_down = in_outage | (measured == 0).any(axis=1)
        never_answered = (self._service_means[service] == 0).any(axis=1)
        levels = [Severity.NEVER_ANSWERED, Severity.IS_DOWN, Severity.MOSTLY_FAILS]
        return np.select([never_answered, is_down, mostly_fails], levels).astype(np.int8)

    def _severity_now(
        self, next_period: NextPeriod, user: Rows, service: Rows, predictions: Values
    ) -> Int[np.ndarray, " pair"]:
        """The severity in the next period. The calls that failed in a user's own outage do not count."""
        outlook = next_period.outcomes
        cells, record = outlook.cells, outlook.record
        pair = next_period.timeline.find(user, service)
        pairs = len(record.failures)
        own_rate = gather(weighted_means(cells.owner, pairs, cells.value, cells.count), pair)
        # A streak of successes may consist of periods in which only some of the calls succeeded.
        has_recovered = (record.successes >= _RECOVERED) & (record.streak_fraction >= _NEARLY_ALL)
        is_flaky = (own_rate <= _HALF) & ~gather(has_recovered, pair, fill=False)
        chance = gather(outlook.of_pairs, pair)
        chance = np.where(np.isnan(chance), outlook.of_services[service], chance)
        shares = predictions[:, self._shares] / self._wholes
        mostly_fails = is_flaky | (chance <= _HALF) | (shares <= _HALF).any(axis=1)

        service_failures = np.pad(record.service_failures, (0, len(self.data.services)))[service]
        streak = np.fmax(gather(record.failures, pair), service_failures)
        # A short streak of failures says nothing in a log where such streaks have seldom lasted.
        in_outage = (streak >= SURE_OUTAGE) | ((streak >= _OUTAGE) & mostly_fails)
        never_answered = (self._service_means[service] == 0).any(axis=1)
        levels = [Severity.NEVER_ANSWERED, Severity.IS_DOWN, Severity.MOSTLY_FAILS]
        return np.select([never_answered, in_outage | (own_rate == 0), mostly_fails], levels).astype(np.int8)

    def _own_outcomes(self, user: Rows, service: Rows) -> Float[np.ndarray, "pair 2"]:
        if self.data.outcomes is None:
            return np.full((len(user), 2), np.nan)
        keys, *columns = self.data.outcomes
        return look_up(keys, np.column_stack(columns), pair_keys(user, service))

    @cached_property
    def _shares(self) -> list[int]:
        return [at for at, attribute in enumerate(self.data.attributes) if attribute.kind == "share"]

    @cached_property
    def _wholes(self) -> Float[np.ndarray, " share"]:
        """What stands for "always" in each share's unit."""
        return np.array([self.data.attributes[at].whole(self.data.values[:, at]) for at in self._shares])

    @cached_property
    def _service_means(self) -> Float[np.ndarray, "service share+1"]:
        """Of each share and then of the outcomes, over the users who called the service."""
        data = self.data
        means = [
            node_means(data.service, data.values[:, [at]] / whole, len(data.services))
            for at, whole in zip(self._shares, self._wholes, strict=True)
        ]
        return np.column_stack([*means, self._outcome_means[:, 0]])

    @cached_property
    def _is_down_for_most(self) -> Bool[np.ndarray, " service"]:
        return self._outcome_means[:, 1] > _HALF

    @cached_property
    def _outcome_means(self) -> Float[np.ndarray, "service 2"]:
        """Each service's mean availability, and the fraction of its users who are in an outage."""
        outcomes = self.data.outcomes
        services = len(self.data.services)
        if outcomes is None:
            return np.full((services, 2), np.nan)
        per_pair = np.column_stack([outcomes.availability, outcomes.latest_failures >= _OUTAGE])
        return node_means(split_keys(outcomes.keys)[1], per_pair, services)
