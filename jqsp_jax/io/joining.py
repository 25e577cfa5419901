"""Several tables as one."""

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from operator import and_

import numpy as np
import pandas as pd

from jqsp_jax.core.column_names import normalise
from jqsp_jax.core.ids import factorize
from jqsp_jax.io.table import Table

EXACT_IN_A_FLOAT = 2**53


def join_tables(tables: Sequence[Table], name: str | None = None) -> Table:
    """The rows of all tables, which still name their own file and row in messages.

    Columns are matched by name, whatever its case and punctuation, and are blank where a table lacks them.
    Only those who may read every file may read the result.
    """
    first = tables[0]
    if len(tables) == 1:
        return first
    spelling: dict[str, str] = {}
    frames = []
    for table in tables:
        known = {column: spelling.get(normalise(column), column) for column in table.columns}
        is_clear = len(set(known.values())) == len(known)
        frames.append(table.frame.rename(columns=known) if is_clear else table.frame)
        spelling = {normalise(column): column for column in table.columns} | spelling
    added = list(
        accumulate((int(table.row_numbers.max()) if len(table) else 0 for table in tables), initial=0)
    )
    placed = list(zip(tables, added, strict=False))
    separators = {table.separator for table in tables}
    return Table(
        name or f"{first.name} and {len(tables) - 1:,} more",
        stack_frames(frames).reset_index(drop=True),
        pd.Index(np.concatenate([table.row_numbers + by for table, by in placed])),
        # The one that leaves most doubt about `1.250`.
        separator=next((mark for mark in ";\t| ," if mark in separators), first.separator),
        encoding=next((table.encoding for table in tables if table.encoding), None),
        decimal=next((table.decimal for table in tables if table.decimal), None),
        readers=reduce(and_, (table.readers for table in tables)),
        lists=tuple(dict.fromkeys(column for table in tables for column in table.lists)),
        parts=tuple((part, at + by) for table, by in placed for part, at in table.parts or [(table.name, 0)]),
    )


def stack_frames(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """As `pd.concat`, but no id loses a digit, and a column of several types becomes text."""
    index = pd.Index(np.concatenate([frame.index for frame in frames]))
    starts = list(accumulate(map(len, frames), initial=0))
    columns = {}
    for name in dict.fromkeys(name for frame in frames for name in frame.columns):
        parts = [
            frame[name].set_axis(pd.RangeIndex(start, start + len(frame)))
            for frame, start in zip(frames, starts, strict=False)
            if name in frame
        ]
        parts = [part for part in parts if part.notna().any()] or parts[:1]
        columns[name] = pd.concat(_of_one_type(parts)).reindex(pd.RangeIndex(len(index)))
    return pd.DataFrame(columns, copy=False).set_axis(index)


def _of_one_type(parts: list[pd.Series]) -> list[pd.Series]:
    kinds = {part.dtype.kind for part in parts}
    if kinds == {"i"}:
        return [part.astype("Int64") for part in parts]
    if kinds <= {"i", "f"}:
        if not any((part.abs() >= EXACT_IN_A_FLOAT).any() for part in parts if part.dtype.kind == "i"):
            return [part.astype("float64") for part in parts]
    elif kinds in ({"M"}, {"m"}) and len({str(part.dtype) for part in parts}) == 1:
        return parts
    return [part if part.dtype == "str" else _as_text(part) for part in parts]


def _as_text(cells: pd.Series) -> pd.Series:
    codes, texts = factorize(cells)
    return pd.Series(texts.array.take(codes, allow_fill=True), index=cells.index)
