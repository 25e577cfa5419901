"""Settings are the fields of frozen dataclasses. pydantic converts and checks their values."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cache
from inspect import get_annotations
from types import NoneType, SimpleNamespace, UnionType
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Literal,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

import numpy as np
from annotated_types import Ge, Gt, Le, Lt

from jqsp_jax.errors import InputError, unknown
from jqsp_jax.validation import expectation

if TYPE_CHECKING:
    from pydantic import TypeAdapter

T = TypeVar("T")
LARGEST_SIZE = 2**31 - 1  # JAX counts in 32 bits

Size = Annotated[int, Gt(0), Le(LARGEST_SIZE)]
"""A width, a length or a number of steps."""
Count = Annotated[int, Ge(0), Le(LARGEST_SIZE)]
"""A size that may be 0."""
Positive = Annotated[float, Gt(0)]
NonNegative = Annotated[float, Ge(0)]
Fraction = Annotated[float, Ge(0), Lt(1)]
"""From 0 up to, but not including, 1."""


@dataclass(frozen=True)
class Settings:
    """A base for a frozen dataclass of settings, which converts and checks them when it is made.

    Each field's annotation says what it takes. A limit is written with `typing.Annotated` and
    `annotated_types`; `jqsp_jax.settings` has `Size`, `Count`, `Positive`, `NonNegative` and `Fraction`.
    A setting with several values is a `tuple`.

    Raises:
        InputError: If a value does not fit its field.

    Examples:
        >>> from dataclasses import dataclass
        >>> import jqsp_jax as jq
        >>> from jqsp_jax.settings import Size
        >>> @dataclass(frozen=True)
        ... class Mine(jq.Settings):
        ...     width: Size = 8
        >>> Mine(width="16")
        Mine(width=16)
        >>> Mine(width=0)
        Traceback (most recent call last):
        jqsp_jax.errors.InputError: setting width cannot be 0: it should be greater than 0
    """

    def __post_init__(self) -> None:
        for name, value in settings_of(self).items():
            object.__setattr__(self, name, _converted(type(self), name, value))


def settings_of(config: Any) -> dict[str, Any]:
    """The settings of `config` by name; none unless it is a dataclass."""
    if not is_dataclass(config):
        return {}
    return {field.name: getattr(config, field.name) for field in fields(config) if field.init}


def configure(config: T, changes: Mapping[str, Any]) -> T:
    """Changes some settings of any dataclass.

    Args:
        config: The dataclass.
        changes: New values by name. Each may be text, as on the command line.

    Returns:
        A copy of `config` with each value converted to its field's type.

    Raises:
        InputError: If a name is misspelt, or a value does not fit.
    """
    if not changes:
        return config
    known = settings_of(config)
    for name in changes:
        if name not in known:
            raise unknown("setting", name, known)
    converted = {name: _converted(type(config), name, value) for name, value in changes.items()}
    return replace(config, **converted)  # type: ignore[type-var]


def _converted(owner: type, name: str, value: Any) -> Any:
    default = getattr(owner, name, NotImplemented)
    if value is default or (isinstance(value, str | int | float) and repr(value) == repr(default)):
        return value  # which spares a baseline with its defaults the import of pydantic
    hint = _hint(owner, name)
    if isinstance(value, str) and get_origin(hint) in (Union, UnionType):
        # Text cannot be code, so of a choice between a name and a function only the name is left.
        hint = next(filter(_is_plain, [hint, *get_args(hint)]), hint)
    if not _is_plain(hint):
        if isinstance(value, str) and hint is not Any:
            raise InputError(
                f"setting {name} cannot be {value!r}: it takes a Python object, so set it from Python"
            )
        return value
    from pydantic import ValidationError

    try:
        return _adapter(hint).validate_python(_from_text(value, hint))
    except ValidationError as errors:
        raise InputError(f"setting {name} cannot be {value!r}: {expectation(errors.errors()[0])}") from None


def _hint(owner: type, name: str) -> Any:
    """The type of one field. The others are left alone, because they may name what only mypy imports."""
    defining = next(base for base in owner.__mro__ if name in get_annotations(base))
    alone = SimpleNamespace(__annotations__={name: get_annotations(defining)[name]})
    visible = dict(vars(defining)) | vars(sys.modules[defining.__module__])
    try:
        return get_type_hints(alone, visible, include_extras=True)[name]
    except NameError:
        return object


@cache
def _adapter(hint: Any) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter

    return TypeAdapter(hint, config={"allow_inf_nan": False})


def _is_plain(hint: Any) -> bool:
    """Whether a type holds only numbers, flags and text, and no code such as a Flax module."""
    origin = get_origin(hint)
    if origin is Annotated:
        return _is_plain(get_args(hint)[0])
    if origin in (Union, UnionType, tuple):
        return all(map(_is_plain, get_args(hint)))
    return origin is Literal or hint in (int, float, bool, str, NoneType, ...)


def _from_text(value: Any, hint: Any) -> Any:
    """The spellings of the command line that pydantic lacks: `none`, `2` as a choice, `64 32` as a tuple."""
    choices = get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]
    if isinstance(value, str) and value.lower() == "none" and NoneType in choices:
        return None
    literals = {
        str(one): one for choice in choices if get_origin(choice) is Literal for one in get_args(choice)
    }
    if isinstance(value, str) and value in literals:
        return literals[value]
    if value is None or not any(get_origin(choice) is tuple for choice in choices):
        return value
    if isinstance(value, str):
        return value.replace(",", " ").split()
    return list(value) if isinstance(value, Sequence | np.ndarray) else [value]
