"""Writing files so that nothing is lost: not to an interruption, and not to a mistyped name."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex
from typing import NamedTuple

from jqsp_jax.drafts import unfinished
from jqsp_jax.errors import InputError
from jqsp_jax.readers import EVERYONE, Readers

PathLike = str | os.PathLike[str]

# What is read from a folder given as data: WS-DREAM's files, MovieLens's, and the parts of a Parquet table.
_DATA_SET_FILES = (
    "*.zip",
    "*.txt",
    "*/*.txt",
    "*.dat",
    "ratings.csv*",
    "u.data",
    "u.genre",
    "u.item",
    "u.user",
    "*.parquet",
    "*=*/**/*.parquet",
)
_OWNER_ONLY = 0o600


class FileKind(NamedTuple):
    """A kind of file that the library writes.

    Attributes:
        name: What messages call it, such as "model file".
        matches: Tells whether an existing file, which is not empty, is of this kind.
    """

    name: str
    matches: Callable[[Path], bool]


def as_path(path: PathLike) -> Path:
    """`path` with `~` expanded. `Path.expanduser` would raise for a name such as `~draft.csv`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextmanager
def replacing(path: PathLike, kind: FileKind | None = None, readers: Readers = EVERYONE) -> Iterator[Path]:
    """Yields a draft path, with the same suffix, that becomes `path` once the block has finished.

    Args:
        path: The file to write. If it exists, it keeps its permissions, as far as `readers` allow.
        kind: What is being written. An existing file of another kind is not replaced.
        readers: Who may read the data that goes into the file. Nobody else can read it, or its draft.

    Raises:
        InputError: If the file cannot be written, or holds something of another kind.
    """
    target = as_path(path).resolve()
    draft = _draft_of(target)
    try:
        _check_kind(path, kind)
        if target.exists():
            mode = stat.S_IMODE(target.stat().st_mode)
            readers &= Readers.of(target)
        else:
            mode = _mode_of_a_new_file(target)
        with unfinished(draft):
            draft.touch(_OWNER_ONLY, exist_ok=False)
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            readers.admit(draft, mode)
            draft.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):  # it was renamed, or could not be made
            draft.unlink()


def check_output(
    path: PathLike, inputs: Iterable[PathLike | None] = (), kind: FileKind | None = None
) -> None:
    """Refuses, before any long work, a path that cannot be written, is an input, or holds another kind."""
    target = as_path(path)
    try:
        if target.exists() and any(map(target.samefile, _files_of(inputs))):
            raise InputError(f"{path} is an input, and writing would destroy it; choose another output")
        _check_kind(path, kind)
        _mode_of_a_new_file(target.resolve())
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}: {target.parent}") from error


@contextmanager
def exclusive(path: PathLike) -> Iterator[None]:
    """Makes other processes wait at their own `exclusive(path)` until the block ends. It may be nested."""
    from filelock import FileLock

    target = as_path(path).resolve()
    lock = FileLock(target.with_name(f".lock-{target.name}"), is_singleton=True)
    try:
        target.parent.stat()  # or the lock would make the folder
        lock.acquire()
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error
    try:
        with unfinished(Path(lock.lock_file)):
            yield
    finally:
        if lock.lock_counter == 1:
            with suppress(OSError):  # Windows refuses, and there the lock removes its own file
                Path(lock.lock_file).unlink()
        lock.release()


def make_folder(path: Path) -> None:
    """Makes a folder and its parents, unless they exist."""
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {path}: {error.strerror}") from error


def _check_kind(path: PathLike, kind: FileKind | None) -> None:
    target = as_path(path)
    if not target.exists():
        return
    if not target.is_file():
        raise InputError(f"cannot write {path}: it is not a regular file; give a file name")
    if kind is not None and target.stat().st_size and not kind.matches(target):
        raise InputError(
            f"{path} is not a {kind.name}, and writing would destroy it; choose another output, "
            "or delete the file first"
        )


def _mode_of_a_new_file(target: Path) -> int:
    """Makes an empty file and removes it, since the umask cannot be read without changing it."""
    trial = _draft_of(target)
    with unfinished(trial):
        trial.touch(exist_ok=False)
        try:
            return stat.S_IMODE(trial.stat().st_mode)
        finally:
            trial.unlink()


def _draft_of(target: Path) -> Path:
    return target.with_name(f".draft-{token_hex(4)}-{target.name}")


def _files_of(inputs: Iterable[PathLike | None]) -> Iterator[Path]:
    for source in (as_path(source) for source in inputs if source is not None):
        inside = (file for pattern in _DATA_SET_FILES for file in source.glob(pattern))
        yield from filter(Path.exists, inside if source.is_dir() else [source])
