"""Files to cells. Libraries decode, find the separator and parse; the header row is found here."""

import codecs
import csv
import logging
import re
import warnings
import zlib
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from jqsp_jax.data.names import names_an_id
from jqsp_jax.errors import InputError

logger = logging.getLogger(__name__)

MAX_TEXT_BYTES = 1 << 30
MAX_WORKBOOK_BYTES = 1 << 29
MAX_PARQUET_ROWS = 100_000_000

_HEADER_WITHIN = 30  # rows
_SAMPLE = 1 << 18  # bytes
_SEPARATORS = "\t;,|"  # in the order of preference, for a header that holds several
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_RULE = r"[=-]{3,}"

Row = list[str]


def read_cells(path: Path, encoding: str | None) -> pd.DataFrame:
    """The cells of a file under their column names, indexed by row number."""
    suffix = path.suffix.lower()
    if suffix in {".xls", ".ods", ".zip", ".json", ".jsonl"}:
        raise InputError(
            f"{path}: a table cannot be read from a {suffix} file; save it as CSV, xlsx or Parquet"
        )
    if path.is_dir():
        raise InputError(f"{path} is a folder; give the table's file")
    try:
        if suffix in {".parquet", ".pq"}:
            return _parquet_cells(path)
        if suffix in {".xlsx", ".xlsm"}:
            return _workbook_cells(path)
        with path.open("rb") as file:
            raw = _unpacked(pa.input_stream(file, compression="gzip" if suffix == ".gz" else None), path)
    except FileNotFoundError as error:
        raise InputError(f"{path}: no such file") from error
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"cannot read {path}: {error}") from error
    return text_cells(raw, str(path), encoding)


def text_cells(raw: bytes, name: str, encoding: str | None) -> pd.DataFrame:
    """As `read_cells`, for the bytes of delimited text."""
    text = _as_utf8(raw, name, encoding)
    lines = text[:_SAMPLE].splitlines(keepends=True)[: 3 * _HEADER_WITHIN]
    decoded = [line.decode(errors="ignore") for line in lines]  # the sample may end inside a character
    separators = [_separator(line) for line in decoded[:_HEADER_WITHIN]]
    views = [_rows(decoded[at:], separator) for at, separator in enumerate(separators)]
    at = _header_row(views, name)
    header, *sample = views[at]
    usual = Counter(len(row) for row in sample if len(row) >= _width(header)).most_common(1)
    body = pa.py_buffer(text).slice(sum(map(len, lines[:at])))
    grid = _parse(body, separators[at], usual[0][0] if usual else len(header), _width(header), name, at)
    # `write_table` puts an apostrophe before what a spreadsheet would run as a formula.
    if re.search(rb"'[=+@-]", text):
        grid = grid.apply(lambda cells: cells.str.replace(r"^'('*[=+@-])", r"\1", regex=True))
    return _under_header(grid, name)


def _unpacked(stream: pa.NativeFile, path: Path) -> bytes:
    chunks, size = [], 0
    while chunk := stream.read(1 << 24):
        chunks.append(chunk)
        if (size := size + len(chunk)) > MAX_TEXT_BYTES:
            raise InputError(f"{path} holds over {MAX_TEXT_BYTES >> 20} MiB of text, the limit; use Parquet")
    return b"".join(chunks)


def _as_utf8(raw: bytes, name: str, encoding: str | None) -> bytes:
    if encoding is None:
        import chardet

        # Only the bytes beyond ASCII tell encodings apart, and the first may lie deep in the file.
        start = 0 if raw.isascii() else int(np.argmax(np.frombuffer(raw, np.uint8) > 127))
        start = max(0, start - 1024) // 4 * 4
        encoding = chardet.detect(raw[start : start + _SAMPLE], include_encodings=_ENCODINGS)["encoding"]
        if encoding is None:
            raise InputError(f"{name} is not text; give CSV (or .csv.gz), .xlsx or .parquet, or --encoding")
        if codecs.lookup(encoding).name == "cp1252":
            logger.info("%s: read as Windows-1252; if its accents look wrong, give --encoding", name)
    try:
        return raw.decode(encoding).lstrip("\ufeff").encode()
    except LookupError as error:
        raise InputError(f"unknown encoding {encoding!r}; try utf-8, utf-16 or cp1252") from error
    except UnicodeError as error:
        row = raw.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"{name}, row {row}: this is not {encoding} text; give the right --encoding"
        ) from error


def _separator(line: str) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    with suppress(csv.Error):  # raised for a line with one cell
        return sniffer.sniff(line.strip("\r\n")[:1000], _SEPARATORS).delimiter
    return ","


def _rows(lines: Sequence[str], separator: str) -> list[Row]:
    rows: list[Row] = []
    with suppress(csv.Error):  # raised for a huge cell, which ends the sample
        rows.extend([cell.strip() for cell in row] for row in csv.reader(lines, delimiter=separator))
    return rows or [[]]


def _width(row: Row) -> int:
    """The number of cells up to the last one that is filled."""
    return max((at + 1 for at, cell in enumerate(row) if cell), default=0)


def _header_row(views: Sequence[Sequence[Row]], name: str) -> int:
    """Which row is the header. `views[n]` holds row `n` and then the rows below it."""

    def merit(at: int) -> tuple[bool, bool, bool]:
        header, *rest = views[at]
        width, below = _width(header), [row for row in rest if any(row)]
        # A title is narrower than the rows below it, and a row of data holds numbers.
        spans = 2 * sum(_width(row) <= width <= len(row) for row in below) >= len(below)
        worded = not any(re.fullmatch(r"[-+.,\d]+", cell) for cell in header)
        named = worded and any(map(names_an_id, header))
        return named and spans, named and width > 1, spans and width > 1

    filled = [at for at, view in enumerate(views) if any(view[0])]
    if not filled:
        raise InputError(f"{name} is empty; it needs a header row, and rows of data below it")
    return max(filled, key=merit)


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
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        ).to_pandas()
    except pa.ArrowInvalid as error:
        raise InputError(f"{name} is not a table, or a quotation mark is never closed ({error})") from error
    numbers = np.arange(len(grid) + len(odd)) + skipped + 1
    grid.index = pd.Index(np.delete(numbers, np.fromiter(odd, int) - skipped - 1))
    mended = {}
    for number, line in odd.items():
        row = _rows([line], separator)[0]
        if re.fullmatch(f"({_RULE})?", "".join(row)):
            continue
        if len(row) < least or _width(row) > least:
            raise _ragged(name, number, len(row), least)
        mended[number] = (row + [""] * width)[:width]
    if mended:
        grid = pd.concat([grid, pd.DataFrame.from_dict(mended, "index", "str", names)]).sort_index()
    return grid


def _ragged(name: str, row: int, cells: int, width: int) -> InputError:
    return InputError(
        f"{name}, row {row}: {cells} cell(s) under a header of {width}; give every row one cell per column, "
        "and put quotation marks around a cell that holds the separator"
    )


def _under_header(grid: pd.DataFrame, name: str) -> pd.DataFrame:
    """The rows of data in a grid of text that starts with its header. Blank cells become missing."""
    grid = grid.apply(lambda cells: cells.str.strip())
    header = grid.iloc[0].tolist()
    width, filled = _width(header), grid != ""
    beyond = filled.iloc[:, width:].any(axis=1)
    if beyond.any():
        raise _ragged(name, int(beyond.idxmax()), _width(grid[beyond].iloc[0].tolist()), width)
    # Joined logs repeat their header, and WS-DREAM underlines its own.
    skip = ~filled.any(axis=1) | (grid == header).all(axis=1)
    skip.iloc[1:2] |= grid.iloc[1:2].sum(axis=1).astype("str").str.fullmatch(_RULE)
    names = [cell or f"Unnamed: {at}" for at, cell in enumerate(header)]
    keep = [at for at in range(width) if header[at] or filled.iloc[:, at].any()]
    return grid.where(filled).set_axis(names, axis=1).iloc[:, keep].loc[~skip]


def _workbook_cells(path: Path) -> pd.DataFrame:
    try:
        with ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size <= MAX_WORKBOOK_BYTES:
            with warnings.catch_warnings(action="ignore"), pd.ExcelFile(path, engine="openpyxl") as book:
                sheets, sheet = book.sheet_names, pd.read_excel(book, header=None, dtype=str, na_filter=False)
    except (BadZipFile, KeyError, ValueError, SyntaxError, zlib.error) as error:
        raise InputError(f"{path} is not an xlsx workbook, or it is damaged ({error})") from error
    if size > MAX_WORKBOOK_BYTES:
        raise InputError(
            f"{path} unpacks to {size >> 20} MiB, over {MAX_WORKBOOK_BYTES >> 20}; save it as CSV"
        )
    if len(sheets) > 1:
        logger.info("%s: read the first of %d sheets, %r", path, len(sheets), sheets[0])
    grid = sheet.astype("str").fillna("").set_axis(sheet.index + 1)
    rows = [
        [cell.strip() for cell in row] for row in islice(grid.itertuples(index=False), 3 * _HEADER_WITHIN)
    ]
    at = _header_row([rows[at:] for at in range(min(len(rows), _HEADER_WITHIN))], str(path))
    return _under_header(grid.iloc[at:], str(path))


def _parquet_cells(path: Path) -> pd.DataFrame:
    with path.open("rb") as file:
        about = pyarrow.parquet.read_metadata(file)
        if about.num_rows > MAX_PARQUET_ROWS:
            raise InputError(
                f"{path} has {about.num_rows:,} rows, over {MAX_PARQUET_ROWS:,}; aggregate it first"
            )
        # Dictionaries keep each id once, and nullable integers keep every digit of a long id.
        table = pyarrow.parquet.ParquetFile(file, read_dictionary=about.schema.names).read()
    nullable = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    return frame_cells(table.to_pandas(types_mapper=nullable.get, split_blocks=True, self_destruct=True))


def frame_cells(frame: pd.DataFrame) -> pd.DataFrame:
    """As `read_cells`, for a DataFrame. A named index counts as columns."""
    levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    frame = frame.set_axis([str(name).strip() for name in frame.columns], axis=1)
    filled = frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
    blank = filled.isna().all(axis=1)
    return filled[~blank] if blank.any() else filled
