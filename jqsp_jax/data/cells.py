"""Files to cells, by format, within limits on their size."""

import gzip
import logging
import warnings
import zlib
from itertools import islice
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from jqsp_jax.data.delimited import text_cells
from jqsp_jax.data.header import HEADER_WITHIN, header_row, under_header
from jqsp_jax.errors import InputError

logger = logging.getLogger(__name__)

MAX_TEXT_BYTES = 1 << 30
MAX_WORKBOOK_BYTES = 1 << 29
MAX_PARQUET_ROWS = 100_000_000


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
        with gzip.open(path) if suffix == ".gz" else path.open("rb") as file:
            raw = file.read(MAX_TEXT_BYTES + 1)
    except FileNotFoundError as error:
        raise InputError(f"{path}: no such file") from error
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        raise InputError(f"cannot read {path}: {error}") from error
    if len(raw) > MAX_TEXT_BYTES:
        raise InputError(f"{path} holds over {MAX_TEXT_BYTES >> 20} MiB of text, the limit; use Parquet")
    return text_cells(raw, str(path), encoding)


def frame_cells(frame: pd.DataFrame) -> pd.DataFrame:
    """As `read_cells`, for a DataFrame. A named index counts as columns."""
    levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    cells = frame.set_axis([str(name).strip() for name in frame.columns], axis=1)
    cells.index = pd.RangeIndex(1, len(cells) + 1)
    # One full column shows that no row is blank, which is far quicker than a look at every cell.
    return cells.dropna(how="all") if all(column.hasnans for _, column in cells.items()) else cells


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
    rows = [[cell.strip() for cell in row] for row in islice(grid.itertuples(index=False), 3 * HEADER_WITHIN)]
    at = header_row([rows[at:] for at in range(min(len(rows), HEADER_WITHIN))], str(path))
    return under_header(grid.iloc[at:], str(path))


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
