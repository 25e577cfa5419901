"""Availability for a model that met its first failure in an update, and so never learned to predict it.

Until the next fit, each pair gets its service's mean, and an interval from 0 to 1.
"""

import numpy as np

from jqsp_jax.core.attributes import AVAILABILITY
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.models.baselines.means import ServiceMean
from jqsp_jax.models.interface import Forecast, Forecaster, Rows, Scorer


def scorer_with_availability(scorer: Scorer, data: Measurements) -> Scorer:
    """`scorer` with one more column, for the availability in `data`."""
    availability = _service_means(data)
    return lambda user, service: np.hstack([scorer(user, service), availability(user, service)])


def forecaster_with_availability(forecaster: Forecaster, data: Measurements) -> Forecaster:
    """`forecaster` with one more column, for the availability in `data`."""
    availability = _service_means(data)

    def forecast(user: Rows, service: Rows, level: float) -> Forecast:
        mean = availability(user, service)
        added = Forecast(point=mean, mean=mean, low=np.zeros_like(mean), high=np.ones_like(mean))
        return Forecast(*map(np.hstack, zip(forecaster(user, service, level), added, strict=True)))

    return forecast


def _service_means(data: Measurements) -> Scorer:
    return ServiceMean().scorer({}, data.select(AVAILABILITY.name))
