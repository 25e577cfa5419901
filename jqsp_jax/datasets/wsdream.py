"""WS-DREAM dataset 1: two matrices and two context tables, in a folder or a zip."""

import lzma
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path, PurePosixPath
from typing import IO
from zipfile import BadZipFile, ZipFile

import numpy as np
from jaxtyping import Float

from jqsp_jax.core.attributes import Attribute
from jqsp_jax.core.column_names import Side
from jqsp_jax.core.file_format import FileFormat
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.nodes import Nodes
from jqsp_jax.core.schema import Schema
from jqsp_jax.errors import InputError, listing
from jqsp_jax.ingest.context import join_context
from jqsp_jax.io.csv import read_text_table
from jqsp_jax.readers import Readers

MAX_MEMBER_BYTES = 1 << 26  # room for five times the official 339 x 5,825 cells
MAX_SIDE = 200_000  # rows, or columns
TIMEOUT_SECONDS = 20
ARCHIVE = "wsdream_dataset1.zip"

_MATRICES = {"rtMatrix.txt": Attribute("rt", "time", "s"), "tpMatrix.txt": Attribute("tp", "rate", "kbps")}
_LISTS: dict[Side, str] = {"user": "userlist.txt", "service": "wslist.txt"}
_FILES = {name.lower(): name for name in (*_MATRICES, *_LISTS.values())}
# The lists were published in Latin-1, and have too few accents to show it.
_LIST_FORMAT = FileFormat(encoding="cp1252")
ZIP_DAMAGE = (OSError, BadZipFile, EOFError, RuntimeError, UnicodeError, zlib.error, lzma.LZMAError)


def is_wsdream(path: Path) -> bool:
    """Whether `path` is a zip, or a folder that holds the archive or a matrix."""
    names = {file.name.lower() for depth in ("*", "*/*") for file in path.glob(depth)}
    return path.suffix.lower() == ".zip" or not names.isdisjoint([ARCHIVE, *map(str.lower, _MATRICES)])


def read_wsdream(path: Path, encoding: str | None = None) -> Measurements:
    """Reads whichever of the four files are there. Ids are row and column numbers, from 0."""
    files, readers = _read_files(path)
    if not files and (path / ARCHIVE).is_file():  # the folder that it was downloaded into
        return read_wsdream(path / ARCHIVE, encoding)
    matrices = {name: _matrix(files[name], f"{path}/{name}") for name in _MATRICES if name in files}
    if not matrices:
        raise InputError(
            f"{path} holds no {' or '.join(_MATRICES)}; give a WS-DREAM folder or zip, or a table"
        )
    shapes = {name: "{} x {}".format(*matrix.shape) for name, matrix in matrices.items()}
    if len(set(shapes.values())) > 1:
        sizes = " and ".join(f"{name} is {shape}" for name, shape in shapes.items())
        raise InputError(f"{path}: {sizes}; the matrices must have one shape")
    for name, matrix in matrices.items():
        matrix[_MATRICES[name].unmeasured(matrix)] = np.nan
        if _MATRICES[name].kind == "time":
            matrix[matrix >= TIMEOUT_SECONDS] = np.nan
    cube = np.stack([matrix.T for matrix in matrices.values()], axis=-1)
    service, user = np.nonzero(~np.isnan(cube).all(axis=-1))
    if not len(user):
        raise InputError(f"{path}: no cell of the matrices holds a measured value")

    def nodes(side: Side, count: int) -> Nodes:
        numbered = Nodes.of(np.arange(count))
        name = _LISTS[side]
        if name not in files:
            return numbered
        table = read_text_table(files[name], f"{path}/{name}", encoding, _LIST_FORMAT)
        return join_context(numbered, table, side, Schema(), first=True)

    return Measurements(
        nodes("user", cube.shape[1]),
        nodes("service", cube.shape[0]),
        tuple(_MATRICES[name] for name in matrices),
        user.astype(np.int32),
        service.astype(np.int32),
        cube[service, user],
        readers=readers,
    )


def _read_files(path: Path) -> tuple[dict[str, bytes], Readers]:
    try:
        if path.is_dir():
            names = [file.relative_to(path).as_posix() for depth in ("*", "*/*") for file in path.glob(depth)]
            files = _read_members(path, names, lambda name: (path / name).open("rb"))
            own = [path / name for name in names if PurePosixPath(name).name.lower() in _FILES]
            return files, Readers.of(path, *own)
        with ZipFile(path) as archive:
            return _read_members(path, archive.namelist(), archive.open), Readers.of(path)
    except FileNotFoundError as error:
        raise InputError(f"{path}: no such file") from error
    except ZIP_DAMAGE as error:
        raise InputError(
            f"cannot read {path}: it is damaged or not a zip ({error}); fetch it again"
        ) from error


def _read_members(path: Path, names: Iterable[str], opener: Callable[[str], IO[bytes]]) -> dict[str, bytes]:
    """The data set's files, from the outermost folder that holds a matrix. Nothing else is unpacked."""
    members = {name: PurePosixPath(name.replace("\\", "/").lower()) for name in names}
    folders = {member.parent for member in members.values() if _FILES.get(member.name) in _MATRICES}
    outermost = sorted(f for f in folders if len(f.parts) == min(len(other.parts) for other in folders))
    if len(outermost) > 1:
        raise InputError(f"{path} holds several data sets ({listing(outermost)}); give the folder of one")
    files = {}
    for name, member in members.items():
        if member.name in _FILES and member.parent in outermost:
            with opener(name) as file:
                files[_FILES[member.name]] = content = file.read(MAX_MEMBER_BYTES + 1)
            if len(content) > MAX_MEMBER_BYTES:
                raise InputError(f"{path}: {name} is over {MAX_MEMBER_BYTES >> 20} MiB; use a Parquet table")
    return files


def _matrix(content: bytes, name: str) -> Float[np.ndarray, "user service"]:
    rows: list[np.ndarray] = []
    for number, line in enumerate(content.removeprefix(b"\xef\xbb\xbf").splitlines(), start=1):
        if not (cells := line.split(maxsplit=MAX_SIDE)):
            continue
        if max(len(cells), len(rows) + 1) > MAX_SIDE:
            raise InputError(f"{name} has over {MAX_SIDE:,} rows or columns; use a Parquet table")
        if rows and len(cells) != len(rows[0]):
            raise InputError(
                f"{name}, row {number}: {len(cells)} values, but the first row has {len(rows[0])}"
            )
        try:
            rows.append(np.fromiter(map(float, cells), np.float64, len(cells)))
        except ValueError as error:
            raise InputError(
                f"{name}, row {number}: {str(error)[:90]}; write -1 for a missing value"
            ) from error
    if not rows:
        raise InputError(f"{name} is empty; it needs a row of values per user")
    return np.stack(rows)
