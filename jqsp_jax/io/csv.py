"""Delimited text to cells: `csv` finds the separator, and Arrow parses."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from io import StringIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from jqsp_jax.core.file_format import FileFormat
from jqsp_jax.errors import InputError
from jqsp_jax.io.annotated import is_annotated, read_annotated
from jqsp_jax.io.encoding import to_utf8
from jqsp_jax.io.header import (
    HEADER_WITHIN,
    RULE,
    Row,
    filled_width,
    header_row,
    ragged,
    spans,
    under_header,
    with_header,
)
from jqsp_jax.io.lines import (
    is_plainly_delimited,
    is_spaced,
    single_spaced,
    without_comments,
    without_leading_comments,
)
from jqsp_jax.io.table import Table

_SAMPLE = 1 << 18  # bytes
_SEPARATORS = "\t;,|"  # in the order of preference, for a header that holds several
MAX_ROW_BYTES = 1 << 24


@contextmanager
def _long_cells() -> Iterator[None]:
    """Lifts the `csv` module's limit of 128 KiB a cell, which is one setting for the whole process."""
    limit = csv.field_size_limit(2 * MAX_ROW_BYTES)
    try:
        yield
    finally:
        csv.field_size_limit(limit)


def read_text_table(raw: bytes, name: str, encoding: str | None, stated: FileFormat) -> Table:
    """Reads delimited text. `name` is for messages, and `encoding` overrides what is stated or detected."""
    text, code_page = to_utf8(raw, name, encoding, stated.encoding)
    if re.match(rb"(?i)\s*<(\?xml|!doctype|html)", text):
        raise InputError(
            f"{name} holds XML or a web page, and not a table; export it as CSV or JSON. In JMeter, set "
            "jmeter.save.saveservice.output_format=csv"
        )
    if is_annotated(text):
        table = read_annotated(text, name, _read_block)
    else:
        if stated.comment:
            text = without_comments(text, stated.comment)
        elif not stated.header_row:
            text = without_leading_comments(text, has_header=stated.header is None)
        table = _read_block(text, name, stated)
    return replace(table, encoding=code_page)


@_long_cells()
def _read_block(text: bytes, name: str, stated: FileFormat) -> Table:
    """Reads UTF-8 text that holds one table."""
    blank = re.match(rb"[\r\n]*", text).end()  # type: ignore[union-attr]  # it always matches
    start, skipped = (0, 0) if stated.header_row else (blank, len(text[:blank].splitlines()))
    lines = text[start : start + _SAMPLE].splitlines(keepends=True)
    if len(text) > start + _SAMPLE and len(lines) > 1:
        lines.pop()  # it is cut short
    above = (stated.header_row or 1) - 1
    # The sample may end inside a character.
    decoded = [line.decode(errors="ignore") for line in lines[above : above + 3 * HEADER_WITHIN]]
    candidates = range(min(len(decoded), 1 if stated.header_row or stated.header else HEADER_WITHIN))
    separators = [stated.separator or _separator(decoded[at:]) for at in candidates]
    views = [_rows(decoded[at:], separator) for at, separator in enumerate(separators)]
    at = header_row(views, name)
    if not stated.separator and not is_plainly_delimited(views[at]):
        spaced = [_rows(decoded[at:], " ") for at in candidates]
        if is_spaced(spaced[spaced_at := header_row(spaced, name)], views[at], stated.header):
            views, at, separators = spaced, spaced_at, [" "] * len(spaced)
    header, *sample = [list(stated.header), *views[at]] if stated.header else views[at]
    usual = Counter(len(row) for row in sample if len(row) >= filled_width(header)).most_common(1)
    start += sum(map(len, lines[: above + at]))
    skipped += above + at
    body = pa.py_buffer(text).slice(start)
    if separators[at] == " ":
        body = pa.py_buffer(single_spaced(text[start:]))
    grid = _parse(
        body, separators[at], usual[0][0] if usual else len(header), filled_width(header), name, skipped
    )
    if b'"' in text and any(cells.str.contains("[\r\n]").any() for _, cells in grid.items()):
        _check_quotes(body, separators[at], name, skipped)
    # Arrow keeps quotation marks that follow a space, as in `"a", "b"`.
    if b' "' in text:
        grid = grid.apply(lambda cells: cells.str.replace(r'^ +"(.*)" *$', r"\1", regex=True))
    # `write_table` puts an apostrophe before what a spreadsheet would run as a formula.
    if re.search(rb"'[=+@-]", text):
        grid = grid.apply(lambda cells: cells.str.replace(r"^'('*[=+@-])", r"\1", regex=True))
    cells = under_header(with_header(grid, stated.header) if stated.header else grid, name)
    return replace(Table.of(name, cells), separator=separators[at])


def _separator(lines: Sequence[str]) -> str:
    """That of the first line. Of several in it, only those that also divide the lines below are offered."""
    offered = [separator for separator in _SEPARATORS if separator in lines[0]]
    if len(offered) > 1:
        offered = [separator for separator in offered if spans(_rows(lines, separator))] or offered
    sniffer = csv.Sniffer()
    sniffer.preferred = offered
    with suppress(csv.Error):  # raised for a line with one cell
        return sniffer.sniff(lines[0].strip("\r\n")[:1000], "".join(offered) or ",").delimiter
    return ","


def _rows(lines: Sequence[str], separator: str) -> list[Row]:
    if separator == " ":
        lines = [single_spaced(line.encode()).decode() for line in lines]
    return [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=separator)] or [[]]


def _parse(text: pa.Buffer, separator: str, width: int, least: int, name: str, skipped: int) -> pd.DataFrame:
    """Rows of `width` cells. Others pass if they have `least` cells and then only separators."""
    odd: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        odd[row.number + skipped] = row.text
        return "skip"

    names = [str(at) for at in range(width)]
    try:
        grid: pd.DataFrame = pyarrow.csv.read_csv(
            text,
            # Rows are numbered only without threads.
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=MAX_ROW_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        ).to_pandas()
    except pa.ArrowInvalid as error:
        raise InputError(
            f"{name} is not a table, has a row of over {MAX_ROW_BYTES >> 20} MiB, or has a quotation mark "
            f"that is never closed ({error})"
        ) from error
    numbers = np.arange(len(grid) + len(odd)) + skipped + 1
    grid.index = pd.Index(np.delete(numbers, np.fromiter(odd, int) - skipped - 1))
    mended = {}
    for number, line in odd.items():
        row = _rows([line], separator)[0]
        if re.fullmatch(RULE, "".join(row)):
            continue
        if len(row) < least or filled_width(row) > least:
            raise ragged(name, number, len(row), least)
        mended[number] = (row + [""] * width)[:width]
    if mended:
        grid = pd.concat([grid, pd.DataFrame.from_dict(mended, "index", "str", names)]).sort_index()
    return grid


def _check_quotes(text: pa.Buffer, separator: str, name: str, skipped: int) -> None:
    """Arrow lets a stray quotation mark swallow the rows below it, where a strict reader objects."""
    lines = StringIO(text.to_pybytes().decode(), newline="")
    row = skipped + 1
    try:
        for _ in csv.reader(lines, delimiter=separator, strict=True):
            row += 1
    except csv.Error as error:
        raise InputError(
            f"{name}, row {row}: a quotation mark is never closed; close or remove it"
        ) from error
