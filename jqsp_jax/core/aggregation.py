"""From calls to pairs: the calls of a pair become one value per attribute."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from jqsp_jax.core.attributes import Attribute
from jqsp_jax.core.calls import SUMMARY_PERIOD, Calls
from jqsp_jax.core.pair_keys import Keys, group_by_pair
from jqsp_jax.core.schema import Aggregate

PerCall = Float[np.ndarray, " call"]
_FINEST_DECIMAL = 9
_ROUNDING = 1e-6  # of a running sum of weights


def aggregate_calls(
    calls: Calls, attributes: Sequence[Attribute], aggregate: Aggregate, of_log: Calls | None = None
) -> tuple[Keys, Float[np.ndarray, "pair attribute"]]:
    """Combines the calls of each pair. The result does not depend on their order.

    Args:
        calls: The calls to combine.
        attributes: Those of the calls, in any order, and perhaps the availability.
        aggregate: How times, rates and ratings are combined. Shares always take the mean.
        of_log: The whole log, if `calls` is a part of it. It shows the resolution of the clock.

    Returns:
        The sorted keys of the pairs that have a value, and those values.
    """
    keys, pair = group_by_pair(calls.keys)
    combined = np.empty((len(keys), len(attributes)))
    for at, attribute in enumerate(attributes):
        if attribute.from_outcomes:
            combined[:, at] = weighted_means(pair, len(keys), calls.success, calls.count)
            continue
        column = calls.attributes.index(attribute)
        values = calls.values[:, column]
        if attribute.kind == "time":
            values = without_zero_times(values, of_log or calls, column)
        if attribute.kind == "share":
            combined[:, at] = weighted_means(pair, len(keys), values, calls.count)
        elif aggregate == "mean":
            combined[:, at] = weighted_means(pair, len(keys), values, calls.value_weights)
        else:
            level = _quantile_level(attribute, aggregate)
            combined[:, at] = weighted_quantiles(pair, len(keys), values, calls.value_weights, level)
    has_value = ~np.isnan(combined).all(axis=1)
    return (keys, combined) if has_value.all() else (keys[has_value], combined[has_value])


def without_zero_times(times: PerCall, log: Calls, column: int) -> PerCall:
    """Models take logarithms, so a time that was too short for the log's clock counts as half a tick."""
    return np.where(times == 0, _resolution(log, column) / 2, times) if (times == 0).any() else times


def weighted_means(
    pair: Int[np.ndarray, " call"], pairs: int, values: PerCall, weights: PerCall
) -> Float[np.ndarray, " pair"]:
    """The weighted mean of each pair's values; NaN for a pair that has none."""
    if len(pair) == pairs and np.bincount(pair).max(initial=1) == 1:
        return _only_values(pair, values)
    if not np.isin(values[~np.isnan(values)], (0, 1)).all():
        # Or the last digit of a sum would depend on the order of the rows.
        ascending = np.argsort(values)
        pair = pair[ascending]
        values = values[ascending]
        weights = weights[ascending]
    totals = np.bincount(pair, np.where(np.isnan(values), 0, weights), pairs)
    sums = np.bincount(pair, np.nan_to_num(values * weights, copy=False), pairs)
    return np.asarray(np.divide(sums, totals, out=np.full(pairs, np.nan), where=totals > 0))


def weighted_quantiles(
    pair: Int[np.ndarray, " call"], pairs: int, values: PerCall, weights: PerCall, level: float
) -> Float[np.ndarray, " pair"]:
    """As `numpy.quantile` for each pair, with each value repeated as often as its weight says."""
    if len(pair) == pairs:
        return _only_values(pair, values)
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    order = order[np.argsort(pair[order], kind="stable")]
    sizes = np.bincount(pair[order], minlength=pairs)
    last = np.cumsum(sizes)[sizes > 0] - 1
    running = np.cumsum(weights[order])
    before = np.append(0, running[last])[:-1]
    place = level * (running[last] - before - 1).clip(min=0)

    def value_at(whole_place: np.ndarray) -> np.ndarray:
        rows = np.searchsorted(running, before + whole_place + _ROUNDING, side="right")
        return np.asarray(values[order[np.minimum(rows, last)]])

    below = np.floor(place + _ROUNDING)
    fraction = (place - below).clip(min=0)
    quantiles = np.full(pairs, np.nan)
    quantiles[sizes > 0] = value_at(below) + fraction * (value_at(below + 1) - value_at(below))
    return quantiles


def _only_values(pair: Int[np.ndarray, " call"], values: PerCall) -> Float[np.ndarray, " pair"]:
    """Where every pair has one call, there is nothing to combine."""
    by_pair = np.empty(len(pair))
    by_pair[pair] = values
    return by_pair


def _quantile_level(attribute: Attribute, aggregate: Aggregate) -> float:
    if aggregate == "median":
        return 0.5
    # p95 is what 95% of the calls do at least as well as, so for a throughput it lies at the low end.
    return 0.05 if attribute.lower_is_better is False else 0.95


def _resolution(calls: Calls, column: int) -> float:
    """The last decimal place that the log's times are written to."""
    values = calls.values[calls.period != SUMMARY_PERIOD, column]
    values = np.unique(values[values > 0])
    for decimals in range(_FINEST_DECIMAL):
        if np.allclose(values.round(decimals), values, rtol=1e-9, atol=0):
            return 10.0**-decimals
    return min(10.0**-_FINEST_DECIMAL, float(values.min()))
