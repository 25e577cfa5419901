"""Checking a document that a user wrote against a dataclass, with pydantic, in the library's own words."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar, get_args, get_type_hints

from jqsp_jax.errors import InputError, unknown

T = TypeVar("T")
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


def validated(kind: type[T], document: Any, name: str) -> T:
    """Builds a dataclass, and those inside it, from nested dicts and lists.

    Args:
        kind: The dataclass.
        document: Its fields by name.
        name: What messages call the document.

    Raises:
        InputError: With the place of the first mistake.
    """
    from pydantic import TypeAdapter, ValidationError  # slow to import, and most commands read no document

    try:
        return TypeAdapter(kind).validate_python(document)
    except ValidationError as errors:
        error = errors.errors()[0]
        place = [str(part) for part in error["loc"]]
        if error["type"] == "unexpected_keyword_argument":
            problem = str(unknown("key", place[-1], _keys_at(kind, place[:-1])))
            place.pop()
        elif error["type"] == "value_error":
            problem = str(error["ctx"]["error"])
        elif error["type"] == "missing":
            problem = f"the key {place.pop()!r} is missing"
        else:
            problem = f"{expectation(error)}, not {error['input']!r}"
        raise InputError(": ".join(filter(None, [name, ".".join(place), problem]))) from None


def expectation(error: Mapping[str, Any]) -> str:
    """What one of pydantic's errors asks for, such as "it should be greater than 0"."""
    message: str = error["msg"].partition(", unable")[0].partition(", got")[0]
    for theirs, ours in _WORDS.items():
        message = message.replace(theirs, ours)
    return message


def _keys_at(kind: Any, place: list[str]) -> list[str]:
    """The fields of the dataclass that this path of keys leads to."""
    if is_dataclass(kind):
        if not place:
            return [field.name for field in fields(kind)]
        return _keys_at(get_type_hints(kind)[place[0]], place[1:])
    is_container = getattr(kind, "__origin__", None) in (Mapping, dict, tuple, list)
    return [key for inner in get_args(kind) for key in _keys_at(inner, place[1:] if is_container else place)]
