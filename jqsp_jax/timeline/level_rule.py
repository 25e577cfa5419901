"""Learning how fast to forget: the weights of the trends, and the errors to expect."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jqsp_jax.timeline.cells import Cells
from jqsp_jax.timeline.levels import Levels, PerPair, describe_levels
from jqsp_jax.timeline.node_shifts import Ends

# These are tuned choices.
_MOST_REPLAYS = 48
_LEAST_REPLAYS = 8
_ENOUGH_CELLS = 30_000
_PRIOR_CELLS = 20  # the weight of the belief that no trend matters
_ITERATIONS = 25
_SOFTENING = 0.1  # in spreads; it keeps the weights of the least absolute deviations finite
_GROWTHS = np.array([0.01, 0.03, 0.1, 0.3, 1.0])
_LEVELS = np.linspace(0, 1, 401)
# Errors in spreads that are assumed before any is seen: quantiles of Student's t with 2 degrees of freedom.
_CHANCES = (np.arange(60) + 0.5) / 60
_PRIOR_ERRORS = (2 * _CHANCES - 1) / np.sqrt(2 * _CHANCES * (1 - _CHANCES))


class LevelRule(NamedTuple):
    """How the next value of a pair follows from its `Levels`.

    Attributes:
        weights: The weight of each trend.
        growth: By what fraction the variance of the error grows with each period since the last call.
        errors: Evenly spaced quantiles of the errors, in units of `deviation`.
    """

    weights: Float[np.ndarray, " trend"]
    growth: float
    errors: Float[np.ndarray, " level"]

    def forecast(self, levels: Levels) -> PerPair:
        """The logarithm of each pair's next value."""
        return np.asarray(levels.recent + levels.trends @ self.weights)

    def deviation(self, levels: Levels) -> PerPair:
        """The size of each forecast's error."""
        return _deviation(levels.spread, levels.cells, levels.age, self.growth)

    def error_at(self, chance: float) -> float:
        """The error, in deviations, that this share of the errors lies below."""
        return float(np.interp(chance, np.linspace(0, 1, len(self.errors)), self.errors))


def replayed_periods(cells: Cells, most: int = _MOST_REPLAYS) -> list[int]:
    """The latest periods, as many as it takes to learn from, and at most the later half of the log."""
    periods, sizes = np.unique(cells.period, return_counts=True)
    enough = np.searchsorted(np.cumsum(sizes[::-1]), _ENOUGH_CELLS) + 1
    count = min(int(np.clip(enough, _LEAST_REPLAYS, most)), len(periods) // 2)
    return list(periods[len(periods) - count :])


def learn_level_rule(cells: Cells, ends: Ends) -> LevelRule:
    """Predicts each of the latest periods from those before it, and fits the rule to the results."""
    trend_count = describe_levels(cells.take(cells.period < 0), ends, 0).trends.shape[1]
    rows = [np.empty((0, trend_count + 4))]
    for period in replayed_periods(cells):
        levels = describe_levels(cells.take(cells.period < period), ends, period)
        coming = cells.take((cells.period == period) & (levels.cells[cells.owner] > 0))
        known = np.column_stack([levels.spread, levels.cells, levels.age, levels.trends])[coming.owner]
        rows.append(np.column_stack([coming.value - levels.recent[coming.owner], known]))
    table = np.concatenate(rows)
    change, spread, n_cells, age = table[:, :4].T
    trends = table[:, 4:]

    weights = _least_absolute_deviations(trends, change, spread)
    error = change - trends @ weights
    growth = min(_GROWTHS, key=lambda growth: _misfit(error, _deviation(spread, n_cells, age, growth)))
    errors = np.append(error / _deviation(spread, n_cells, age, growth), _PRIOR_ERRORS)
    return LevelRule(weights, float(growth), np.quantile(errors, _LEVELS))


def _least_absolute_deviations(trends: np.ndarray, change: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Median regression with a ridge penalty, by iteratively reweighted least squares."""
    weights = np.zeros(trends.shape[1])
    if not len(change):
        return weights
    ridge = _PRIOR_CELLS * spread.mean() * np.eye(len(weights))
    for _ in range(_ITERATIONS):
        weighted = trends.T / np.hypot(change - trends @ weights, _SOFTENING * spread)
        weights = np.linalg.solve(weighted @ trends + ridge, weighted @ change)
    return weights


def _deviation(spread: np.ndarray, n_cells: np.ndarray, age: np.ndarray, growth: float) -> np.ndarray:
    # Beyond some age a pair's own calls no longer count, so the growth may slow down.
    return np.asarray(spread * np.sqrt(1 + 1 / n_cells.clip(min=1) + growth * (age - 1) ** 0.75))


def _misfit(error: np.ndarray, deviation: np.ndarray) -> float:
    """The negative log-likelihood of the errors under a Cauchy distribution, which spikes cannot rule."""
    size = np.median(np.append(np.abs(error / deviation), 1)) + _SOFTENING
    return float(np.sum(np.log(size * deviation) + np.log1p(np.square(error / (size * deviation)))))
