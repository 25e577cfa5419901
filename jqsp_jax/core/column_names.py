"""What a column's name says, whatever its case and punctuation."""

import re
from collections import Counter
from collections.abc import Collection, Container, Iterable
from typing import Literal, TypeVar

T = TypeVar("T")
Side = Literal["user", "service"]
SIDES: tuple[Side, Side] = ("user", "service")

# A side's own name comes first, and wins over the others.
ID_NAMES: dict[Side, tuple[str, ...]] = {
    "user": ("user", "client", "probe", "location"),
    "service": ("service", "endpoint", "target", "url", "movie", "item"),
}
_SPELT_OUT = {"lat": "latitude", "lon": "longitude", "lng": "longitude", "long": "longitude"}
_MOMENTS = {"time", "timestamp", "ts", "date", "datetime", "day", "hour", "epoch", "at", "when", "utc"}


def words(name: str) -> list[str]:
    """`[User ID]`, `UserID` and `user_id` all give `["user", "id"]`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    return re.findall(r"[^\W_]+", spaced.casefold())


def normalise(name: str) -> str:
    """The form in which two spellings of one name are equal."""
    return "".join(words(name)) or name


def synonyms(wanted: Iterable[str], offered: Collection[str], owners: Container[str]) -> dict[str, str]:
    """Pairs names that differ by an opening owner, as `probe_lat` and `Latitude` do, unless more fit."""

    def bare(name: str) -> tuple[str, ...]:
        parts = words(name)
        return tuple(_SPELT_OUT.get(word, word) for word in parts[len(parts) > 1 and parts[0] in owners :])

    fits = [(one, other) for one in wanted for other in offered if bare(one) == bare(other)]
    uses = Counter(bare(one) for one, _ in fits)
    return {one: other for one, other in fits if uses[bare(one)] == 1}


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
    return id_stem(name) in {"id", *ID_NAMES["user"], *ID_NAMES["service"]}


def is_timestamp_name(name: str) -> bool:
    """Whether a column is named like a timestamp: `date`, `start_time`, `created_at`."""
    return not _MOMENTS.isdisjoint([normalise(name), *words(name)[-1:]])
