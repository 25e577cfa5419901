"""Rows to pairs: the repeated measurements of a pair become one value."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jqsp_jax.data.columns import Aggregate


def combine(
    keys: Int[np.ndarray, " row"], columns: Sequence[Float[np.ndarray, " row"]], how: Sequence[Aggregate]
) -> tuple[Int[np.ndarray, " pair"], Float[np.ndarray, "pair column"]]:
    """The distinct keys in order, and each column's aggregate for them. NaN is left out."""
    order = np.argsort(keys)
    keys = keys[order]
    starts = np.append(True, keys[1:] != keys[:-1])
    combined = np.empty((int(starts.sum()), len(columns)))
    for at, (column, aggregate) in enumerate(zip(columns, how, strict=True)):
        combined[:, at] = column[order] if starts.all() else _aggregate(keys, column[order], aggregate)
    return keys[starts], combined


def _aggregate(keys: np.ndarray, values: np.ndarray, aggregate: Aggregate) -> pd.Series:
    if aggregate == "mean":
        ascending = np.argsort(values)  # or the last digit of a sum would depend on the order of the rows
        return pd.Series(values[ascending]).groupby(keys[ascending]).mean()
    groups = pd.Series(values).groupby(keys)
    return groups.median() if aggregate == "median" else groups.quantile(0.95)
