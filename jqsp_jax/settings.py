"""Settings are the fields of frozen dataclasses. This file fills them from keywords, text or JSON."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from jqsp_jax.errors import InputError, listing, unknown

T = TypeVar("T")
LARGEST_SIZE = 2**31 - 1  # JAX counts in 32 bits
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def settings_of(config: Any) -> dict[str, Any]:
    """The settings of `config` by name; none unless it is a dataclass."""
    if not is_dataclass(config):
        return {}
    return {field.name: getattr(config, field.name) for field in fields(config) if field.init}


def configure(config: T, changes: Mapping[str, Any]) -> T:
    """`config` with `changes`, each converted to its field's type. A misspelt name is an error."""
    if not changes:
        return config
    known, types = settings_of(config), get_type_hints(type(config))
    converted = {}
    for name, value in changes.items():
        if name not in known:
            raise unknown("setting", name, known)
        try:
            converted[name] = _convert(value, types[name])
        except ValueError as error:
            raise InputError(f"setting {name} cannot be {value!r}: it takes {error}") from None
    return replace(config, **converted)  # type: ignore[type-var]


def require(
    config: object, *, positive: str = "", non_negative: str = "", share: str = "", size: str = ""
) -> None:
    """Checks the ranges of the settings named, with spaces between names.

    A share lies in [0, 1). A size is at most `LARGEST_SIZE`.
    """
    rules = [
        (positive, "above 0", lambda x: x > 0),
        (non_negative, "0 or more", lambda x: x >= 0),
        (share, "at least 0 and below 1", lambda x: 0 <= x < 1),
        (size, f"at most {LARGEST_SIZE:,}", lambda x: x <= LARGEST_SIZE),
    ]
    for names, wanted, holds in rules:
        for name in names.split():
            value = getattr(config, name)
            if value is not None and not all(map(holds, value if isinstance(value, tuple) else [value])):
                raise InputError(f"setting {name} cannot be {value!r}: it must be {wanted}")


def _convert(value: Any, wanted: Any) -> Any:
    origin, options = get_origin(wanted), get_args(wanted)
    if origin in (Union, UnionType) and NoneType in options:
        return None if value is None or value in ("none", "None") else _convert(value, options[0])
    if origin is Literal:
        if value not in options:
            raise ValueError(f"one of {listing(options)}")
        return value
    if origin is tuple:
        parts = value.replace(",", " ").split() if isinstance(value, str) else value
        parts = parts if isinstance(parts, list | tuple) else [parts]
        return tuple(_convert(part, options[0]) for part in parts)
    if wanted is bool:
        if str(value).lower() not in _FLAGS:
            raise ValueError("true or false")
        return _FLAGS[str(value).lower()]
    if wanted in (int, float):
        return _number(value, wanted)
    if isinstance(value, str) and wanted not in (str, Any):
        raise ValueError("a Python object, so set it from Python")
    return value


def _number(value: Any, wanted: type[int | float]) -> int | float:
    fits = isinstance(value, str | (Integral if wanted is int else Real))
    with suppress(ValueError, OverflowError):
        if fits and math.isfinite(number := wanted(value)):
            return number
    raise ValueError("a whole number" if wanted is int else "a finite number")
