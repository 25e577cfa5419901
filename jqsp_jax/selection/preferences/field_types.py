"""The types of a net's fields, with the conversions and checks that pydantic applies to them."""

from collections import Counter
from collections.abc import Mapping, Set
from typing import Annotated, Any, ClassVar, TypeVar

from annotated_types import Gt
from pydantic import AfterValidator, AllowInfNan, BeforeValidator, ConfigDict, Strict, model_validator

T = TypeVar("T")


def _as_name(value: Any) -> str:
    if not isinstance(value, str | int) or not str(value).strip():
        raise ValueError(f"it should be text in quotation marks, not {value!r}")
    return str(value).lower() if isinstance(value, bool) else str(value).strip()


def _refuse_set(value: Any) -> Any:
    if isinstance(value, Set):
        raise ValueError("it should be a list, not a set, which has no order")
    return value


def _refuse_repeats(names: tuple[str, ...]) -> tuple[str, ...]:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"it repeats {name!r}; list each once")
    return names


def _refuse_empty(names: tuple[str, ...]) -> tuple[str, ...]:
    if not names:
        raise ValueError("it is empty; list every value, best first")
    return names


Ordered = Annotated[tuple[T, ...], BeforeValidator(_refuse_set)]
"""A list in a document."""
Name = Annotated[str, BeforeValidator(_as_name)]
"""A name or a value. Whole numbers and booleans stand for their spelling, as in the cells of a table."""
DistinctNames = Annotated[Ordered[Name], AfterValidator(_refuse_repeats)]
ValueOrder = Annotated[DistinctNames, AfterValidator(_refuse_empty)]
"""The values of an attribute, best first."""
FiniteNumber = Annotated[float, Strict(), AllowInfNan(False)]
Weight = Annotated[FiniteNumber, Gt(0)]


class TomlTable:
    """The base of the dataclasses for the file's tables. It takes any mapping, and refuses unknown keys."""

    __pydantic_config__: ClassVar[ConfigDict] = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _as_dict(cls, table: Any) -> Any:
        return dict(table) if isinstance(table, Mapping) else table
