"""Adding calls to a log so that a call which is given again counts once."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Bool, UInt64

from jqsp_jax.core.calls import SUMMARY_PERIOD, Calls

logger = logging.getLogger(__name__)


def unseen_calls(log: Calls, batch: Calls) -> Calls:
    """The calls of `batch` that `log` lacks, numbered with their period in the log.

    Only a call with a time can be recognised. A batch without times is a later period, and is all new.
    """
    latest = int(log.period.max(initial=0))
    if np.isnan(batch.time).all():
        return replace(batch, period=batch.period + 1 + latest - batch.period.min(initial=0))
    given = len(batch)
    batch = batch.take(~_is_summed_up(log, batch))
    batch = batch.take(~_is_kept(log, batch))
    if len(batch) < given:
        logger.info(
            f"  {given - len(batch):,} rows are held already, with the same time and values, and count once"
        )
    return replace(
        batch, period=np.where(batch.period == SUMMARY_PERIOD, SUMMARY_PERIOD, latest).astype(np.int32)
    )


def _is_kept(log: Calls, batch: Calls) -> Bool[np.ndarray, " call"]:
    """Which calls of the batch stand in the log, with the same pair, time, outcome and values."""
    log = log.take(pd.Series(log.time).isin(batch.time).to_numpy() & (log.period != SUMMARY_PERIOD))
    if not len(log):
        return np.zeros(len(batch), bool)
    stored = pd.Series(_row_hashes(log)).value_counts()
    given = pd.Series(_row_hashes(batch))
    is_kept = given.groupby(given).cumcount() < given.map(stored)
    if any(pd.Index(_hashes(calls.keys, calls.time)).has_duplicates for calls in (log, batch)):
        # With a clock this coarse, two calls can look the same by chance. But a file that is given again
        # repeats a user's whole round of calls, or as much of it as was written then.
        rounds = pd.Series(_hashes(batch.user, batch.time))
        shared = is_kept.groupby(rounds).transform("sum")
        stored_size = rounds.map(pd.Series(_hashes(log.user, log.time)).value_counts())
        is_repeated = (shared == rounds.map(rounds.value_counts())) | (shared == stored_size)
        # If most rounds that both have are not repeated, the others agree by chance as well.
        is_kept &= is_repeated & (is_repeated[stored_size.notna()].mean() > 0.5)
    return is_kept.to_numpy()


def _is_summed_up(log: Calls, batch: Calls) -> Bool[np.ndarray, " call"]:
    """A summary keeps the time of its last call. A batch with that call repeats those before it too."""
    summaries = log.take(log.period == SUMMARY_PERIOD)
    if not len(summaries):
        return np.zeros(len(batch), bool)
    by_pair = pd.DataFrame({"end": summaries.time, "count": summaries.count}).groupby(summaries.keys)
    summary = by_pair.agg({"end": "max", "count": "sum"}).reindex(batch.keys).reset_index(drop=True)
    has_last_call = (summary["end"] == batch.time).groupby(batch.keys).transform("any")
    early = pd.Series(batch.time).where(has_last_call & (summary["end"] >= batch.time))
    # Any calls beyond the summary's count are older than it, and so are new to the log.
    age = early.groupby(batch.keys).rank(method="first", ascending=False)
    return (age <= summary["count"].round()).to_numpy()


def _row_hashes(calls: Calls) -> UInt64[np.ndarray, " call"]:
    # Single precision, because a conversion of units may change the last digit.
    measured = np.column_stack([calls.count, calls.success, calls.values]).astype(np.float32)
    return _hashes(calls.keys, calls.time, *np.nan_to_num(measured, nan=-1).T)


def _hashes(*columns: np.ndarray) -> UInt64[np.ndarray, " call"]:
    return pd.util.hash_pandas_object(pd.DataFrame(dict(enumerate(columns))), index=False).to_numpy()
