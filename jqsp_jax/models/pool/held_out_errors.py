"""How large a pool's errors are on held-out pairs, beside those of each service's median."""

import numpy as np
import pandas as pd
from jaxtyping import Int

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.models.interface import HeldOutError, Values

_FOLDS = 20


def held_out_errors(
    data: Measurements, rows: Int[np.ndarray, " pair"], predicted: Values
) -> list[HeldOutError]:
    """Scores the held-out predictions of some pairs, for each attribute that has enough values."""
    medians = _service_medians(data, rows)
    errors = []
    for at, attribute in enumerate(data.attributes):
        values = data.values[rows, at]
        if np.isnan(values - medians[:, at]).all():
            continue
        if attribute.is_positive:
            ratios = (np.log(guess[:, at] / values) for guess in (predicted, medians))
            own, baseline = (float(np.expm1(np.nanmedian(np.abs(ratio)))) for ratio in ratios)
        else:
            own, baseline = (
                float(np.nanmean(np.abs(guess[:, at] - values))) for guess in (predicted, medians)
            )
        errors.append(HeldOutError(attribute.name, own, baseline, is_relative=attribute.is_positive))
    return errors


def _service_medians(data: Measurements, rows: Int[np.ndarray, " pair"]) -> Values:
    """For each of these pairs, the median of its service without it; or else that of all other pairs."""
    folds = _FOLDS if len(rows) == len(data) else 1
    medians = np.empty((len(rows), len(data.attributes)))
    for fold in range(min(folds, len(rows))):
        hidden = rows[fold::folds]
        others = pd.DataFrame(np.delete(data.values, hidden, axis=0))
        by_service = others.groupby(np.delete(data.service, hidden)).median()
        medians[fold::folds] = by_service.reindex(data.service[hidden]).fillna(others.median())
    return medians
