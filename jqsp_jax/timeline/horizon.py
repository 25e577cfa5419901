"""How far the coming calls of a pair lie from what is expected of them, as a replay of the log shows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jqsp_jax.core.aggregation import aggregate_calls
from jqsp_jax.core.pair_keys import split_keys
from jqsp_jax.timeline.outlook import LevelOutlook
from jqsp_jax.timeline.timeline import Timeline

HORIZON = 20
"""A requirement is about this many coming periods."""

_MOST_REPLAYS = 4
_ENOUGH_PAIRS = 2000
# Errors in doubts that are assumed before any is seen: quantiles of the logistic distribution.
_CHANCES = (np.arange(30) + 0.5) / 30
_PRIOR_ERRORS = 0.55 * np.log(_CHANCES / (1 - _CHANCES))


class HorizonErrors(NamedTuple):
    """Errors of the logarithm, in units of `LevelOutlook.doubt`.

    Attributes:
        usual: Those of the value that sums up the coming calls, such as their median.
        tail: Those of the value that 95% of them do at least as well as.
    """

    usual: Float[np.ndarray, " error"]
    tail: Float[np.ndarray, " tail_error"]


def replay_horizons(outlook: LevelOutlook) -> HorizonErrors:
    """Predicts the log's last stretches, each from the calls before it. At most half of it is replayed."""
    timeline = outlook.timeline
    periods = np.unique(timeline.period)
    usual, tail = [_PRIOR_ERRORS], [_PRIOR_ERRORS]
    for number in range(1, min(_MOST_REPLAYS, len(periods) // 2 // HORIZON) + 1):
        start = len(periods) - number * HORIZON
        errors = _errors(outlook, periods[start], periods[start + HORIZON - 1])
        usual.append(errors.usual)
        tail.append(errors.tail)
        if sum(map(len, usual)) >= _ENOUGH_PAIRS:
            break
    return HorizonErrors(np.concatenate(usual), np.concatenate(tail))


def _errors(outlook: LevelOutlook, first: int, last: int) -> HorizonErrors:
    """The errors for the periods from `first` to `last`."""
    timeline, attribute = outlook.timeline, outlook.attribute
    past = Timeline(replace(timeline.data, log=timeline.calls.take(timeline.period < first)))
    earlier = LevelOutlook(past, attribute, outlook.rule)
    coming = timeline.calls.take((first <= timeline.period) & (timeline.period <= last))
    errors = []
    for is_tail, aggregate in (False, timeline.data.schema.aggregate), (True, "p95"):
        keys, values = aggregate_calls(coming, [attribute], aggregate)
        user, service = split_keys(keys)
        expected = earlier.point(user, service, np.full(len(keys), np.nan))
        if is_tail:
            expected = earlier.tail(user, service, expected)
        error = np.log(values[:, 0] / expected) / earlier.doubt(user, service, of_tail=is_tail)
        errors.append(error[np.isfinite(error)])
    return HorizonErrors(*errors)
