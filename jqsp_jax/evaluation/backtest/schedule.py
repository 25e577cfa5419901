"""Which calls a backtest trains on, which it replays, and which it hides."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from pandas.api.extensions import ExtensionArray

from jqsp_jax.core.calls import SUMMARY_PERIOD, Calls
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.pair_keys import group_by_pair
from jqsp_jax.core.periods import number_periods
from jqsp_jax.core.times import as_moments
from jqsp_jax.errors import InputError, argument, check_count

_PERIODS_PER_REPLAYED = 5  # by default, a fifth of the periods are replayed
_MOST_REPLAYED = 20  # by default, since each costs an update


@dataclass(frozen=True, eq=False)
class Schedule:
    """A log, cut into the past and the periods to replay.

    Attributes:
        data: The whole log.
        calls: Its calls, in the order in which they were made.
        pair: Numbers each call's pair from 0.
        is_hidden: Whether the call's pair is kept from every method.
        borders: The row of `calls` at which each replayed period begins, and then the number of rows.
    """

    data: Measurements
    calls: Calls
    pair: Int[np.ndarray, " call"]
    is_hidden: Bool[np.ndarray, " call"]
    borders: Int[np.ndarray, " border"]

    @property
    def past(self) -> slice:
        """The rows of the calls before the first replayed period."""
        return slice(0, self.borders[0])

    @property
    def replayed(self) -> slice:
        """The rows of all later calls."""
        return slice(self.borders[0], self.borders[-1])

    @property
    def periods(self) -> list[slice]:
        """The rows of each replayed period."""
        return list(map(slice, self.borders[:-1], self.borders[1:]))

    @property
    def starts(self) -> ExtensionArray:
        """The time of each replayed period's first call, as results show it."""
        times = self.calls.time[self.borders[:-1]]
        clock = self.data.schema.time
        return pd.array(times) if clock is None else as_moments(times, clock)

    @cached_property
    def period(self) -> Int[np.ndarray, " replayed"]:
        """Numbers each replayed call's period from 0."""
        return np.repeat(np.arange(len(self.borders) - 1), np.diff(self.borders))

    def visible(self, rows: slice) -> Measurements:
        """Gives these calls without the hidden ones. Of all other calls, only the nodes' context is kept."""
        calls = self.calls.take(rows.start + np.flatnonzero(~self.is_hidden[rows]))
        data = Measurements.of(calls, self.data.attributes, self.data.schema)
        return replace(data, readers=self.data.readers)

    def observed(self, column: int) -> tuple[Float[np.ndarray, " call"], Float[np.ndarray, " call"]]:
        """Gives each call's value of an attribute, or NaN, and how many calls that value stands for."""
        attribute = self.data.attributes[column]
        calls = self.calls
        if attribute.from_outcomes:
            return calls.success, calls.count
        values = calls.values[:, calls.attributes.index(attribute)]
        # This drops a time of 0, which has no logarithm.
        values = np.where(attribute.unmeasured(values), np.nan, values)
        return values, calls.count if attribute.kind == "share" else calls.value_weights


def make_schedule(data: Measurements, periods: int | None, hide: float, seed: int) -> Schedule:
    """Cuts a log before its last periods. A period in which nobody called does not count.

    Raises:
        InputError: If the log has no times or too few periods, or if `hide` leaves nothing to train on.
    """
    calls = data.calls
    if np.isnan(calls.time).all():
        raise InputError(
            f"a backtest needs the time of each call, and this log has none; name their column with "
            f"{argument('time_column')}, or use `benchmark`, which holds out pairs"
        )
    # A summary spans many periods, so it can only be trained on.
    period = np.where(calls.period == SUMMARY_PERIOD, SUMMARY_PERIOD, number_periods(calls))
    order = np.lexsort((np.nan_to_num(calls.time, nan=-np.inf), period))
    calls = calls.take(order)
    starts = np.unique(period[order], return_index=True)[1]
    borders = np.append(starts[-_replayed_count(periods, len(starts)) :], len(calls))

    keys, pair = group_by_pair(calls.keys)
    is_hidden = _hidden_pairs(len(keys), hide, seed)[pair]
    if is_hidden[: borders[0]].all():
        raise InputError(f"{argument('hide', hide)} leaves no call to train on; hide fewer pairs")
    return Schedule(data, calls, pair.astype(int), is_hidden, borders)


def _replayed_count(asked: int | None, total: int) -> int:
    if total == 1:
        raise InputError(
            "all calls of this log lie in one period, and a backtest needs one to train on and one to "
            "replay; use a longer log, or `benchmark`, which holds out pairs"
        )
    if asked is None:
        return min(max(total // _PERIODS_PER_REPLAYED, 1), _MOST_REPLAYED)
    check_count("periods", asked)
    if asked >= total:
        raise InputError(
            f"the log has {total:,} periods, so {argument('periods', asked)} leaves none to train on; "
            f"replay at most {total - 1:,}"
        )
    return asked


def _hidden_pairs(count: int, hide: float, seed: int) -> Bool[np.ndarray, " pair"]:
    if not 0 <= hide < 1:
        raise InputError(
            f"hide must be at least 0 and below 1, such as 0.2 for a fifth of the pairs; got {hide}"
        )
    hidden = max(round(hide * count), 1) if hide else 0
    return np.random.default_rng(seed).permutation(count) < hidden
