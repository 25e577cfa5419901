"""A predictor's answers together with the timeline of its log: one estimate for every pair."""

import logging
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from jqsp_jax.core.attributes import AVAILABILITY
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.times import as_moments
from jqsp_jax.errors import listing
from jqsp_jax.models.interface import Forecast, Forecaster, Rows, Scorer, Values
from jqsp_jax.storage import Tree
from jqsp_jax.timeline.cells import gather
from jqsp_jax.timeline.chances import ChanceRule
from jqsp_jax.timeline.level_rule import LevelRule
from jqsp_jax.timeline.outages import find_user_outages
from jqsp_jax.timeline.outlook import ChanceOutlook, LevelOutlook, Outlook
from jqsp_jax.timeline.timeline import OUTCOMES, Timeline, has_timeline

logger = logging.getLogger(__name__)

_CALLS_FOR_A_TAIL = 20  # the median pair needs this many before a 95th percentile means anything
_GROWTH_TO_LEARN_AGAIN = 1.5


def time_rules_for(data: Measurements, earlier: Tree | None = None) -> Tree | None:
    """Learns how to follow a log, unless the `earlier` rules were learned on most of its periods."""
    if not has_timeline(data):
        return None
    timeline = Timeline(data)
    _note_user_outages(timeline)
    if earlier is not None and timeline.periods < _GROWTH_TO_LEARN_AGAIN * earlier["periods"]:
        return earlier
    return timeline.learn_rules()


def _note_user_outages(timeline: Timeline) -> None:
    if timeline.calls.failures:
        outages = find_user_outages(timeline.fractions(), timeline.ends)
        if len(users := timeline.data.users.ids[outages.node[~outages.is_over]]):
            logger.warning(
                f"  all of the latest calls of {listing(users)} failed. That looks like a fault of the "
                "user's own network, so those calls do not count against the services"
            )


@dataclass(frozen=True, eq=False)
class NextPeriod:
    """What to expect of pairs in the period after a log's last.

    Attributes:
        timeline: The log.
        rules: What `time_rules_for` returned.
    """

    timeline: Timeline
    rules: Tree

    def points(self, user: Rows, service: Rows, scorer: Scorer) -> Values:
        """The values to expect. The predictor is asked only about pairs whose own calls do not suffice."""
        points = np.full((len(user), len(self.timeline.data.attributes)), np.nan)
        if (asked := self._needs_predictor(user, service)).any():
            points[asked] = scorer(user[asked], service[asked])
        for at, outlook in self.outlooks.items():
            points[:, at] = outlook.point(user, service, points[:, at])
        return points

    def forecast(self, user: Rows, service: Rows, forecaster: Forecaster, level: float) -> Forecast:
        """The same with means and intervals."""
        stacked = np.full((len(Forecast._fields), len(user), len(self.timeline.data.attributes)), np.nan)
        if (asked := self._needs_predictor(user, service)).any():
            stacked[:, asked] = forecaster(user[asked], service[asked], level)
        for at, outlook in self.outlooks.items():
            stacked[:, :, at] = outlook.distribution(user, service, tuple(stacked[:, :, at]), level)
        return Forecast(*stacked)

    def tails(self, user: Rows, service: Rows, points: Values) -> dict[int, Float[np.ndarray, " pair"]]:
        """The 95th percentile of the calls, for each time and rate by its position, if calls are many."""
        is_median = self.timeline.data.schema.aggregate == "median"
        if not is_median or np.median(self._calls) < _CALLS_FOR_A_TAIL:
            return {}
        return {
            at: outlook.tail(user, service, points[:, at])
            for at, outlook in self.outlooks.items()
            if isinstance(outlook, LevelOutlook)
        }

    def evidence(self, user: Rows, service: Rows) -> list[tuple[str, Any]]:
        """The result columns `calls` and, if the log has times, `last_call`."""
        pair = self.timeline.find(user, service)
        columns: list[tuple[str, Any]] = [("calls", gather(self._calls, pair, fill=0).round().astype(int))]
        if (clock := self.timeline.data.schema.time) is not None:
            columns.append(("last_call", as_moments(gather(self._last_calls, pair), clock)))
        return columns

    @cached_property
    def outcomes(self) -> ChanceOutlook:
        """The chance that calls succeed, whether or not the availability is an attribute."""
        return ChanceOutlook(self.timeline, AVAILABILITY, ChanceRule(**self.rules[OUTCOMES]))

    @cached_property
    def outlooks(self) -> dict[int, Outlook]:
        """The outlook of each attribute that is followed over time, by its position."""
        outlooks: dict[int, Outlook] = {}
        for at, attribute in enumerate(self.timeline.data.attributes):
            rule = self.rules["attributes"].get(attribute.name)
            if attribute.from_outcomes:
                outlooks[at] = self.outcomes
            elif attribute.is_positive:
                outlooks[at] = LevelOutlook(self.timeline, attribute, LevelRule(**rule))
            elif rule is not None:
                outlooks[at] = ChanceOutlook(self.timeline, attribute, ChanceRule(**rule))
        return outlooks

    def _needs_predictor(self, user: Rows, service: Rows) -> Bool[np.ndarray, " pair"]:
        if len(self.outlooks) < len(self.timeline.data.attributes):
            return np.ones(len(user), bool)
        return np.asarray(
            np.any([one.needs_predictor(user, service) for one in self.outlooks.values()], axis=0)
        )

    @cached_property
    def _calls(self) -> Float[np.ndarray, " pair"]:
        return np.bincount(self.timeline.pair, self.timeline.calls.count)

    @cached_property
    def _last_calls(self) -> Float[np.ndarray, " pair"]:
        last = np.full(len(self._calls), np.nan)
        np.fmax.at(last, self.timeline.pair, self.timeline.calls.time)
        return last
