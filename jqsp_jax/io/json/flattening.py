"""Nested objects to flat rows, whose columns are named by dotted paths."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from jqsp_jax.core.credentials import names_a_secret
from jqsp_jax.errors import InputError
from jqsp_jax.io.json.limits import MAX_DEPTH, MAX_PATH_LENGTH, check_size, too_deep

Row = dict[str, Any]

_is_secret = lru_cache(1024)(names_a_secret)


@dataclass(slots=True)
class Field:
    """A place in the records, and the places within it that have been seen so far."""

    path: str
    depth: int = 0
    inner: dict[str, "Field"] = field(default_factory=dict)


class Flattener:
    """Makes the rows of one file, and learns its fields on the way.

    Attributes:
        root: The fields.
        lists: The paths of the lists that were kept as JSON text.
        items: How many items the list that `rows` names has had, or None if no record has had that list.
    """

    def __init__(self, name: str, rows: str | None) -> None:
        self.root = Field("")
        self.lists: dict[str, None] = {}
        self.items: int | None = None
        self._name, self._rows = name, rows
        self._fields = self._number = 0

    def rows(self, record: dict[str, Any], number: int) -> Iterator[Row]:
        """The row of a record, or one for each item of the list that `rows` names."""
        self._number = number
        return self._expand(record, self.root, {})

    def _expand(self, value: Any, place: Field, row: Row) -> Iterator[Row]:
        """Adds an item's fields to its ancestors' `row`, and goes on into the next list on the way."""
        ahead: list[tuple[Field, list[Any]]] = []
        if type(value) is list:
            value = {str(position): cell for position, cell in enumerate(value)}
        if type(value) is dict:
            self._flatten(value, place, row, ahead)
        else:
            row[place.path] = value
        if len(ahead) > 1:
            raise self._ambiguous(ahead[0][0].path)
        place, items = ahead[0] if ahead else (place, [])
        if ahead and (place.path == self._rows or not items):
            self.items = (self.items or 0) + len(items)
        if not items:  # a call that failed may have no items, and must not be lost
            yield row
            return
        check_size(self._name, max(len(items), self.items or 0), len(row) + 1)
        for item in items:
            yield from self._expand(item, place, row.copy())

    def _flatten(
        self, value: dict[str, Any], place: Field, row: Row, ahead: list[tuple[Field, list[Any]]]
    ) -> None:
        known = place.inner
        for key, part in value.items():
            inner = known.get(key) or self._new_field(place, key)
            kind, path = type(part), inner.path
            if kind is dict:
                if path == self._rows:  # some writers leave out the brackets around a single item
                    ahead.append((inner, [part]))
                else:
                    self._flatten(part, inner, row, ahead)
                continue
            if kind is list:
                if f"{self._rows}.".startswith(f"{path}.") and self._rows:
                    ahead.append((inner, part))
                    continue
                part = self._list_text(part, inner)
            if path in row and row[path] is not None:
                if part is not None and part != row[path]:
                    raise self._ambiguous(path)
            else:
                row[path] = part

    def _new_field(self, place: Field, key: str) -> Field:
        self._fields += 1
        check_size(self._name, 0, self._fields)
        if place.depth >= MAX_DEPTH:
            raise too_deep(self._where)
        path = encodable(f"{place.path}.{key}" if place.depth else key)
        if len(path) > MAX_PATH_LENGTH:
            raise InputError(f"{self._where}: a field's name is over {MAX_PATH_LENGTH:,} letters; shorten it")
        place.inner[key] = Field(path, place.depth + 1)
        return place.inner[key]

    def _list_text(self, items: list[Any], place: Field) -> str:
        """A list of texts is a set of members, as in other tables. Any other list stays JSON."""
        if all(type(item) is str for item in items):
            return "|".join(items)
        self.lists[place.path] = None
        return json.dumps(self._without_secrets(items, place.depth), ensure_ascii=False)

    def _without_secrets(self, value: Any, depth: int) -> Any:
        """Columns that are named like a credential are left out later, but these fields get no column."""
        if not isinstance(value, list | dict):
            return value
        if depth >= MAX_DEPTH:
            raise too_deep(self._where)
        if isinstance(value, list):
            return [self._without_secrets(item, depth + 1) for item in value]
        return {
            key: self._without_secrets(part, depth + 1) for key, part in value.items() if not _is_secret(key)
        }

    @property
    def _where(self) -> str:
        return f"{self._name}, row {self._number}"

    def _ambiguous(self, path: str) -> InputError:
        return InputError(
            f"{self._where}: {path!r} is both a key with a dot and a field inside an object, with different "
            "values; rename one"
        )


def encodable(text: str) -> str:
    """JSON can spell half of a character, which UTF-8 cannot hold."""
    return text.encode(errors="backslashreplace").decode()
