"""How much JSON is read. A small file can ask for a huge table, so each limit is checked before the work."""

from jqsp_jax.errors import InputError

MAX_DEPTH = 32
MAX_COLUMNS = 10_000
MAX_PATH_LENGTH = 1_000
MAX_CELLS = 200_000_000
MAX_VALUE_BYTES = 1 << 28
MAX_FILE_BYTES = 1 << 33


def too_deep(place: str) -> InputError:
    """The error for objects and lists that lie too deep within each other."""
    return InputError(
        f"{place}: the JSON is nested over {MAX_DEPTH} levels deep, the limit; export only the fields that "
        "you need"
    )


def check_size(name: str, rows: int, columns: int) -> None:
    """Raises an `InputError` if a table of at least this size is too large."""
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{name} has over {MAX_COLUMNS:,} different fields, the limit; if ids or times are its keys, "
            'write them as values, as in {"service": "a", "rt": 0.1}'
        )
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"{name} makes at least {rows:,} rows of {columns:,} columns, and the limit is {MAX_CELLS:,} "
            "cells; export fewer fields or a shorter time"
        )
