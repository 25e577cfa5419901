"""Bounding the size of a log, by merging each pair's old calls into summaries."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float

from jqsp_jax.core.calls import SUMMARY_PERIOD, Calls
from jqsp_jax.core.pair_keys import group_by_pair

MAX_ROWS = 750_000
"""A log of up to this many rows stays as it is. With two attributes, they take 39 MB."""

ROWS_PER_PAIR = 128
"""So does one with up to this many rows a pair, because fewer could not show a pair's recent course."""

_MOST_BANDS = 101  # enough for the median and the 95th percentile to about half a percentile


def bounded(calls: Calls) -> Calls:
    """The log itself if it is small enough, and otherwise one of at most half the limit.

    Every pair then gets the same allowance of rows. One with more calls keeps its latest as they are, and
    the older ones become summaries that keep their number, their failures and the spread of their values.
    """
    if len(calls) <= MAX_ROWS:
        return calls
    keys, pair = group_by_pair(calls.keys)
    limit = max(MAX_ROWS, ROWS_PER_PAIR * len(keys))
    if len(calls) <= limit:
        return calls
    sizes = np.bincount(pair)
    allowance = _allowance(sizes, limit // 2)
    bands = min(_MOST_BANDS, allowance // 2) // 2 * 2 - 1  # odd, so that one is centred on the median
    latest = allowance - bands - 1

    is_kept = np.ones(len(calls), bool)
    summaries = []
    for rows in np.split(np.argsort(pair, kind="stable"), np.cumsum(sizes)[:-1]):
        if len(rows) > allowance:
            by_age = np.lexsort((np.nan_to_num(calls.time[rows], nan=-np.inf), calls.period[rows]))
            old = rows[by_age[:-latest]]
            is_kept[old] = False
            summaries.append(_summarise(calls.take(old), bands).to_tree())
    merged = {name: np.concatenate([summary[name] for summary in summaries]) for name in summaries[0]}
    return Calls.from_tree(merged, calls.users, calls.services, calls.attributes).extended(
        calls.take(is_kept)
    )


def _allowance(sizes: np.ndarray, rows: int) -> int:
    """The most rows that each pair may have, if all together may have `rows`."""
    ascending = np.sort(sizes)
    left = rows - (np.cumsum(ascending) - ascending)
    return int((left // np.arange(len(sizes), 0, -1)).max())


def _summarise(calls: Calls, bands: int) -> Calls:
    """One pair's calls as a row for each band of their values, and one for the calls that have none."""
    has_value = ~np.isnan(calls.values).all(axis=1)
    # As in a t-digest, the bands get narrower towards the extremes.
    edges = (1 - np.cos(np.linspace(0, np.pi, bands + 1))) / 2
    weights = calls.value_weights
    values = np.full((bands + 1, len(calls.attributes)), np.nan)
    for at, column in enumerate(calls.values.T):
        values[:bands, at] = _band_means(column, weights, edges)
    count = np.append(calls.count[has_value].sum() * np.diff(edges), calls.count[~has_value].sum())
    success = np.repeat([_mean_success(calls, has_value), _mean_success(calls, ~has_value)], [bands, 1])
    summary = replace(
        calls,
        user=np.full(bands + 1, calls.user[0]),
        service=np.full(bands + 1, calls.service[0]),
        period=np.full(bands + 1, SUMMARY_PERIOD, np.int32),
        time=np.full(bands + 1, np.fmax.reduce(calls.time)),
        count=count,
        success=success,
        values=values,
    )
    return summary.take(count > 0)


def _band_means(
    values: Float[np.ndarray, " call"], weights: Float[np.ndarray, " call"], edges: Float[np.ndarray, " edge"]
) -> Float[np.ndarray, " band"]:
    """The mean of the values between each two quantile levels in `edges`."""
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    if not len(order):
        return np.full(len(edges) - 1, np.nan)
    running_weight = np.append(0, np.cumsum(weights[order]))
    running_sum = np.append(0, np.cumsum(weights[order] * values[order]))
    places = edges * running_weight[-1]
    means = np.diff(np.interp(places, running_weight, running_sum)) / np.diff(places)
    return np.asarray(means.clip(values[order[0]], values[order[-1]]))


def _mean_success(calls: Calls, rows: np.ndarray) -> float:
    known = rows & ~np.isnan(calls.success)
    return (
        float(calls.success[known] @ calls.count[known] / calls.count[known].sum()) if known.any() else np.nan
    )
