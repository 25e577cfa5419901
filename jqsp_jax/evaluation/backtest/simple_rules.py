"""What a model must beat: the last value, the pair's median and the service's median.

Like the model, each rule sees only earlier periods, and no hidden pair. Shares take the mean for the median.
"""

from collections.abc import Callable

import numpy as np
from jaxtyping import Bool, Float, Int

from jqsp_jax.evaluation.backtest.replay import Predictions
from jqsp_jax.evaluation.backtest.schedule import Schedule

RULES = ("last value", "pair's median", "service's median")
_ROUNDING = 1e-6  # of a running sum of weights

PerCall = Float[np.ndarray, " call"]
Groups = Int[np.ndarray, " call"]
Statistic = Callable[[int], Float[np.ndarray, " group"]]
"""Gives each group's figure over the calls before a row of the log; NaN for a group that has no value yet."""


def simple_predictions(
    schedule: Schedule,
) -> tuple[dict[str, Predictions], Bool[np.ndarray, "replayed attribute"]]:
    """Predicts the replayed calls by each rule.

    Returns:
        The predictions by the name of the rule, and whether each call's pair had an earlier value. Where it
        had none, every rule gives the service's median, or failing that the median of all calls.
    """
    by_attribute = [_predict_attribute(schedule, column) for column in range(len(schedule.data.attributes))]
    last, of_pair, of_service = np.stack(by_attribute, axis=-1)
    is_measured = ~np.isnan(last)
    points = np.where(is_measured, np.stack([last, of_pair, of_service]), of_service)
    return dict(zip(RULES, map(Predictions.without_interval, points), strict=True)), is_measured


def _predict_attribute(schedule: Schedule, column: int) -> Float[np.ndarray, "rule replayed"]:
    values, weights = schedule.observed(column)
    values = np.where(schedule.is_hidden | (weights == 0), np.nan, values)
    typical = _running_mean if schedule.data.attributes[column].kind == "share" else _running_median

    def predict(running: Callable[[Groups, PerCall, PerCall], Statistic], group: Groups) -> np.ndarray:
        before = running(group, values, weights)
        return np.concatenate([before(rows.start)[group[rows]] for rows in schedule.periods])

    of_service = predict(typical, schedule.calls.service)
    if np.isnan(of_service).any():
        of_service = np.where(np.isnan(of_service), predict(typical, np.zeros(len(values), int)), of_service)
    return np.stack([predict(_running_last, schedule.pair), predict(typical, schedule.pair), of_service])


def _running_last(group: Groups, values: PerCall, weights: PerCall) -> Statistic:
    rows = np.flatnonzero(~np.isnan(values))
    size = group.max() + 1

    def before(end: int) -> np.ndarray:
        earlier = rows[: np.searchsorted(rows, end)]
        latest = np.full(size, -1)
        np.maximum.at(latest, group[earlier], earlier)
        return np.where(latest < 0, np.nan, values[latest])

    return before


def _running_mean(group: Groups, values: PerCall, weights: PerCall) -> Statistic:
    weights = np.where(np.isnan(values), 0, weights)
    weighted = np.nan_to_num(values) * weights
    size = group.max() + 1

    def before(end: int) -> np.ndarray:
        totals = np.bincount(group[:end], weights[:end], size)
        return np.asarray(np.bincount(group[:end], weighted[:end], size) / np.where(totals, totals, np.nan))

    return before


def _running_median(group: Groups, values: PerCall, weights: PerCall) -> Statistic:
    # The log is sorted once. Each period then only gives the later calls a weight of 0.
    order = np.flatnonzero(~np.isnan(values))
    order = order[np.lexsort((values[order], group[order]))]
    edges = np.searchsorted(group[order], np.arange(group.max() + 2))
    ascending = values[order]
    weights = weights[order]

    def before(end: int) -> np.ndarray:
        running = np.append(0, np.cumsum(weights * (order < end)))
        has_value = np.diff(running[edges]) > 2 * _ROUNDING
        middle = (running[edges[:-1]] + running[edges[1:]])[has_value] / 2
        below, above = (np.searchsorted(running, middle + nudge) - 1 for nudge in (-_ROUNDING, _ROUNDING))
        medians = np.full(len(has_value), np.nan)
        medians[has_value] = (ascending[below] + ascending[above]) / 2
        return medians

    return before
