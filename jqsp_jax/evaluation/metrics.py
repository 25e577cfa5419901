"""The error measures of the WS-DREAM benchmark, interval quality and NDCG. All pool over pairs."""

import math

import numpy as np
from jaxtyping import Float, Int

Column = Float[np.ndarray, " pair"]
METRICS = ("mae", "rmse", "nmae", "mre", "npre")


def errors(truth: Column, predicted: Column, weight: Column | None = None) -> dict[str, float]:
    """MAE, RMSE, NMAE (MAE over the mean truth), and the median (MRE) and 90th percentile (NPRE) of
    the relative error. A truth of 0 has no relative error, so the last two leave it out.
    """
    weight = np.ones(len(truth)) if weight is None else weight
    error, positive = np.abs(predicted - truth), truth > 0
    mae, scale = mean(error, weight), mean(truth, weight)
    mre, npre = quantiles(error[positive] / truth[positive], [0.5, 0.9], weight[positive])
    rmse = math.sqrt(mean(np.square(error), weight))
    return {"mae": mae, "rmse": rmse, "nmae": mae / scale if scale else math.nan, "mre": mre, "npre": npre}


def interval_quality(truth: Column, low: Column, high: Column, weight: Column) -> dict[str, float]:
    """The share of true values inside their interval, and the intervals' mean width."""
    return {"coverage": mean((low <= truth) & (truth <= high), weight), "width": mean(high - low, weight)}


def mean(values: np.ndarray, weight: Column) -> float:
    """The weighted mean; NaN if nothing has weight."""
    return float(np.average(values, weights=weight)) if weight.any() else math.nan


def quantiles(values: Column, levels: list[float], weight: Column) -> list[float]:
    """Weighted quantiles, which equal `numpy.quantile` when all weights are equal.

    Each value sits at the centre of its weight, the extremes at 0 and 1, and the rest is interpolated.
    """
    values, weight = values[weight > 0], weight[weight > 0]
    if not len(values):
        return [math.nan] * len(levels)
    order = np.argsort(values)
    centres = np.cumsum(weight[order]) - weight[order] / 2
    places = centres[0] + np.asarray(levels) * (centres[-1] - centres[0])
    return [float(value) for value in np.interp(places, centres, values[order])]


def ndcg(
    user: Int[np.ndarray, " pair"], truth: Column, predicted: Column, *, lower_is_better: bool, k: int = 10
) -> float:
    """How well the predictions order each user's services: NDCG@k, as a mean over users with a choice.

    A service's gain is its true value, or the reciprocal where lower is better, so the score does not
    depend on units. Services with equal predictions share their mean gain, as under a random order.
    """
    gain, merit = (1 / truth, -predicted) if lower_is_better else (truth, predicted)
    reached, ideal = _discounted_gain(user, gain, merit, k), _discounted_gain(user, gain, gain, k)
    counted = (np.bincount(user) > 1) & (ideal > 0)
    return float(np.mean(reached[counted] / ideal[counted])) if counted.any() else math.nan


def _discounted_gain(
    user: Int[np.ndarray, " pair"], gain: Column, merit: Column, k: int
) -> Float[np.ndarray, " user"]:
    order = np.lexsort((-merit, user))
    user, gain, merit = user[order], gain[order], merit[order]
    rank = np.arange(len(user)) - np.searchsorted(user, user)
    tie = np.cumsum((rank == 0) | (merit != np.roll(merit, 1))) - 1
    shared_gain = (np.bincount(tie, gain) / np.bincount(tie))[tie]
    return np.bincount(user, shared_gain * (rank < k) / np.log2(rank + 2))
