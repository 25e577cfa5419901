"""Writing files so that an interruption never damages an earlier one."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryFile

from jqsp_jax.errors import InputError

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yields a draft path, with the same suffix, that becomes `path` once the block has finished."""
    target = Path(path).resolve()
    draft = target.with_name(f".draft-{token_hex(4)}-{target.name}")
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
        draft.unlink(missing_ok=True)


def check_output(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuses, before any long work, a path that cannot be written or that is one of the inputs."""
    target = Path(path)
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {path}: it is not a regular file; give a file name")
    for source in (Path(source) for source in inputs if source is not None):
        tables = source.glob("*.txt") if source.is_dir() else [source]
        if target.exists() and any(table.exists() and target.samefile(table) for table in tables):
            raise InputError(f"{path} is an input, and writing would destroy it; choose another output")
    try:
        TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}: {target.parent}") from error
