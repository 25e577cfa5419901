"""The error measures of the WS-DREAM benchmark, the quality of intervals, and NDCG."""

import math

import numpy as np
from jaxtyping import Float, Int

PerPair = Float[np.ndarray, " pair"]
METRICS = ("mae", "rmse", "nmae", "mre", "npre")


def errors(truth: PerPair, predicted: PerPair, weight: PerPair | None = None) -> dict[str, float]:
    """Computes the error measures, pooled over all pairs.

    Args:
        truth: The measured values.
        predicted: The predictions.
        weight: How much each pair counts. By default, all count equally.

    Returns:
        `mae`, `rmse`, `nmae` (the MAE divided by the mean true value), `mre` (the median relative error) and
        `npre` (the 90th percentile of the relative error). A true value of 0 has no relative error, so the
        last two leave it out. A measure with no pairs is NaN.

    Examples:
        >>> import numpy as np
        >>> errors(np.array([1.0, 4.0]), np.array([2.0, 2.0]))["mae"]
        1.5
    """
    if weight is None:
        weight = np.ones(len(truth))
    error = np.abs(predicted - truth)
    mae = weighted_mean(error, weight)
    mean_truth = weighted_mean(truth, weight)
    positive = truth > 0
    mre, npre = weighted_quantiles(error[positive] / truth[positive], [0.5, 0.9], weight[positive])
    return {
        "mae": mae,
        "rmse": math.sqrt(weighted_mean(np.square(error), weight)),
        "nmae": mae / mean_truth if mean_truth else math.nan,
        "mre": mre,
        "npre": npre,
    }


def interval_quality(truth: PerPair, low: PerPair, high: PerPair, weight: PerPair) -> dict[str, float]:
    """Computes the fraction of true values inside their interval (`coverage`), and the mean `width`."""
    is_covered = (low <= truth) & (truth <= high)
    return {"coverage": weighted_mean(is_covered, weight), "width": weighted_mean(high - low, weight)}


def weighted_mean(values: np.ndarray, weight: PerPair) -> float:
    """Computes the weighted mean, which is NaN if nothing has weight."""
    return float(np.average(values, weights=weight)) if weight.any() else math.nan


def weighted_quantiles(values: PerPair, levels: list[float], weight: PerPair) -> list[float]:
    """Computes weighted quantiles, which equal those of `numpy.quantile` when all weights are equal.

    Each value sits at the centre of its weight, the smallest at level 0 and the largest at level 1. Levels
    in between are interpolated, which `numpy.quantile` does not do when it is given weights.
    """
    values = values[weight > 0]
    weight = weight[weight > 0]
    if not len(values):
        return [math.nan] * len(levels)
    order = np.argsort(values)
    centres = np.cumsum(weight[order]) - weight[order] / 2
    positions = centres[0] + np.asarray(levels) * (centres[-1] - centres[0])
    return [float(value) for value in np.interp(positions, centres, values[order])]


def ndcg(
    user: Int[np.ndarray, " pair"], truth: PerPair, predicted: PerPair, *, lower_is_better: bool, k: int = 10
) -> float:
    """Measures how well the predictions rank each user's services, by NDCG@k.

    NDCG is the normalised discounted cumulative gain. A service's gain is its true value, or the reciprocal
    where lower is better, so the score does not depend on units. Services with equal predictions share
    their mean gain, as they would in a random order.

    Args:
        user: The user of each pair.
        truth: The measured values.
        predicted: The predictions.
        lower_is_better: Whether the best service has the lowest value.
        k: How many services at the top of each ranking count.

    Returns:
        The mean over the users who have more than one service; NaN if there are none.
    """
    gain = 1 / truth if lower_is_better else truth
    score = -predicted if lower_is_better else predicted
    reached = _discounted_gain(user, gain, score, k)
    ideal = _discounted_gain(user, gain, gain, k)
    counted = (np.bincount(user) > 1) & (ideal > 0)
    return float(np.mean(reached[counted] / ideal[counted])) if counted.any() else math.nan


def _discounted_gain(
    user: Int[np.ndarray, " pair"], gain: PerPair, score: PerPair, k: int
) -> Float[np.ndarray, " user"]:
    """Computes each user's DCG@k when the services are ranked by `score`, highest first."""
    order = np.lexsort((-score, user))
    user = user[order]
    gain = gain[order]
    score = score[order]
    rank = np.arange(len(user)) - np.searchsorted(user, user)
    tie_group = np.cumsum((rank == 0) | (score != np.roll(score, 1))) - 1
    shared_gain = (np.bincount(tie_group, gain) / np.bincount(tie_group))[tie_group]
    return np.bincount(user, shared_gain * (rank < k) / np.log2(rank + 2))
