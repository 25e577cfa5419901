"""The unfinished files of this process, so that it can end at once and leave none behind."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_unfinished: list[Path] = []


@contextmanager
def unfinished(path: Path) -> Iterator[None]:
    """Marks `path`, which need not exist yet, as a file for `discard_all` while the block runs."""
    _unfinished.append(path)
    try:
        yield
    finally:
        _unfinished.remove(path)


def discard_all() -> None:
    """Deletes every unfinished file. Any thread may call it."""
    for path in _unfinished.copy():
        with suppress(OSError):  # it was renamed, or not yet made
            path.unlink()
