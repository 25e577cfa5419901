"""Where the records are in a file that is one JSON value, if no schema says so."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from jqsp_jax.core.column_names import id_stem, names_an_id
from jqsp_jax.errors import InputError, listing
from jqsp_jax.io.json.limits import MAX_DEPTH, check_size

logger = logging.getLogger(__name__)

_LABELS = "Unnamed: 0"  # what pandas' index is called when it comes from a CSV file
_AS_RECORDS = 'write one object for each row, as pandas does with reset_index().to_json(orient="records")'

Record = dict[str, Any]


def records_of(value: Any, name: str) -> list[Any]:
    """The items of a list, the rows of one of pandas' layouts, a list that an object wraps, or the object."""
    if not isinstance(value, dict) or not value:
        return value if isinstance(value, list) else [value]
    parts = list(value.values())
    if value.keys() == {"schema", "data"} and isinstance(value["data"], list):
        return value["data"]
    if {"columns", "data"} <= value.keys() <= {"columns", "data", "index"} and _all(parts, list):
        records = [named(row, list(map(str, value["columns"])), name) for row in value["data"]]
        return _labelled(value["index"], records, name) if "index" in value else records
    if _all(parts, list) and not any(isinstance(cell, dict | list) for part in parts for cell in part):
        if len(set(map(len, parts))) > 1:
            raise InputError(f"{name} holds lists of different lengths, which are no table; {_AS_RECORDS}")
        return [dict(zip(value, row, strict=True)) for row in zip(*parts, strict=True)]
    if _all(parts, dict) and (keyed := _keyed_records(value, name)) is not None:
        return keyed
    return _unwrapped(value, name)


def named(row: Any, header: Sequence[str] | None, name: str) -> Record:
    """A row that is a list of cells, as an object."""
    if not isinstance(row, list):
        raise InputError(f"{name} holds a bare value where an object should be; {_AS_RECORDS}")
    if header is None:
        raise InputError(
            f"{name} holds lists whose cells have no names; give the names as `header` under [file] in a "
            f"schema, or {_AS_RECORDS}"
        )
    if len(row) != len(header) or len(set(header)) < len(header):
        raise InputError(
            f"{name} has a list of {len(row)} cell(s) for the columns {listing(header)}; give each column "
            "one cell, and a name of its own"
        )
    return dict(zip(header, row, strict=True))


def _all(values: Iterable[Any], kind: type) -> bool:
    return all(isinstance(value, kind) for value in values)


def _are_numbers(labels: Iterable[Any]) -> bool:
    return all(re.fullmatch(r"\d+", str(label)) for label in labels)


def _labelled(labels: Sequence[Any], records: Sequence[Record], name: str) -> list[Record]:
    if not _are_numbers(labels) or len(labels) != len(records):
        raise InputError(
            f"{name} has labels such as {listing(labels[:3])} in place of a column, and does not say what "
            f"they are; {_AS_RECORDS}"
        )
    return [{_LABELS: label, **record} for label, record in zip(labels, records, strict=True)]


def _keyed_records(value: dict[str, Record], name: str) -> list[Record] | None:
    """The rows of an object of objects, which is keyed by row and then by column, or the other way."""
    inner = list(dict.fromkeys(key for part in value.values() for key in part))
    if _are_numbers(inner) and not _are_numbers(value):
        check_size(name, len(inner), len(value))
        return _labelled(inner, [{key: part.get(at) for key, part in value.items()} for at in inner], name)
    if _are_numbers(value) and not _are_numbers(inner):
        return _labelled(list(value), list(value.values()), name)
    if len(inner) < sum(map(len, value.values())):  # the parts of one record would not share their keys
        raise InputError(
            f"{name} is an object of objects, with keys such as {listing(list(value)[:3])} and then "
            f"{listing(inner[:3])}, and does not say which of them are ids; {_AS_RECORDS}"
        )
    return None


def _leaves(value: Record, prefix: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    for key, part in value.items():
        if isinstance(part, dict) and depth < MAX_DEPTH:
            yield from _leaves(part, f"{prefix}{key}.", depth + 1)
        else:
            yield prefix + key, part


def _unwrapped(value: Record, name: str) -> list[Record]:
    """The items of the one list of objects, unless they are only details of a record, such as its packets."""
    fields = dict(_leaves(value))
    lists = {path: part for path, part in fields.items() if isinstance(part, list) and _all(part, dict)}
    # Other fields of a wrapper, such as `status` or `count`, are about the reply and not about a call.
    ids = {
        path: part
        for path, part in fields.items()
        if names_an_id(path) and id_stem(path) != "id" and isinstance(part, str | int)
    }
    tables = [
        path
        for path, items in lists.items()
        if items
        and (len(list(_leaves(items[0]))) >= len(fields) - len(lists) or any(map(names_an_id, items[0])))
    ]
    if len(tables) > 1:
        raise InputError(
            f"{name} holds several lists of objects: {listing(tables)}. Name the one with the rows under "
            f'[file] in a schema, as in rows = "{tables[0]}"'
        )
    if not tables:
        return [] if lists and not ids and not any(lists.values()) else [value]
    logger.info(f"{name}: the rows are the items of {tables[0]!r}")
    return [ids | item for item in lists[tables[0]]]
