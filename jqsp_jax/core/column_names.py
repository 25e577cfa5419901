"""What a column's name says, whatever its case and punctuation."""

import re
from collections.abc import Container, Iterable
from typing import Literal, TypeVar

T = TypeVar("T")
Side = Literal["user", "service"]
SIDES: tuple[Side, Side] = ("user", "service")

# A side's own name comes first, and wins over the others.
ID_NAMES: dict[Side, tuple[str, ...]] = {
    "user": ("user", "client", "probe", "location"),
    "service": ("service", "endpoint", "target", "url", "movie", "item"),
}
_MOMENTS = {"time", "timestamp", "ts", "date", "datetime", "day", "hour", "epoch", "at", "when", "utc"}


def words(name: str) -> list[str]:
    """Splits a column's name into its words, in lower case.

    Examples:
        >>> [words(name) for name in ("[User ID]", "UserID", "user_id")]
        [['user', 'id'], ['user', 'id'], ['user', 'id']]
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    return re.findall(r"[^\W_]+", spaced.casefold())


def normalise(name: str) -> str:
    """The form in which two spellings of one name are equal."""
    return "".join(words(name)) or name


def unused_name(name: str, taken: Container[str]) -> str:
    """`name`, with as many closing underscores as set it apart from those `taken`."""
    return unused_name(f"{name}_", taken) if name in taken else name


def deduplicate_names(columns: Iterable[tuple[str, T]]) -> dict[str, T]:
    """The columns of a result by name. Users choose some names, so a later one may have to give way."""
    named: dict[str, T] = {}
    for name, column in columns:
        named[unused_name(name, named)] = column
    return named


def id_stem(name: str) -> str:
    """The name without a closing `id` or `name`."""
    return re.sub(r"(?<=.)(id|name)$", "", normalise(name))


def names_an_id(name: str) -> bool:
    """Whether a column is named like one of user ids or of service ids."""
    return id_stem(name) in {"id", *ID_NAMES["user"], *ID_NAMES["service"]}


def is_timestamp_name(name: str) -> bool:
    """Whether a column is named like a timestamp: `date`, `start_time`, `created_at`."""
    return not _MOMENTS.isdisjoint([normalise(name), *words(name)[-1:]])
