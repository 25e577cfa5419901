"""How predictions are scored. `evaluate` and the benchmark both score through `score_predictions`.

As in the WS-DREAM protocol, a test value is *warm* if both its user and its service have a training value
of the same attribute. Otherwise it is *cold*. So one pair can be warm for one attribute and cold for another.
In a mesh, a node's training values count for it whether it made the calls or answered them.
"""

import numpy as np
from jaxtyping import Bool

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.mesh import user_rows_of_services
from jqsp_jax.evaluation.held_out import HeldOutPairs
from jqsp_jax.evaluation.metrics import errors, interval_quality, ndcg
from jqsp_jax.models.interface import Forecast, Values

# Raise this with every change that can alter a stored figure: here, in `metrics`, or in the benchmark's
# `splits` or `fitting`. It makes the stored runs of every model stale.
PROTOCOL_REVISION = 1
# Raise this with every change to how a model weighs the course of the calls. Only the runs on a split by time
# depend on that, so only they become stale.
TIMELINE_REVISION = 1
# Raise this with every change to how a mesh is split or scored. Only the runs on meshes become stale.
MESH_REVISION = 2

Scores = dict[str, dict[str, float]]
"""Figures by attribute, and then by the name of the measure."""


def warm_values(train: Measurements, test: HeldOutPairs) -> Bool[np.ndarray, "pair attribute"]:
    """Marks the test values that are measured and warm. All ids of `test` must be known."""
    warm: np.ndarray = ~np.isnan(test.values)
    as_user = user_rows_of_services(train)
    on_both_sides = as_user >= 0
    for column, values in enumerate(train.values.T):
        measured = ~np.isnan(values)
        warm_user = np.bincount(train.user[measured], minlength=len(train.users)) > 0
        warm_service = np.bincount(train.service[measured], minlength=len(train.services)) > 0
        warm_service[on_both_sides] |= warm_user[as_user[on_both_sides]]
        warm_user[as_user[on_both_sides]] = warm_service[on_both_sides]
        warm[:, column] &= warm_user[test.user] & warm_service[test.service]
    return warm


def score_predictions(
    train: Measurements,
    test: HeldOutPairs,
    predicted: Values,
    forecast: Forecast | None = None,
    *,
    include_cold: bool,
    with_ndcg: bool,
) -> Scores:
    """Compares predictions with the true values, for each attribute of the training data.

    Args:
        train: What the model learned from. It decides which test values are cold.
        test: The test pairs, whose ids must all be known.
        predicted: The prediction for each test pair and attribute.
        forecast: The intervals for the same pairs, if the model gives any.
        include_cold: Whether the headline figures cover the cold values as well as the warm ones.
        with_ndcg: Whether to score the rankings too, for attributes that have a better direction.

    Returns:
        The headline figures: `pairs` (how many values they cover), those of `metrics.errors`, perhaps
        `ndcg`, and with a forecast `coverage` and `width`. Then `cold_pairs`, `cold_mae` and `cold_rmse`,
        and with `include_cold` also `warm_mae` and `warm_rmse`. A figure over no values is NaN.
    """
    is_warm = warm_values(train, test)
    scores = {}
    for column, attribute in enumerate(train.attributes):
        truth = test.values[:, column]
        prediction = predicted[:, column]
        warm = is_warm[:, column]
        cold = ~warm & ~np.isnan(truth)
        counted = warm | cold if include_cold else warm

        figures: dict[str, float] = {"pairs": int(counted.sum())}
        figures |= errors(truth[counted], prediction[counted], test.weight[counted])
        if with_ndcg and attribute.lower_is_better is not None and counted.any():
            figures["ndcg"] = ndcg(
                test.user[counted],
                truth[counted],
                prediction[counted],
                lower_is_better=attribute.lower_is_better,
            )
        if forecast is not None:
            low = forecast.low[counted, column]
            high = forecast.high[counted, column]
            figures |= interval_quality(truth[counted], low, high, test.weight[counted])

        figures["cold_pairs"] = int(cold.sum())
        groups = {"warm": warm, "cold": cold} if include_cold else {"cold": cold}
        for group, rows in groups.items():
            group_errors = errors(truth[rows], prediction[rows], test.weight[rows])
            figures[f"{group}_mae"] = group_errors["mae"]
            figures[f"{group}_rmse"] = group_errors["rmse"]
        scores[attribute.name] = figures
    return scores
