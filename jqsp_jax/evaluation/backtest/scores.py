"""Scoring the predictions of the replayed calls, period by period and over all periods."""

from collections.abc import Iterator, Mapping
from typing import Literal

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from jqsp_jax.core.attributes import AVAILABILITY, Attribute
from jqsp_jax.evaluation.backtest.choices import Choices, Sums
from jqsp_jax.evaluation.backtest.replay import Predictions
from jqsp_jax.evaluation.backtest.schedule import Schedule
from jqsp_jax.evaluation.backtest.simple_rules import RULES

_KEY = ["attribute", "pairs", "method", "metric"]
# A predictor of the user's may give a time of 0, which has no logarithm.
_SMALLEST = np.finfo(np.float32).tiny

PerCall = Float[np.ndarray, " replayed"]


def score(
    schedule: Schedule,
    predictions: Mapping[str, Predictions],
    is_measured: Bool[np.ndarray, "replayed attribute"],
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Makes the tables `summary` and `by_period` of a `Backtest`, from each method's predictions."""
    parts = [
        part
        for column in range(len(schedule.data.attributes))
        for part in _attribute_sums(schedule, column, predictions, is_measured[:, column])
    ]
    sums = pd.concat(parts, ignore_index=True)
    summary = _means(sums.groupby(_KEY, sort=False, as_index=False).sum(min_count=1), _KEY)
    by_period = _means(sums, ["period", *_KEY])
    by_period.insert(1, "start", pd.Index(schedule.starts)[by_period["period"] - 1])
    return summary, by_period


def _attribute_sums(
    schedule: Schedule,
    column: int,
    predictions: Mapping[str, Predictions],
    is_measured: Bool[np.ndarray, " replayed"],
) -> Iterator[pd.DataFrame]:
    """Yields a table of totals for each group of pairs and each method, with a row per period."""
    attributes = schedule.data.attributes
    attribute = attributes[column]
    groups = {"measured": is_measured, "unmeasured": ~is_measured, "all": np.ones_like(is_measured)}
    truth, weight = (per_call[schedule.replayed] for per_call in schedule.observed(column))
    period = np.arange(len(schedule.periods)) + 1
    for pairs, is_included in groups.items():
        choices = Choices.among(schedule, column, is_included)
        counted = np.where(is_included & ~np.isnan(truth), weight, 0)
        for method, predicted in predictions.items():
            if pairs == "unmeasured" and method in RULES[:-1]:
                continue  # they would repeat the service's median
            availability = (
                predicted.point[:, attributes.index(AVAILABILITY)] if AVAILABILITY in attributes else None
            )
            key = dict(zip(_KEY, (attribute.name, pairs, method, _metric(attribute)), strict=True))
            errors = _error_sums(schedule, column, truth, counted, predicted)
            regrets = choices.sums(predicted.point[:, column], availability)
            yield pd.DataFrame({"period": period, **key, **errors, **regrets})


def _error_sums(
    schedule: Schedule, column: int, truth: PerCall, weight: PerCall, predicted: Predictions
) -> Sums:
    attribute = schedule.data.attributes[column]
    point, low, high = (part[:, column] for part in predicted)

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(schedule.period, np.where(weight > 0, values * weight, 0))

    # The interval of the availability is one for a share of many calls, and one call's outcome is 0 or 1.
    has_interval = not attribute.from_outcomes and not np.isnan(low).all()
    return {
        "calls": total(np.ones(len(truth))),
        "error": total(_errors(attribute, truth, point)),
        "covered": total((low <= truth) & (truth <= high)) * (1 if has_interval else np.nan),
    }


def _metric(attribute: Attribute) -> Literal["log_mae", "brier", "mae"]:
    return "log_mae" if attribute.is_positive else "brier" if attribute.from_outcomes else "mae"


def _errors(attribute: Attribute, truth: PerCall, predicted: PerCall) -> PerCall:
    match _metric(attribute):
        case "log_mae":
            return np.asarray(np.abs(np.log(predicted.clip(min=_SMALLEST)) - np.log(truth)))
        case "brier":
            # A row that succeeded in part counts as its successes and its failures.
            return np.asarray(truth * (1 - predicted) ** 2 + (1 - truth) * predicted**2)
        case "mae":
            return np.asarray(np.abs(predicted - truth))


def _means(sums: pd.DataFrame, key: list[str]) -> pd.DataFrame:
    """Turns totals into means, and drops the rows that cover no call."""
    sums = sums[sums["calls"] > 0].reset_index(drop=True)
    return sums[key].assign(
        calls=sums["calls"].round().astype(int),
        error=sums["error"] / sums["calls"],
        coverage=sums["covered"] / sums["calls"],
        choices=sums["choices"].astype(int),
        regret=sums["regret"] / sums["answered"],
        failed=sums["failed"] / sums["choices"],
    )
