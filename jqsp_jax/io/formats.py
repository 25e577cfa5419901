"""The one reader of tables: CSV and its relatives, JSON, xlsx, Parquet or a DataFrame."""

import logging
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from jqsp_jax.core.file_format import FileFormat
from jqsp_jax.errors import InputError
from jqsp_jax.files import PathLike, as_path
from jqsp_jax.io.csv import read_text_table
from jqsp_jax.io.encoding import to_utf8
from jqsp_jax.io.header import HEADER_WITHIN, EmptyTableError
from jqsp_jax.io.json.main import field_paths, is_json, read_json
from jqsp_jax.io.parquet import PARQUET_SUFFIXES, parquet_frame, parquet_parts
from jqsp_jax.io.sources import files_in, is_standard_input, open_bytes, source_name
from jqsp_jax.io.table import Table
from jqsp_jax.io.workbook import WORKBOOK_SUFFIXES, workbook_cells
from jqsp_jax.readers import EVERYONE, Readers

logger = logging.getLogger(__name__)

MAX_TEXT_BYTES = 1 << 30
_PEEK = 1 << 16  # bytes


Source = PathLike | pd.DataFrame
"""A table's file, `-` for standard input, or the table itself."""


def read_table(source: Source, *, encoding: str | None = None, stated: FileFormat | None = None) -> Table:
    """Reads a file or standard input, or wraps a DataFrame.

    Args:
        source: A path, `-` or a DataFrame.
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
    with _naming_failures(source):
        table = _read_file(source, encoding, stated)
    readers = EVERYONE if is_standard_input(source) else Readers.of(path, *parquet_parts(path))
    return replace(table, name=source_name(source), readers=readers)


def table_sources(sources: Source | Sequence[Source]) -> list[Source]:
    """The sources one by one, with each folder's files in its place. A folder of Parquet files stays one."""
    found: list[Source] = []
    for source in sources if isinstance(sources, list | tuple) else [sources]:
        is_folder = isinstance(source, str | os.PathLike) and as_path(source).is_dir()
        found += files_in(as_path(source)) if is_folder else [source]  # type: ignore[arg-type, list-item]
    if not found:
        raise InputError("the list of tables is empty; give one file or more")
    # A file that is named twice, or beside its folder, must not count twice.
    once: dict[object, Source] = {}
    for at, source in enumerate(found):
        once.setdefault(as_path(source).resolve() if isinstance(source, str | os.PathLike) else at, source)
    return list(once.values())


def read_tables(
    sources: Source | Sequence[Source], *, encoding: str | None = None, stated: FileFormat | None = None
) -> list[Table]:
    """As `read_table`, for each of several files or of those in a folder. `joining.join_tables` joins them.

    Raises:
        InputError: If a file cannot be read. An empty one is skipped, unless all are empty.
    """
    tables, empty = [], []
    for source in table_sources(sources):
        try:
            tables.append(read_table(source, encoding=encoding, stated=stated))
        except EmptyTableError as error:
            empty.append((source, error))
    if not tables:
        raise empty[0][1]
    for source, _ in empty:
        logger.info(f"{source}: skipped, since it is empty")
    return tables


def peek_fields(source: Source, encoding: str | None = None) -> set[str]:
    """The names in a table's header, or the dotted paths of a JSON file's fields, also those inside lists.

    It reads only the start of a file. What cannot be read has no fields, and `read_table` says why.
    """
    if not isinstance(source, str | os.PathLike):
        return set(read_table(source).columns)
    with suppress(InputError), _naming_failures(source), _quietly():
        if _is_parquet(path := as_path(source)):
            return set(pyarrow.parquet.read_schema(next(parquet_parts(path), path)).names)
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            return set(workbook_cells(path, FileFormat(), 3 * HEADER_WITHIN).columns)
        with open_bytes(source) as file:
            start = file.read(_PEEK)
        if is_json(start):
            return field_paths(start)
        start = _whole_lines(start) if len(start) == _PEEK else start
        return set(read_text_table(start, source_name(source), encoding, FileFormat()).columns)
    return set()


def _whole_lines(start: bytes) -> bytes:
    end = start.rfind(b"\n") + 1
    return start[: end + (start[end : end + 1] == b"\0" and end % 2)]  # in UTF-16, a line ends in two bytes


@contextmanager
def _quietly() -> Iterator[None]:
    """Holds back the notes on a file, which come again when it is read in full."""
    package = logging.getLogger(__package__)
    level = package.level
    package.setLevel(logging.ERROR)
    try:
        yield
    finally:
        package.setLevel(level)


@contextmanager
def _naming_failures(source: PathLike) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise InputError(f"{as_path(source)}: no such file") from error
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        raise InputError(f"cannot read {source_name(source)}: {error}") from error


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() in PARQUET_SUFFIXES or path.is_dir()


def _read_file(source: PathLike, encoding: str | None, stated: FileFormat) -> Table:
    path, name = as_path(source), source_name(source)
    suffix = path.suffix.lower()
    if suffix in {".xls", ".ods", ".zip"}:
        raise InputError(
            f"{path}: a table cannot be read from a {suffix} file; save it as CSV, JSON, xlsx or Parquet"
        )
    if _is_parquet(path):
        return Table.of(name, _frame_cells(parquet_frame(path)))
    if suffix in WORKBOOK_SUFFIXES:
        return Table.of(name, workbook_cells(path, stated))
    with open_bytes(source) as file:
        holds_json = is_json(file.read(_PEEK))
        if holds_json and encoding is None:
            with suppress(UnicodeError):  # UTF-8, the usual case, is read a piece at a time
                file.seek(0)
                return read_json(file, name, stated)
        file.seek(0)
        raw = file.read(MAX_TEXT_BYTES + 1)
    if len(raw) > MAX_TEXT_BYTES:
        raise InputError(f"{name} holds over {MAX_TEXT_BYTES >> 20} MiB of text, the limit; use Parquet")
    if holds_json:
        text, code_page = to_utf8(raw, name, encoding, stated.encoding)
        return replace(read_json(BytesIO(text), name, stated), encoding=code_page)
    return replace(read_text_table(raw, name, encoding, stated), decimal=stated.decimal)


def _frame_cells(frame: pd.DataFrame) -> pd.DataFrame:
    """The cells of a DataFrame, indexed by row number. A named index counts as columns."""
    levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    cells = frame.set_axis([str(name).strip() for name in frame.columns], axis=1)
    cells.index = pd.RangeIndex(1, len(cells) + 1)
    # One full column shows that no row is blank, which is far quicker than a look at every cell.
    return cells.dropna(how="all") if all(column.hasnans for _, column in cells.items()) else cells
