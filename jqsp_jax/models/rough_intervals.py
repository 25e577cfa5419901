"""Intervals for a predictor that has none of its own. They are as wide for one pair as for another."""

import numpy as np
from jaxtyping import Float

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.models.interface import Forecast, Forecaster, Rows, Scorer

_PRIOR_ERRORS = np.array([-1.0, 0.0, 1.0])  # of a logarithm, or else in means; they count in a tiny log


def rough_forecaster(scorer: Scorer, data: Measurements) -> Forecaster:
    """Takes the predictor to err as much as the mean of a service's other measurements does."""
    is_positive = np.array([attribute.is_positive for attribute in data.attributes])
    errors = [_errors(data, at) for at in range(len(data.attributes))]

    def forecast(user: Rows, service: Rows, level: float) -> Forecast:
        point = scorer(user, service)
        offsets = np.transpose([np.quantile(one, [(1 - level) / 2, (1 + level) / 2]) for one in errors])
        low, high = (
            np.where(is_positive, point * np.exp(offset * is_positive), (point + offset).clip(min=0))
            for offset in offsets
        )
        return Forecast(point, point, low, high)

    return forecast


def _errors(data: Measurements, position: int) -> Float[np.ndarray, " error"]:
    """Each measurement minus the mean of its service's others, centred on 0."""
    has_value = ~np.isnan(data.values[:, position])
    values, service = data.values[has_value, position], data.service[has_value]
    prior = _PRIOR_ERRORS * values.mean()
    if data.attributes[position].is_positive:
        values, prior = np.log(values), _PRIOR_ERRORS
    others = np.bincount(service)[service] - 1
    sums = np.bincount(service, values)[service] - values
    errors = values - np.where(others > 0, sums / others.clip(min=1), values.mean())
    return np.append(errors - np.median(errors), prior)
