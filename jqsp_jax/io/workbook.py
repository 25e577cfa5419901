"""The cells of an xlsx workbook, as the text that its CSV export would hold."""

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import closing
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import pandas as pd

from jqsp_jax.core.file_format import FileFormat
from jqsp_jax.errors import InputError, unknown
from jqsp_jax.io.header import HEADER_WITHIN, Row, filled_width, header_row, ragged, under_header, with_header

logger = logging.getLogger(__name__)

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
MAX_WORKBOOK_BYTES = 1 << 29
MAX_WORKBOOK_CELLS = 50_000_000  # with the blank ones to the left of a filled one
_LITERAL = re.compile(r'"[^"]*"|\\.')  # in a number format, where % would not scale the number


def workbook_cells(path: Path, stated: FileFormat, most_rows: int | None = None) -> pd.DataFrame:
    """The cells of the stated sheet, or else the first visible one, indexed by row number."""
    try:
        with warnings.catch_warnings(action="ignore"):
            rows = {
                number: row
                for number, row in islice(_filled_rows(path, stated.sheet), most_rows)
                if number >= (stated.header_row or 1)
            }
    except (InputError, OSError):
        raise
    except Exception as error:  # openpyxl raises whatever its parser happens to meet
        raise InputError(
            f"{path} is not an xlsx workbook, or a part of it, such as its styles, is damaged ({error}); "
            "open it in a spreadsheet program, and save it again as xlsx or CSV"
        ) from error
    top = list(islice(rows.values(), 3 * HEADER_WITHIN))
    widest = max(map(len, top), default=0)
    top = [row + [""] * (widest - len(row)) for row in top]
    within = 1 if stated.header_row or stated.header else HEADER_WITHIN
    at = header_row([top[at:] for at in range(min(len(top), within))], str(path))
    width = len(stated.header) if stated.header else filled_width(top[at])
    _check_size(path, width * len(rows))
    table = dict(islice(rows.items(), at, None))
    for number, row in table.items():
        if len(row) > width:
            raise ragged(str(path), number, len(row), width)
    grid = pd.DataFrame(table.values(), index=list(table), dtype="str").fillna("")
    return under_header(with_header(grid, stated.header) if stated.header else grid, str(path))


def _filled_rows(path: Path, name: str | None) -> Iterator[tuple[int, Row]]:
    """Each row that holds something, with its number. A stray cell far away thus costs one row."""
    import openpyxl

    with ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    if size > MAX_WORKBOOK_BYTES:
        raise InputError(
            f"{path} unpacks to {size >> 20} MiB, over {MAX_WORKBOOK_BYTES >> 20}; save it as CSV"
        )
    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True, keep_links=False)) as book:
        sheet = _find_sheet(book.worksheets, name, path)
        sheet.reset_dimensions()  # or every row is padded to the farthest cell
        seen = 0
        for number, cells in enumerate(sheet.iter_rows(), start=1):
            seen += len(cells)
            _check_size(path, seen)
            row = ["" if cell.value is None else _as_text(cell) for cell in cells]
            if any(row):
                yield number, row[: filled_width(row)]


def _find_sheet(sheets: list[Any], name: str | None, path: Path) -> Any:
    by_title = {sheet.title: sheet for sheet in sheets}
    if name is not None:
        if name not in by_title:
            raise unknown("sheet", name, by_title, f"It is not in {path}.")
        return by_title[name]
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    if not visible:
        raise InputError(f"{path} has no visible sheet; show the one that holds the table")
    if len(sheets) > 1:
        logger.info(f"{path}: read {visible[0].title!r}, the first visible one of {len(sheets)} sheets")
    return visible[0]


def _as_text(cell: Any) -> str:
    value = cell.value
    if cell.data_type == "e":  # such as #DIV/0!
        return ""
    if cell.data_type != "n":
        return str(value).strip()
    if "%" in cell.number_format and "%" in _LITERAL.sub("", cell.number_format):
        return f"{Decimal(repr(value)).scaleb(2):f}%"
    return str(int(value) if value == int(value) else value)


def _check_size(path: Path, cells: int) -> None:
    if cells > MAX_WORKBOOK_CELLS:
        raise InputError(
            f"{path} spans over {MAX_WORKBOOK_CELLS:,} cells; delete the columns to the right of the table, "
            "or save it as CSV"
        )
