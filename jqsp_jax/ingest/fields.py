"""Reading a context column as what its field says."""

import numpy as np
import pandas as pd

from jqsp_jax.core.fields import POSITION, FieldKind
from jqsp_jax.io.numbers import BLANKS
from jqsp_jax.io.table import Table

_LIMITS = {"latitude": 90, "longitude": 360}


def read_field(table: Table, column: str, kind: FieldKind) -> pd.Series:
    """A column as `Nodes` keeps it: text, in which numbers have one spelling."""
    if kind == "position":
        text = filled_text(table, column)
        degrees = text.str.extract(POSITION).astype(float).abs()
        valid = (degrees["latitude"] <= _LIMITS["latitude"]) & (degrees["longitude"] <= _LIMITS["longitude"])
        table.refuse(
            column, np.asarray(text.notna() & ~valid), "is not a latitude and a longitude, as in 48.1_11.6"
        )
        return text
    if kind not in ("number", "latitude", "longitude"):
        return filled_text(table, column)
    values = table.numbers(column)
    values[np.isinf(values)] = np.nan
    if limit := _LIMITS.get(kind):
        table.refuse(column, np.abs(values) > limit, f"is not a {kind} in degrees, from -{limit} to {limit}")
    return pd.Series(values).astype("str").str.removesuffix(".0")


def filled_text(table: Table, column: str) -> pd.Series:
    """A column as text, in which cells such as `null` are missing."""
    text = table.text(column)
    return text.mask(text.str.lower().isin(BLANKS))
