"""The periods of a log: spans of time in which a pair is called about once, such as the rounds of a probe."""

import numpy as np
from jaxtyping import Int

from jqsp_jax.core.calls import SUMMARY_PERIOD, Calls
from jqsp_jax.core.pair_keys import group_by_pair

_MOST_CALLS = 200_000  # the latest ones show the rhythm well enough
_PERIODS_WITHOUT_REPEATS = 20
_PHASES = 16


def period_length(calls: Calls) -> float:
    """The usual time between two calls of a pair. It is NaN if the log has no two different times."""
    rows = np.flatnonzero(~np.isnan(calls.time) & (calls.period != SUMMARY_PERIOD))
    if len(rows) > _MOST_CALLS:
        rows = rows[np.argpartition(calls.time[rows], -_MOST_CALLS)[-_MOST_CALLS:]]
    time = calls.time[rows]
    if not len(time) or time.min() == time.max():
        return np.nan
    _, pair = group_by_pair(calls.keys[rows])
    order = np.lexsort((time, pair))
    gaps = np.diff(time[order])[np.diff(pair[order]) == 0]
    shortest = np.diff(np.unique(time)).min()
    if not gaps.any():
        return float(max(np.ptp(time) / _PERIODS_WITHOUT_REPEATS, shortest))
    # Where pairs skip rounds, many gaps are multiples of one round. So the shorter gaps decide.
    gaps = gaps[gaps > 0]
    return float(np.median(gaps[gaps < 1.5 * np.quantile(gaps, 0.25)]))


def number_periods(calls: Calls) -> Int[np.ndarray, " call"]:
    """Numbers each call's period from 0. A period in which nobody called keeps its number.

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
        slot[is_timed] = whole_rounds - whole_rounds.min()
    # Within each log, the calls without a time come first.
    slot += is_timed
    numbers = np.empty(len(calls), int)
    start = 0
    for log in np.unique(calls.period):
        rows = calls.period == log
        numbers[rows] = start + slot[rows] - slot[rows].min()
        start = numbers[rows].max() + 1
    return numbers
