"""Where bytes come from: a file, gzipped or not, the files of a folder, a pipe, or standard input."""

import atexit
import gzip
import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import IO, cast

from jqsp_jax.errors import InputError, listing
from jqsp_jax.files import PathLike, as_path
from jqsp_jax.io.parquet import parquet_parts

logger = logging.getLogger(__name__)

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".log", ".jtl", ".json", ".jsonl", ".ndjson", ".xlsx")
_GZIP = b"\x1f\x8b"


def is_standard_input(source: object) -> bool:
    """Whether this is `-`. A file of that name is `./-`."""
    return isinstance(source, str | os.PathLike) and os.fspath(source) == "-"


def source_name(source: PathLike) -> str:
    """What messages call a file."""
    return "standard input" if is_standard_input(source) else str(source)


def files_in(folder: Path) -> list[Path]:
    """The tables in a folder, in the order of their names. A folder of Parquet files is itself one table."""
    if any(parquet_parts(folder)):
        return [folder]
    entries = sorted(folder.glob("[!._~]*"))
    files = [entry for entry in entries if entry.is_file() and _is_named_like_a_table(entry)]
    if not files:
        raise InputError(
            f"{folder} is a folder with no file that ends in {listing(TABLE_SUFFIXES)} or .parquet; "
            "name the files themselves"
        )
    if others := sorted(set(entries) - set(files)):
        logger.info(f"{folder}: not read, unless you name them: {listing(entry.name for entry in others)}")
    return files


def _is_named_like_a_table(file: Path) -> bool:
    """Rotated logs count too, such as `probes.log.2.gz`."""
    suffixes = [suffix for suffix in map(str.lower, file.suffixes) if not suffix[1:].isdigit()]
    return "".join(suffixes).removesuffix(".gz").endswith(TABLE_SUFFIXES)


@contextmanager
def open_bytes(source: PathLike) -> Iterator[IO[bytes]]:
    """The unpacked bytes from their start, in a stream that can go back to it."""
    with ExitStack() as stack:
        if is_standard_input(source):
            if sys.stdin is None or sys.stdin.isatty():
                raise InputError("`-` stands for standard input, but nothing is piped in; name a file")
            file = _kept_input(sys.stdin.buffer)
        elif (path := as_path(source)).is_fifo():
            file = _kept_pipe(path, path.stat().st_ino)
        else:
            file = stack.enter_context(path.open("rb"))
        file.seek(0)
        is_packed = file.read(len(_GZIP)) == _GZIP
        file.seek(0)
        yield cast(IO[bytes], stack.enter_context(gzip.open(file, "rb"))) if is_packed else file


@cache
def _kept_input(stream: IO[bytes]) -> IO[bytes]:
    """A stream can be read only once, so a copy is kept in a private file that has no name."""
    copy = tempfile.TemporaryFile()  # noqa: SIM115 (it is open until the process ends)
    atexit.register(copy.close)
    shutil.copyfileobj(stream, copy)
    return copy


@cache
def _kept_pipe(path: Path, inode: int) -> IO[bytes]:
    """The same for a pipe with a name, such as a shell's `<(command)`. The inode tells two of them apart."""
    with path.open("rb") as stream:
        return _kept_input(stream)
