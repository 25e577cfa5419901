"""Writing files so that an interruption never damages an earlier one."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex

from jqsp_jax.errors import InputError

PathLike = str | os.PathLike[str]

# What is read from a folder given as data: WS-DREAM's files, perhaps one level down, and MovieLens's.
_DATA_SET_FILES = "*.zip *.txt */*.txt *.dat ratings.csv* u.data u.genre u.item u.user"


def as_path(path: PathLike) -> Path:
    """`path` with `~` expanded. `Path.expanduser` would raise for a name such as `~draft.csv`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yields a draft path, with the same suffix, that becomes `path` once the block has finished."""
    target = as_path(path).resolve()
    draft = _draft_of(target)
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):  # it was renamed, or could not be made
            draft.unlink()


def check_output(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuses, before any long work, a path that cannot be written or that is one of the inputs."""
    target = as_path(path)
    try:
        if target.exists() and not target.is_file():
            raise InputError(f"cannot write {path}: it is not a regular file; give a file name")
        if target.exists() and any(map(target.samefile, _files_of(inputs))):
            raise InputError(f"{path} is an input, and writing would destroy it; choose another output")
        (draft := _draft_of(target.resolve())).touch()
        draft.unlink()
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}: {target.parent}") from error


def _draft_of(target: Path) -> Path:
    return target.with_name(f".draft-{token_hex(4)}-{target.name}")


def _files_of(inputs: Iterable[PathLike | None]) -> Iterator[Path]:
    for source in (as_path(source) for source in inputs if source is not None):
        inside = (file for pattern in _DATA_SET_FILES.split() for file in source.glob(pattern))
        yield from filter(Path.exists, inside if source.is_dir() else [source])
