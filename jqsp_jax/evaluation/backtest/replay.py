"""The model's predictions of the replayed calls, each made before its period was taken in."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jqsp_jax.core.pair_keys import group_by_pair, split_keys
from jqsp_jax.errors import InputError
from jqsp_jax.evaluation.backtest.schedule import Schedule
from jqsp_jax.models.batches import in_batches
from jqsp_jax.models.interface import HasDistribution, Rows
from jqsp_jax.models.model import Model


class Predictions(NamedTuple):
    """What one method expected of each replayed call. The interval is NaN if the method gives none."""

    point: Float[np.ndarray, "replayed attribute"]
    low: Float[np.ndarray, "replayed attribute"]
    high: Float[np.ndarray, "replayed attribute"]

    @classmethod
    def without_interval(cls, point: Float[np.ndarray, "replayed attribute"]) -> "Predictions":
        """Wraps plain predictions."""
        blank = np.broadcast_to(np.nan, point.shape)
        return cls(point, blank, blank)


def replay(model: Model, schedule: Schedule, level: float, progress: Callable[[float], None]) -> Predictions:
    """Predicts each period's calls, and then updates the model with them."""
    periods = schedule.periods
    keys = schedule.calls.keys
    predicted = []
    for done, rows in enumerate(periods, 1):
        pairs, pair = group_by_pair(keys[rows])
        parts = [_predict(model, *split_keys(pairs[batch]), level) for batch in in_batches(len(pairs))]
        predicted.append(np.concatenate(parts, axis=1)[:, pair])
        if done < len(periods) and not schedule.is_hidden[rows].all():
            model = model.update(schedule.visible(rows))
        progress(done / len(periods))
    return Predictions(*np.concatenate(predicted, axis=1))


def _predict(model: Model, user: Rows, service: Rows, level: float) -> Float[np.ndarray, "3 pair attribute"]:
    if model.has(HasDistribution):
        forecast = model.forecast(user, service, level)
        predictions = Predictions(forecast.point, forecast.low, forecast.high)
    else:
        predictions = Predictions.without_interval(model.score(user, service))
    if not np.isfinite(predictions.point).all():
        raise InputError(
            f"{model.name} must give one finite number per pair and attribute, also for a user or a service "
            "with no measurement; `with_cold_fallback` handles those"
        )
    return np.stack(predictions).astype(float)
