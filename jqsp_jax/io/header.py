"""Where a table starts in a grid of text, and which rows below are data."""

import logging
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from jqsp_jax.core.column_names import names_an_id, normalise
from jqsp_jax.errors import InputError
from jqsp_jax.io.numbers import share_of_numbers

logger = logging.getLogger(__name__)

HEADER_WITHIN = 30  # rows
RULE = r"([=-]{3,})?"  # a cell of the line under a header
_TOTAL = r"((grand|sub) ?)?totals?:?|(sum|average|mean|median|summe|gesamt(ergebnis)?):?"

Row = list[str]


class EmptyTableError(InputError):
    """A file holds nothing at all."""


def header_row(views: Sequence[Sequence[Row]], name: str) -> int:
    """Which row is the header. `views[n]` holds row `n` and then the rows below it."""

    def merit(at: int) -> tuple[bool, bool, bool]:
        header = views[at][0]
        spanning = spans(views[at])
        worded = not any(re.fullmatch(r"[-+.,\d]+", cell) for cell in header)  # a row of data holds numbers
        named = worded and any(map(names_an_id, header))
        several = filled_width(header) > 1
        return named and spanning, named and several, spanning and several

    filled = [at for at, view in enumerate(views) if any(view[0])]
    if not filled:
        raise EmptyTableError(f"{name} is empty; it needs a header row, and rows of data below it")
    return max(filled, key=merit)


def spans(rows: Sequence[Row]) -> bool:
    """Whether the first row is as wide as most rows below it, which a title is not."""
    width = filled_width(rows[0])
    below = [row for row in rows[1:] if any(row)]
    return 2 * sum(filled_width(row) <= width <= len(row) for row in below) >= len(below)


def with_header(grid: pd.DataFrame, header: Sequence[str]) -> pd.DataFrame:
    """A grid of text under the names that a schema gives. A first row that repeats them is dropped."""
    names = [*header, *[""] * (grid.shape[1] - len(header))]
    grid = grid.set_axis(range(grid.shape[1]), axis=1).reindex(columns=range(len(names)), fill_value="")
    if len(grid) and list(map(normalise, grid.iloc[0].str.strip())) == list(map(normalise, names)):
        grid = grid.iloc[1:]
    return pd.concat([pd.DataFrame([names], dtype="str"), grid.astype("str")])


def under_header(grid: pd.DataFrame, name: str) -> pd.DataFrame:
    """The rows of data in a grid of text that starts with its header. Blank cells become missing."""
    grid = grid.apply(lambda cells: cells.str.strip())
    header = grid.iloc[0].tolist()
    body = grid.iloc[1:]
    width = filled_width(header)
    filled = (body != "").to_numpy(bool)
    if (beyond := filled[:, width:].any(axis=1)).any():
        row = body.iloc[int(beyond.argmax())]
        raise ragged(name, body.index[int(beyond.argmax())], filled_width(row.tolist()), width)
    # Joined logs repeat their header, and WS-DREAM underlines its own.
    skip = ~filled.any(axis=1)
    repeats = np.flatnonzero(body.iloc[:, 0] == header[0])
    skip[repeats] |= (body.iloc[repeats] == header).all(axis=1).to_numpy(bool)
    skip[:1] |= all(re.fullmatch(RULE, cell) for cell in body.iloc[:1].to_numpy().ravel())
    names = [cell or f"Unnamed: {at}" for at, cell in enumerate(header)]
    keep = [at for at in range(width) if header[at] or filled[:, at].any()]
    cells = (body if filled.all() else body.where(filled)).set_axis(names, axis=1).iloc[:, keep]
    return _without_totals(cells[~skip] if skip.any() else cells, name)


def _without_totals(cells: pd.DataFrame, name: str) -> pd.DataFrame:
    """Drops the closing rows that hold a word such as "Total", which no row above has, and only numbers."""
    while len(cells) > 1:
        last = cells.iloc[-1].reset_index(drop=True).dropna()
        label = last.iloc[0]
        figures = last.iloc[1:]
        if not re.fullmatch(_TOTAL, label.casefold()) or (cells.iloc[:-1, last.index[0]] == label).any():
            break
        if share_of_numbers(figures.str.strip("%$€£ ")) < 1:
            break
        logger.info(f"{name}, row {cells.index[-1]}: skipped, since {label!r} sums up the other rows")
        cells = cells.iloc[:-1]
    return cells


def filled_width(row: Row) -> int:
    """The number of cells up to the last one that is filled."""
    return max((at + 1 for at, cell in enumerate(row) if cell), default=0)


def ragged(name: str, row: int, cells: int, width: int) -> InputError:
    """The error for a row that has another number of cells than the header."""
    return InputError(
        f"{name}, row {row}: {cells} cell(s) under a header of {width}; give every row one cell per column, "
        "put quotation marks around a cell that holds the separator, or drop the row if it holds no data"
    )
