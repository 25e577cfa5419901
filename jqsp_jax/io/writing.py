"""The one writer of tables."""

import codecs
import csv
import gzip
import re
import sys
from collections.abc import Iterable, Iterator
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from jqsp_jax.errors import InputError
from jqsp_jax.files import FileKind, PathLike, replacing
from jqsp_jax.io.parquet import PARQUET_SUFFIXES
from jqsp_jax.readers import EVERYONE, Readers
from jqsp_jax.text import spell_out_controls

_NOT_WRITTEN = {".xlsx", ".xlsm", ".xls", ".ods", ".zip", ".bz2", ".xz", ".zst", ".json", ".jsonl", ".jqsp"}
_SAMPLE = 1 << 16  # bytes that show what a file holds
_FORMULA = r"'*[=+@-]"
_NEGATIVE_NUMBER = r"-\d+(\.\d+)?"


def _holds_a_table(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(_SAMPLE)
    if start.startswith(b"PAR1"):
        return True
    if start.startswith(b"\x1f\x8b"):  # gzip
        return path.name.lower().endswith((".csv.gz", ".tsv.gz"))
    if path.suffix.lower() in (".csv", ".tsv"):
        return b"\0" not in start or start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # Under any other name, only the header of an earlier result shows that it is one.
    header = next(csv.reader(start.decode(errors="replace").splitlines()[:1]))
    return len(header) > 1 and header[0] in ("user", "rank")


TABLE = FileKind("table", _holds_a_table)


def _holds_a_result(path: Path) -> bool:
    """A log is a table too, but a result must not take its place. Its columns show what a table is."""
    if not _holds_a_table(path):
        return False
    try:
        columns = _first_columns(path)
    except (OSError, EOFError, pa.ArrowException):
        return False
    # A plan to which someone has added a column of measurements is a log.
    is_plan = columns[-1:] in (["reason"], ["reason_"]) and any(
        one.startswith("expected_") for one in columns
    )
    return is_plan or "cold" in columns or (columns[:1] == ["rank"] and "reasons" in columns)


def _first_columns(path: Path) -> list[str]:
    if path.suffix.lower() in PARQUET_SUFFIXES:
        return list(pyarrow.parquet.read_schema(path).names)
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        lines = file.read(_SAMPLE).decode(errors="ignore").splitlines()
    # A title may stand above a log's header, so the first line with several cells counts.
    rows = (re.split(r"[,;|\t]", line.replace('"', "")) for line in lines)
    return next((row for row in rows if len(row) > 1), [])


RESULT_TABLE = FileKind("table of results", _holds_a_result)


def check_table_suffix(path: PathLike | None) -> None:
    """Refuses a name that promises a format which is not written."""
    if path is not None and Path(path).suffix.lower() in _NOT_WRITTEN:
        raise InputError(f"cannot write {path}: tables are written as .csv, .csv.gz, .tsv or .parquet")


def write_table(
    frames: pd.DataFrame | Iterable[pd.DataFrame], path: PathLike | None, readers: Readers = EVERYONE
) -> None:
    """Writes one frame, or many with the same columns one at a time, without the index.

    The suffix chooses Parquet or CSV; None means CSV on standard output. In CSV, text that a spreadsheet
    would run as a formula gets a leading apostrophe, which `read_table` removes. A terminal gets
    control characters spelt out. Only `readers` may read the file.
    """
    check_table_suffix(path)
    parts = iter([frames] if isinstance(frames, pd.DataFrame) else frames)
    if path is None:
        _write_text(map(_for_a_terminal, parts) if sys.stdout.isatty() else parts, sys.stdout, ",")
        return
    suffixes = [suffix.lower() for suffix in Path(path).suffixes]
    with replacing(path, TABLE, readers) as draft:
        if suffixes[-1:] in ([".parquet"], [".pq"]):
            _write_parquet(parts, draft)
        else:
            opener = gzip.open if suffixes[-1:] == [".gz"] else open
            with opener(draft, "wt", encoding="utf-8", newline="") as file:
                _write_text(parts, file, "\t" if ".tsv" in suffixes else ",")


def _for_a_terminal(part: pd.DataFrame) -> pd.DataFrame:
    def shown(cells: pd.Series) -> pd.Series:
        is_text = cells.dtype.kind == "O"
        return cells.astype("str").map(spell_out_controls, na_action="ignore") if is_text else cells

    columns = {spell_out_controls(str(name)): shown(cells) for name, cells in part.items()}
    return pd.DataFrame(columns)


def _write_text(parts: Iterator[pd.DataFrame], file: IO[str], separator: str) -> None:
    for number, part in enumerate(parts):
        if number == 0:
            file.write(_lines(pd.DataFrame([part.columns], dtype="str"), separator))
        file.write(_lines(part, separator))


def _lines(rows: pd.DataFrame, separator: str) -> str:
    columns = [_inert(cells) if cells.dtype.kind == "O" else cells for _, cells in rows.items()]
    # Arrow quotes all text or none.
    quote = any(
        cells.str.contains(f'["\r\n{separator}]').any() for cells in columns if cells.dtype.kind == "O"
    )
    options = pyarrow.csv.WriteOptions(
        include_header=False, delimiter=separator, quoting_style="needed" if quote else "none"
    )
    lines = BytesIO()
    pyarrow.csv.write_csv(pa.table(columns, names=list(map(str, rows.columns))), lines, options)
    return lines.getvalue().decode()


def _inert(cells: pd.Series) -> pd.Series:
    text = cells.astype("str")
    formula = text.str.match(_FORMULA)
    return text.mask(formula & ~text.str.fullmatch(_NEGATIVE_NUMBER), "'" + text) if formula.any() else text


def _write_parquet(parts: Iterator[pd.DataFrame], path: Path) -> None:
    first = next(parts, pd.DataFrame())
    schema = pa.Schema.from_pandas(first, preserve_index=False)
    with path.open("wb") as file, pyarrow.parquet.ParquetWriter(file, schema) as writer:
        for part in chain([first], parts):
            writer.write_table(pa.Table.from_pandas(part, schema, preserve_index=False))
