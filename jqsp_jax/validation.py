"""Checking a document that a user wrote against a dataclass, with pydantic, in the library's own words."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar, cast, get_args, get_type_hints

from jqsp_jax.errors import InputError, unknown

if TYPE_CHECKING:
    from pydantic import TypeAdapter

T = TypeVar("T")
KeyPath = Sequence[str | int]
"""The keys and list positions that lead to a part of a document."""
_WORDS = {
    "Input should": "it should",
    "valid tuple": "list",
    "valid list": "list",
    "valid dictionary": "table",
    "valid integer": "whole number",
    "a valid boolean": "true or false",
    "a valid string": "text in quotation marks",
    "valid number": "number",
}


def _dotted(path: KeyPath) -> str:
    return ".".join(map(str, path))


def validated(kind: type[T], document: Any, name: str, describe: Callable[[KeyPath], str] = _dotted) -> T:
    """Builds a dataclass, and those inside it, from nested dicts and lists.

    Args:
        kind: The dataclass.
        document: Its fields by name.
        name: What messages call the document.
        describe: Puts the place of a mistake into words.

    Raises:
        InputError: With the place of the first mistake.
    """
    from pydantic import ValidationError  # slow to import, and most commands read no document

    try:
        return cast(T, _type_adapter(cast(Any, kind)).validate_python(document))
    except ValidationError as errors:
        # A misspelt key is also a missing key, but only the misspelling tells the user what to change.
        error = min(errors.errors(), key=lambda error: error["type"] == "missing")
        place = [key for key in error["loc"] if key != "[key]"]  # pydantic's mark for a key of the wrong type
        if error["type"] == "unexpected_keyword_argument":
            problem = str(unknown("key", str(place[-1]), _keys_at(kind, place[:-1])))
            place.pop()
        elif error["type"] == "value_error":
            problem = str(error["ctx"]["error"])
        elif error["type"] == "dataclass_type":
            problem = f"it should be a table, not {error['input']!r}"
        elif error["type"] == "missing":
            problem = f"the key {place.pop()!r} is missing"
        else:
            problem = f"{expectation(error)}, not {error['input']!r}"
        raise InputError(": ".join(filter(None, [name, describe(place), problem]))) from None


def validate_fields(instance: Any, names: Sequence[str]) -> None:
    """Converts these fields of a frozen dataclass to their annotated types, from its `__post_init__`.

    Raises:
        InputError: If a value does not fit its field.
    """
    hints = _field_types(cast(Any, type(instance)))
    for name in names:
        object.__setattr__(instance, name, validated(hints[name], getattr(instance, name), name))


@cache
def _field_types(kind: Any) -> dict[str, Any]:
    return get_type_hints(kind, include_extras=True)


@cache
def _type_adapter(kind: Any) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter

    return TypeAdapter(kind)


def expectation(error: Mapping[str, Any]) -> str:
    """What one of pydantic's errors asks for, such as "it should be greater than 0"."""
    message: str = error["msg"].partition(", unable")[0].partition(", got")[0]
    for theirs, ours in _WORDS.items():
        message = message.replace(theirs, ours)
    return message


def _keys_at(kind: Any, place: KeyPath) -> list[str]:
    """The fields of the dataclass that this path of keys leads to."""
    if is_dataclass(kind):
        if not place:
            return [field.name for field in fields(kind)]
        return _keys_at(get_type_hints(kind)[str(place[0])], place[1:])
    is_container = getattr(kind, "__origin__", None) in (Mapping, dict, tuple, list)
    return [key for inner in get_args(kind) for key in _keys_at(inner, place[1:] if is_container else place)]
