"""The one reader of tables: CSV and its relatives, xlsx, Parquet or a DataFrame."""

import gzip
import os
import zlib
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa

from jqsp_jax.core.file_format import FileFormat
from jqsp_jax.errors import InputError
from jqsp_jax.files import PathLike, as_path
from jqsp_jax.io.csv import read_text_table
from jqsp_jax.io.parquet import PARQUET_SUFFIXES, parquet_frame, parquet_parts
from jqsp_jax.io.table import Table
from jqsp_jax.io.workbook import workbook_cells
from jqsp_jax.readers import Readers

MAX_TEXT_BYTES = 1 << 30


Source = PathLike | pd.DataFrame
"""A table's file, or the table itself."""


def read_table(source: Source, *, encoding: str | None = None, stated: FileFormat | None = None) -> Table:
    """Reads a file, by its suffix, or wraps a DataFrame.

    Args:
        source: A path or a DataFrame.
        encoding: That of a text file, in place of the one that is stated or detected.
        stated: What a schema says of the file's format.

    Raises:
        InputError: If the file cannot be read as a table.
    """
    stated = stated or FileFormat()
    if isinstance(source, pd.DataFrame):
        return replace(Table.of("the DataFrame", _frame_cells(source)), decimal=stated.decimal)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"a table is a path or a pandas DataFrame, not a {type(source).__name__}")
    path = as_path(source)
    table = _read_file(path, encoding, stated)
    return replace(table, name=str(source), readers=Readers.of(path, *parquet_parts(path)))


def _read_file(path: Path, encoding: str | None, stated: FileFormat) -> Table:
    suffix = path.suffix.lower()
    if suffix in {".xls", ".ods", ".zip", ".json", ".jsonl"}:
        raise InputError(
            f"{path}: a table cannot be read from a {suffix} file; save it as CSV, xlsx or Parquet"
        )
    try:
        if suffix in PARQUET_SUFFIXES or path.is_dir():
            return Table.of(str(path), _frame_cells(parquet_frame(path)))
        if suffix in {".xlsx", ".xlsm"}:
            return Table.of(str(path), workbook_cells(path, stated))
        with gzip.open(path) if suffix == ".gz" else path.open("rb") as file:
            raw = file.read(MAX_TEXT_BYTES + 1)
    except FileNotFoundError as error:
        raise InputError(f"{path}: no such file") from error
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        raise InputError(f"cannot read {path}: {error}") from error
    if len(raw) > MAX_TEXT_BYTES:
        raise InputError(f"{path} holds over {MAX_TEXT_BYTES >> 20} MiB of text, the limit; use Parquet")
    return replace(read_text_table(raw, str(path), encoding, stated), decimal=stated.decimal)


def _frame_cells(frame: pd.DataFrame) -> pd.DataFrame:
    """The cells of a DataFrame, indexed by row number. A named index counts as columns."""
    levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    cells = frame.set_axis([str(name).strip() for name in frame.columns], axis=1)
    cells.index = pd.RangeIndex(1, len(cells) + 1)
    # One full column shows that no row is blank, which is far quicker than a look at every cell.
    return cells.dropna(how="all") if all(column.hasnans for _, column in cells.items()) else cells
