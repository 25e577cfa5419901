"""Published errors on the full WS-DREAM dataset 1. They say nothing about any other data."""

from collections.abc import Sequence
from importlib.resources import files

import numpy as np
import pandas as pd

from jqsp_jax.core.measurements import Measurements

_FULL_SHAPE = (339, 5825)
# The official MAE over the official NMAE. No checksum of the set is known, so this is its signature.
_FULL_MEANS = {"time": 0.907, "rate": 47.5}
_MEAN_TOLERANCE = 0.01  # relative; the official figures are rounded
_LEAST_MEASURED_FRACTION = 0.9  # the full matrices have some failed calls


def published_figures(data: Measurements, densities: Sequence[float]) -> pd.DataFrame:
    """Gives `mae`, `rmse` and `source` by attribute, density and model, if `data` is the full set."""
    with (files(__package__) / "published.csv").open(encoding="utf-8") as file:
        table = pd.read_csv(file)
    columns = zip(data.attributes, data.values.T, strict=True)
    names = {
        attribute.kind: attribute.name
        for attribute, values in columns
        if _is_full_set(data, attribute.kind, values)
    }
    table = table[table["kind"].isin(names) & table["density"].isin(densities)]
    return table.assign(kind=table["kind"].map(names)).rename(columns={"kind": "attribute"})


def _is_full_set(data: Measurements, kind: str, values: np.ndarray) -> bool:
    return bool(
        (len(data.users), len(data.services)) == _FULL_SHAPE
        and kind in _FULL_MEANS
        and np.count_nonzero(~np.isnan(values)) > _LEAST_MEASURED_FRACTION * np.prod(_FULL_SHAPE)
        and abs(np.nanmean(values) / _FULL_MEANS[kind] - 1) < _MEAN_TOLERANCE
    )
