"""The periods of a log: spans of time in which a pair is called about once, such as the rounds of a probe."""

import numpy as np
from jaxtyping import Float, Int

from jqsp_jax.core.calls import SUMMARY_PERIOD, Calls
from jqsp_jax.core.pair_keys import group_by_pair

_MOST_CALLS = 200_000  # the latest ones show the rhythm well enough
_PERIODS_WITHOUT_REPEATS = 20
_PHASES = 16
_PAUSE_PER_BURST = 10  # a pause between two bursts is this many times longer than a burst
_MOST_CALLS_IN_A_BURST = 20
_LEAST_BURSTS = 3  # of a pair
_LONGEST_SILENCE = 100  # periods, unless the log has more with calls


def period_length(calls: Calls) -> float:
    """The usual time between two calls of a pair, or two bursts. NaN if no two times differ."""
    rows = np.flatnonzero(~np.isnan(calls.time) & (calls.period != SUMMARY_PERIOD))
    if len(rows) > _MOST_CALLS:
        rows = rows[np.argpartition(calls.time[rows], -_MOST_CALLS)[-_MOST_CALLS:]]
    time = calls.time[rows]
    if not len(time) or time.min() == time.max():
        return np.nan
    _, pair = group_by_pair(calls.keys[rows])
    order = np.lexsort((time, pair))
    pair, time = pair[order], time[order]
    gaps = np.diff(time)[np.diff(pair) == 0]
    if not gaps.any():
        return float(max(np.ptp(time) / _PERIODS_WITHOUT_REPEATS, np.diff(np.unique(time)).min()))
    gap = _usual_gap(gaps)
    return _time_between_bursts(pair, time, gap) or gap


def _time_between_bursts(
    pair: Int[np.ndarray, " call"], time: Float[np.ndarray, " call"], gap: float
) -> float:
    """The length of a round in which each pair is called several times in a row; 0 if there is none.

    The calls are sorted by pair and then by time.
    """
    is_start = np.append(True, (np.diff(pair) != 0) | (np.diff(time) > _PAUSE_PER_BURST * gap))
    starts = np.flatnonzero(is_start)
    sizes = np.diff(starts, append=len(time))
    duration = np.median(time[starts + sizes - 1] - time[starts])
    are_bursts = duration > 0 and np.median(sizes) <= _MOST_CALLS_IN_A_BURST
    if not are_bursts or np.median(np.bincount(pair[starts])) < _LEAST_BURSTS:
        return 0.0
    between = _usual_gap(np.diff(time[starts])[np.diff(pair[starts]) == 0])
    return between if between > _PAUSE_PER_BURST * duration else 0.0


def _usual_gap(gaps: Float[np.ndarray, " gap"]) -> float:
    # Where pairs skip rounds, many gaps are multiples of one round. So the shorter gaps decide.
    gaps = gaps[gaps > 0]
    return float(np.median(gaps[gaps < 1.5 * np.quantile(gaps, 0.25)]))


def number_periods(calls: Calls) -> Int[np.ndarray, " call"]:
    """Numbers each call's period from 0. A period in which nobody called keeps its number, up to a limit.

    Calls without times have one period per log: the first one, and each update.
    """
    slot = np.zeros(len(calls), int)
    is_timed = ~np.isnan(calls.time)
    if not np.isnan(length := period_length(calls)):
        rounds = (calls.time[is_timed] - np.nanmax(calls.time)) / length
        # The borders go where the fewest calls are, so that they cut no round in two.
        phase = np.bincount(np.rint(rounds % 1 * _PHASES).astype(int) % _PHASES, minlength=_PHASES)
        nearness = np.cos(np.pi * (np.arange(_PHASES)[:, None] - np.arange(_PHASES)) / _PHASES) ** 8
        border = (nearness @ phase).argmin() / _PHASES
        whole_rounds = np.floor(rounds - border).astype(int)
        slot[is_timed] = _with_bounded_silences(whole_rounds)
    # Within each log, the calls without a time come first.
    slot += is_timed
    numbers = np.empty(len(calls), int)
    start = 0
    for log in np.unique(calls.period):
        rows = calls.period == log
        numbers[rows] = start + slot[rows] - slot[rows].min()
        start = numbers[rows].max() + 1
    return numbers


def _with_bounded_silences(rounds: Int[np.ndarray, " call"]) -> Int[np.ndarray, " call"]:
    """Counts the rounds from 0. Without a bound, one stray date would make all other calls old."""
    distinct, place = np.unique(rounds, return_inverse=True)
    steps = np.diff(distinct, prepend=distinct[0]).clip(max=max(_LONGEST_SILENCE, len(distinct)))
    return np.asarray(np.cumsum(steps)[place])
