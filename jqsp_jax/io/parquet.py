"""The cells of a Parquet file, or of a folder of them as Spark and pandas write it."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from jqsp_jax.errors import InputError

MAX_PARQUET_ROWS = 100_000_000
PARQUET_SUFFIXES = (".parquet", ".pq")
_SAMPLE = 1 << 16  # rows
_MOST_DISTINCT = 0.9
_BLANK_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def parquet_parts(folder: Path) -> Iterator[Path]:
    """The Parquet files in `folder`, and in those folders below it that are named `COLUMN=VALUE`."""
    for entry in sorted(folder.glob("[!._]*")):
        if entry.is_dir() and "=" in entry.name:
            yield from parquet_parts(entry)
        elif entry.is_file() and entry.suffix.lower() in PARQUET_SUFFIXES:
            yield entry


def parquet_frame(path: Path) -> pd.DataFrame:
    """The rows of a file, or of all parts of a folder. A struct's fields become columns such as `a.b`."""
    files = list(parquet_parts(path)) if path.is_dir() else [path]
    if not files:
        raise InputError(f"{path} is a folder with no Parquet file; give the table's file")
    rows = sum(pyarrow.parquet.read_metadata(file).num_rows for file in files)
    if rows > MAX_PARQUET_ROWS:
        raise InputError(f"{path} has {rows:,} rows, over {MAX_PARQUET_ROWS:,}; aggregate it first")
    # All parts must agree on which columns are dictionaries, so the first one decides.
    repetitive = _repetitive_columns(files[0])
    table = pa.concat_tables(
        [_read_part(file, path, repetitive) for file in files], promote_options="permissive"
    )
    # Nullable integers keep every digit of a long id.
    nullable = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    frame: pd.DataFrame = table.to_pandas(
        types_mapper=nullable.get, maps_as_pydicts="lossy", split_blocks=True, self_destruct=True
    )
    return frame


def _read_part(file: Path, root: Path, repetitive: list[str]) -> pa.Table:
    with file.open("rb") as source:
        present = set(repetitive) & set(pyarrow.parquet.read_schema(source).names)
        table = pyarrow.parquet.ParquetFile(source, read_dictionary=present).read()
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    # Arrow's own reader of partitions would turn the id 007 into 7.
    for folder in file.relative_to(root).parts[:-1]:
        name, _, value = map(unquote, folder.partition("="))
        if name not in table.column_names:
            cell = "" if value == _BLANK_PARTITION else value
            table = table.append_column(
                name, pa.DictionaryArray.from_arrays(np.zeros(len(table), np.int32), [cell])
            )
    return table


def _repetitive_columns(file: Path) -> list[str]:
    """Dictionaries keep each id once, but are slow for texts that all differ, such as times."""
    start = next(pyarrow.parquet.ParquetFile(file).iter_batches(_SAMPLE), None)
    if start is None:
        return []
    texts = [field.name for field in start.schema if field.type in (pa.string(), pa.large_string())]
    return [name for name in texts if len(start[name].unique()) < _MOST_DISTINCT * len(start)]
