"""Files to cells, by format, within limits on their size."""

import gzip
import zlib
from pathlib import Path

import pandas as pd
import pyarrow as pa

from jqsp_jax.errors import InputError
from jqsp_jax.io.csv import text_cells
from jqsp_jax.io.parquet import PARQUET_SUFFIXES, parquet_frame
from jqsp_jax.io.workbook import workbook_cells

MAX_TEXT_BYTES = 1 << 30


def read_cells(path: Path, encoding: str | None) -> tuple[pd.DataFrame, str | None]:
    """The cells of a file under their column names, indexed by row number, and a text file's separator."""
    suffix = path.suffix.lower()
    if suffix in {".xls", ".ods", ".zip", ".json", ".jsonl"}:
        raise InputError(
            f"{path}: a table cannot be read from a {suffix} file; save it as CSV, xlsx or Parquet"
        )
    try:
        if suffix in PARQUET_SUFFIXES or path.is_dir():
            return frame_cells(parquet_frame(path)), None
        if suffix in {".xlsx", ".xlsm"}:
            return workbook_cells(path), None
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
