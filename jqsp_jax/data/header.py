"""Where a table starts in a grid of text, and which rows below are data."""

import re
from collections.abc import Sequence

import pandas as pd

from jqsp_jax.data.names import names_an_id
from jqsp_jax.errors import InputError

HEADER_WITHIN = 30  # rows
RULE = r"([=-]{3,})?"  # a cell of the line under a header

Row = list[str]


def header_row(views: Sequence[Sequence[Row]], name: str) -> int:
    """Which row is the header. `views[n]` holds row `n` and then the rows below it."""

    def merit(at: int) -> tuple[bool, bool, bool]:
        header, *rest = views[at]
        width, below = filled_width(header), [row for row in rest if any(row)]
        # A title is narrower than the rows below it, and a row of data holds numbers.
        spans = 2 * sum(filled_width(row) <= width <= len(row) for row in below) >= len(below)
        worded = not any(re.fullmatch(r"[-+.,\d]+", cell) for cell in header)
        named = worded and any(map(names_an_id, header))
        return named and spans, named and width > 1, spans and width > 1

    filled = [at for at, view in enumerate(views) if any(view[0])]
    if not filled:
        raise InputError(f"{name} is empty; it needs a header row, and rows of data below it")
    return max(filled, key=merit)


def under_header(grid: pd.DataFrame, name: str) -> pd.DataFrame:
    """The rows of data in a grid of text that starts with its header. Blank cells become missing."""
    grid = grid.apply(lambda cells: cells.str.strip())
    header = grid.iloc[0].tolist()
    width, filled = filled_width(header), grid != ""
    beyond = filled.iloc[:, width:].any(axis=1)
    if beyond.any():
        raise ragged(name, int(beyond.idxmax()), filled_width(grid[beyond].iloc[0].tolist()), width)
    # Joined logs repeat their header, and WS-DREAM underlines its own.
    skip = ~filled.any(axis=1) | (grid == header).all(axis=1)
    skip.iloc[1:2] |= all(re.fullmatch(RULE, cell) for cell in grid.iloc[1:2].to_numpy().ravel())
    names = [cell or f"Unnamed: {at}" for at, cell in enumerate(header)]
    keep = [at for at in range(width) if header[at] or filled.iloc[:, at].any()]
    return pd.DataFrame(grid.where(filled).set_axis(names, axis=1).iloc[:, keep].loc[~skip])


def filled_width(row: Row) -> int:
    """The number of cells up to the last one that is filled."""
    return max((at + 1 for at, cell in enumerate(row) if cell), default=0)


def ragged(name: str, row: int, cells: int, width: int) -> InputError:
    return InputError(
        f"{name}, row {row}: {cells} cell(s) under a header of {width}; give every row one cell per column, "
        "and put quotation marks around a cell that holds the separator"
    )
