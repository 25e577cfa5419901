"""Cells that carry their own unit, such as `40 ms` beside `1.2 s`."""

from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Float

from jqsp_jax.core.attributes import Kind
from jqsp_jax.core.units import UNITS, convert, parse_unit
from jqsp_jax.errors import listing
from jqsp_jax.io.table import Table

NUMBER_AND_UNIT = r"^(?P<number>[-+]?[.,]?\d.*?)\s*(?P<unit>[^\W\d]+(?:/\w+)?)$"


def split_units(table: Table, column: str, kind: Kind) -> tuple[pd.Series, pd.Series]:
    """Each cell without its unit, and that unit. A cell with no unit of this kind stays whole."""
    codes, texts = table.codes(column)
    parts = texts.str.extract(NUMBER_AND_UNIT)
    units = parts["unit"].map({text: parse_unit(text, kind) for text in parts["unit"].dropna().unique()})
    numbers = parts["number"].where(units.notna(), pd.Series(texts))
    number, unit = (
        pd.Series(part.astype("str").array.take(codes, allow_fill=True)) for part in (numbers, units)
    )
    return number, unit


def read_in_one_unit(table: Table, column: str, kind: Kind, target: str | None) -> Float[np.ndarray, " row"]:
    """The values of such a column in the unit `target`.

    Raises:
        InputError: If a cell is no number, or lacks its unit.
    """
    numbers, units = split_units(table, column, kind)
    values = replace(table, frame=table.frame.assign(**{column: numbers})).numbers(column)
    table.refuse(
        column,
        units.isna().to_numpy() & np.isfinite(values) & (values > 0),
        f"has no unit, though other cells of its column do; add one of {listing(UNITS[kind])}",
    )
    for unit in units.dropna().unique():
        rows = (units == unit).to_numpy()
        values[rows] = convert(values[rows], kind, unit, target)
    return values
