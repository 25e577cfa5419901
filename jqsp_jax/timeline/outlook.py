"""The value to expect in the next period: a pair's own calls, weighed against what a predictor expects."""

from functools import cached_property
from statistics import NormalDist
from typing import Protocol

import numpy as np
from jaxtyping import Bool, Float, Int

from jqsp_jax.core.attributes import Attribute
from jqsp_jax.core.column_names import SIDES, Side
from jqsp_jax.core.pair_keys import pair_keys
from jqsp_jax.timeline.cells import gather, majority_values, row_quantiles
from jqsp_jax.timeline.chances import ChanceRule, describe_record, without_past_outages, without_user_outages
from jqsp_jax.timeline.last_calls import with_last_calls
from jqsp_jax.timeline.level_rule import LevelRule
from jqsp_jax.timeline.levels import PerPair, describe_levels
from jqsp_jax.timeline.success_rates import SuccessRates
from jqsp_jax.timeline.timeline import Timeline

Column = Float[np.ndarray, " query"]
Nodes = Int[np.ndarray, " query"]

# These are tuned choices.
_PREDICTOR_ERROR = 0.25  # the usual error of a predictor's logarithm
_DEVIATION_PER_SPREAD = 1.25  # as in a normal distribution
_NEGLIGIBLE_WEIGHT = 0.02  # of the predictor; it would move a value by at most a quarter of a percent
_PRIOR_PAIRS = 2  # a node's drift is shrunk as if this many more of its pairs had none
_PRIOR_CELLS_OF_TAIL = 20
_UNFORESEEN = 0.15  # how much a level may move in the coming periods, as a fraction of a call's variance
_DOUBT_PER_TAIL = 0.25
_LEAST_HALF_LIFE = 64  # in cells; with fewer, one lone failure would move a rate of successes
_TAIL = 0.95
_MEAN_LEVELS = (np.arange(20) + 0.5) / 20
_GREATEST_LOG_EXCESS = 3.0  # in a mean, which a heavy tail would otherwise rule


class Outlook(Protocol):
    """Turns a predictor's answers for one attribute into those for the next period.

    It also answers for users who were appended after its timeline was made, as they have no calls.
    """

    def needs_predictor(self, user: Nodes, service: Nodes) -> Bool[np.ndarray, " query"]:
        """Marks the pairs for which the predictor's answer counts. For the others it may be NaN."""

    def point(self, user: Nodes, service: Nodes, predicted: Column) -> Column:
        """The value to expect of each pair."""

    def distribution(
        self, user: Nodes, service: Nodes, predicted: tuple[Column, Column, Column, Column], level: float
    ) -> tuple[Column, Column, Column, Column]:
        """The point, the mean and the two ends of the interval, given those of the predictor."""


class LevelOutlook:
    """The `Outlook` of a time or a rate. Its interval is for one call."""

    def __init__(self, timeline: Timeline, attribute: Attribute, rule: LevelRule):
        self.timeline = timeline
        self.attribute = attribute
        self.rule = rule
        cells, self._scatter = timeline.logarithms(attribute)
        self._levels = describe_levels(cells, timeline.ends, timeline.periods)
        self._deviation = np.hypot(rule.deviation(self._levels), self._scatter)
        forecast = rule.forecast(self._levels)
        self._own, seen = forecast, self._levels.usual
        data = timeline.data
        if data.schema.aggregate != "median":
            # The plain mean or tail already holds a part of any shift, so it cannot just be scaled.
            self._own = forecast + timeline.log_aggregates(attribute, cells, self._levels.window)
            snapshot = data.lookup(timeline.ends["user"], timeline.ends["service"])
            seen = np.log(snapshot[:, data.attributes.index(attribute)])
        self._change = self._own - seen

    def needs_predictor(self, user: Nodes, service: Nodes) -> Bool[np.ndarray, " query"]:
        """Marks the pairs whose own calls leave some doubt."""
        variance = gather(self._variance_of_level, self.timeline.find(user, service))
        return np.asarray(~(variance < _NEGLIGIBLE_WEIGHT * _PREDICTOR_ERROR**2))

    def point(self, user: Nodes, service: Nodes, predicted: Column) -> Column:
        """The value to expect of each pair."""
        pair = self.timeline.find(user, service)
        of_user = _of_users(self._node_changes["user"], user)
        expected = predicted * np.exp(of_user + self._node_changes["service"][service])
        own = gather(self._own, pair)
        gap = np.log(expected, out=own.copy(), where=expected > 0) - own
        variance = gather(self._variance_of_level, pair)
        # A wide gap shows that the predictor is wrong about this pair, so the predictor then counts less.
        weight = variance / (variance + _PREDICTOR_ERROR**2 + gap**2)
        return np.asarray(np.where(np.isnan(own), expected, np.exp(own + weight * gap)))

    def distribution(
        self, user: Nodes, service: Nodes, predicted: tuple[Column, Column, Column, Column], level: float
    ) -> tuple[Column, Column, Column, Column]:
        """The point, the mean and the two ends of the interval, given those of the predictor."""
        point = self.point(user, service, predicted[0])
        deviation = gather(self._deviation, self.timeline.find(user, service))
        is_measured = ~np.isnan(deviation)
        # For a pair with no call, the noise of a call comes on top of the predictor's doubt.
        deviation = np.where(is_measured, deviation, self._usual_deviation)
        with np.errstate(divide="ignore", invalid="ignore"):
            mean, low, high = (
                np.where(is_measured, 0, np.nan_to_num(np.log(end / predicted[0]))) for end in predicted[1:]
            )
        errors = np.array([self.rule.error_at(chance) for chance in _MEAN_LEVELS])
        of_calls = np.exp(np.minimum(deviation[:, None] * errors, _GREATEST_LOG_EXCESS)).mean(axis=1)
        below = np.hypot(low, deviation * min(0, self.rule.error_at((1 - level) / 2)))
        above = np.hypot(high, deviation * max(0, self.rule.error_at((1 + level) / 2)))
        return point, point * np.exp(mean) * of_calls, point * np.exp(-below), point * np.exp(above)

    def tail(self, user: Nodes, service: Nodes, point: Column) -> Column:
        """The value that 95% of a pair's calls do at least as well as, given its `point`."""
        own = gather(self._tails, self.timeline.find(user, service))
        is_known = ~np.isnan(self._tails)
        services = self.timeline.ends["service"][is_known]
        of_services = majority_values(services, len(self.timeline.data.services), self._tails[is_known])
        of_services[of_services == 0] = np.median(self._tails[is_known])
        return np.asarray(point * np.exp(np.where(np.isnan(own), of_services[service], own)))

    def doubt(self, user: Nodes, service: Nodes, *, of_tail: bool = False) -> Column:
        """The standard deviation of the logarithm of each pair's true level, or tail; NaN with no call."""
        return gather(self._doubts[of_tail], self.timeline.find(user, service))

    def usual_doubt(self, *, of_tail: bool = False) -> float:
        """What time, and the differences between pairs' tails, add to the doubt about a pair with no call."""
        between_pairs = np.nanstd(self._tails) if of_tail else 0
        return float(np.hypot(np.sqrt(_UNFORESEEN) * np.nanmedian(self._noise), between_pairs))

    def noise(self, user: Nodes, service: Nodes) -> Column:
        """The standard deviation of the logarithm of one call. A pair with no call gets the usual one."""
        own = gather(self._noise, self.timeline.find(user, service))
        return np.where(np.isnan(own), np.nanmedian(self._noise), own)

    @cached_property
    def _noise(self) -> PerPair:
        noise = _DEVIATION_PER_SPREAD * np.hypot(self._levels.spread, self._scatter)
        return np.where(self._levels.cells > 0, noise, np.nan)

    @cached_property
    def _doubts(self) -> tuple[PerPair, PerPair]:
        """That of each pair's level, and that of its tail."""
        level = np.sqrt(self._variance_of_level + _UNFORESEEN * np.square(self._noise))
        return level, np.hypot(level, _DOUBT_PER_TAIL * np.hypot(self._tails, self._noise))

    @cached_property
    def _tails(self) -> PerPair:
        """The logarithm of each pair's tail over its point: its own, shrunk towards that of all pairs."""
        level, sign = (_TAIL, 1) if self.attribute.lower_is_better else (1 - _TAIL, -1)
        levels = self._levels
        share = levels.cells / (levels.cells + _PRIOR_CELLS_OF_TAIL)
        own = row_quantiles(levels.window, level) - row_quantiles(levels.window)
        own = sign * np.hypot(own, self._scatter * self.rule.error_at(level))
        return np.asarray(share * own + (1 - share) * self._deviation * self.rule.error_at(level))

    @cached_property
    def _variance_of_level(self) -> PerPair:
        """How unsure each pair's own calls leave its level. It falls with their number and grows with age."""
        levels = self._levels
        variance = np.square(self._noise)
        return np.asarray(variance * (1 / levels.calls.clip(min=1) + self.rule.growth * (levels.age - 1)))

    @cached_property
    def _usual_deviation(self) -> float:
        """That of a call. A log of one period cannot tell it from what a predictor's interval holds."""
        deviations = self._deviation[self._levels.cells > 1]
        return float(np.median(deviations)) if len(deviations) else 0.0

    @cached_property
    def _node_changes(self) -> dict[Side, Float[np.ndarray, " node"]]:
        """How far each node is from its usual level: by its lasting shifts, and by the drift of its pairs."""
        ends = self.timeline.ends
        levels = self._levels
        has_course = levels.cells > 1
        drift = (self._change - sum(levels.shifts[side][ends[side]] for side in SIDES))[has_course]
        changes = {}
        for side in sorted(SIDES, key=lambda side: len(levels.shifts[side])):
            nodes = len(self.timeline.data.nodes(side))
            node = ends[side][has_course]
            pairs = np.bincount(node, minlength=nodes)
            changes[side] = majority_values(node, nodes, drift) * pairs / (pairs + _PRIOR_PAIRS)
            drift = drift - changes[side][node]
            changes[side][: len(levels.shifts[side])] += levels.shifts[side]
        return changes


class ChanceOutlook:
    """The `Outlook` of a share, such as the availability."""

    def __init__(self, timeline: Timeline, attribute: Attribute, rule: ChanceRule):
        self._timeline = timeline
        self._rule = rule
        self._whole = 1.0
        if not attribute.from_outcomes:
            self._whole = attribute.whole(
                timeline.calls.values[:, timeline.calls.attributes.index(attribute)]
            )
        cells = timeline.fractions(attribute)
        self.cells = without_user_outages(cells, timeline.ends)
        users = len(timeline.data.users)
        all_cells, kept = (
            np.bincount(timeline.ends["user"][one.owner], minlength=users) for one in (cells, self.cells)
        )
        self._had_outage = kept < all_cells
        self.record = describe_record(self.cells, timeline.ends)
        if attribute.from_outcomes:
            self.record = with_last_calls(self.record, timeline, self.cells)
        self.of_pairs, of_services = rule.chances(self.record)

        # The predictor saw each pair's mean over all calls, so its answer moves by what has changed since.
        services = len(timeline.data.services)
        self.of_services = np.pad(of_services, (0, services - len(of_services)), constant_values=np.nan)
        pair, cell_pair = np.unique(cells.owner, return_inverse=True)
        means = np.bincount(cell_pair, cells.value * cells.count) / np.bincount(cell_pair, cells.count)
        service = timeline.ends["service"][pair]
        pairs = np.bincount(service, minlength=services)
        self._seen = np.bincount(service, means, services) / pairs.clip(min=1)

    def needs_predictor(self, user: Nodes, service: Nodes) -> Bool[np.ndarray, " query"]:
        """Marks the pairs that have no outcome of their own."""
        return np.asarray(np.isnan(gather(self.of_pairs, self._timeline.find(user, service))))

    def point(self, user: Nodes, service: Nodes, predicted: Column) -> Column:
        """The value to expect of each pair."""
        own = gather(self.of_pairs, self._timeline.find(user, service))
        return np.where(np.isnan(own), self._moved(user, service, predicted), self._whole * own)

    def distribution(
        self, user: Nodes, service: Nodes, predicted: tuple[Column, Column, Column, Column], level: float
    ) -> tuple[Column, Column, Column, Column]:
        """As for `point`. The interval of a measured pair is Wilson's, for its rate and not for one call."""
        pair = self._timeline.find(user, service)
        point = self.point(user, service, predicted[0])
        own = gather(self.of_pairs, pair)
        cells = gather(np.count_nonzero(~np.isnan(self.record.window), axis=1).clip(min=1), pair)
        square = NormalDist().inv_cdf((1 + level) / 2) ** 2 / cells
        reach = np.sqrt(square * own * (1 - own) + square**2 / 4)
        low, high = (self._whole * (own + square / 2 + sign * reach) / (1 + square) for sign in (-1, 1))
        low = np.where(np.isnan(own), self._moved(user, service, predicted[2]), low)
        high = np.where(np.isnan(own), self._moved(user, service, predicted[3]), high)
        return point, point, np.minimum(low, point), np.maximum(high, point)

    @cached_property
    def rates(self) -> SuccessRates:
        """How often calls succeed outside outages. Recent calls count most."""
        ends = self._timeline.ends
        cells = without_past_outages(self.cells, ends)
        cells_since = np.cumsum(np.bincount(cells.owner))[cells.owner] - 1 - np.arange(len(cells.owner))
        weight = 0.5 ** (cells_since / max(self._rule.half_life, _LEAST_HALF_LIFE))
        keys = pair_keys(ends["user"], ends["service"])[cells.owner]
        return SuccessRates.of(keys, cells.value, weight * cells.count)

    def _moved(self, user: Nodes, service: Nodes, predicted: Column) -> Column:
        """Scales the share of successes down if the service has got worse, and that of failures if better."""
        seen = self._seen[service]
        now = np.where(np.isnan(self.of_services[service]), seen, self.of_services[service])
        worse = np.divide(now, seen, out=np.ones_like(now), where=now < seen)
        better = np.divide(1 - now, 1 - seen, out=np.ones_like(now), where=now > seen)
        moved = worse * (self._whole - better * (self._whole - predicted))
        # The predictor took a user's own outage for that user's nature, so the service's rate stands in.
        is_misled = _of_users(self._had_outage, user) & ~np.isnan(self.of_services[service])
        return np.asarray(np.where(is_misled, self._whole * now, moved))


def _of_users(values: np.ndarray, user: Nodes) -> np.ndarray:
    """Looks up a value per user. A user who is newer than the timeline gets 0, or False."""
    return np.asarray(np.append(values, np.zeros(1, values.dtype))[np.minimum(user, len(values))])
