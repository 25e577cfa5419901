"""Typed access to a parsed TOML document, with errors that say where the mistake is."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from typing import Any

from jqsp_jax.errors import InputError, unknown


@contextmanager
def inside(place: str) -> Iterator[None]:
    """Puts `place` before the message of any mistake found in the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def mapping(node: Any, key: str) -> Mapping[str, Any]:
    if not isinstance(node, Mapping):
        raise InputError(f"{key} must be a table, written {{ key = value }}, not {node!r}")
    return node


def record(node: Any, *, required: str = "", optional: str = "") -> Mapping[str, Any]:
    """A table with the keys named, with spaces between names, and no others."""
    known = required.split() + optional.split()
    for key in mapping(node, "this"):
        if key not in known:
            raise unknown("key", str(key), known)
    for key in required.split():
        if key not in node:
            raise InputError(f"the key {key!r} is missing")
    return dict(node)


def items(node: Any, key: str) -> list[Any]:
    if not isinstance(node, list | tuple):
        raise InputError(f"{key} must be a list, written [a, b], not {node!r}")
    return list(node)


def text(node: Any, key: str) -> str:
    """A name or value. Whole numbers and booleans stand for their spelling, as in a table's cells."""
    if not isinstance(node, str | int) or not str(node).strip():
        raise InputError(f"{key} takes text in quotes, not {node!r}")
    return str(node).lower() if isinstance(node, bool) else str(node).strip()


def distinct(node: Any, key: str) -> tuple[str, ...]:
    """A list of names in which none comes twice."""
    names: dict[str, None] = {}
    for name in (text(item, key) for item in items(node, key)):
        if name in names:
            raise InputError(f"{key} repeats {name!r}; list each once")
        names[name] = None
    return tuple(names)


def number(node: Any, key: str) -> float:
    is_number = isinstance(node, Real) and not isinstance(node, bool)
    if not (is_number and abs(node) <= sys.float_info.max):
        raise InputError(f"{key} takes finite numbers, not {node!r}")
    return float(node)


def numbers(node: Any, key: str) -> tuple[float, ...]:
    return tuple(number(item, key) for item in items(node, key))


def positive(node: Any, key: str) -> float:
    if number(node, key) <= 0:
        raise InputError(f"{key} must be positive, not {node!r}")
    return float(node)
