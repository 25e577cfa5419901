"""What a context column holds, told by its name and its content."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, cast, get_args

import pandas as pd

from jqsp_jax.core.column_names import ID_NAMES, is_timestamp_name, normalise, words
from jqsp_jax.core.fields import POSITION, Field, FieldKind, Role
from jqsp_jax.ingest.fields import filled_text
from jqsp_jax.io.numbers import share_of_numbers
from jqsp_jax.io.table import Table

_ROLE_NAMES: dict[Role, str] = {
    "country": r"country(code|name)?|nation|region",
    "system": r"asn?|as(no|num|number|name)|autonomoussystem(number)?",
    "provider": r"provider|vendor|operator|owner|isp",
    "ip": r"ip(v[46])?(addr|address)?",
    "subnet": r"subnet|cidr",
    "host": r"host(name)?|domain",
    "address": r"(wsdl)?(url|uri)|wsdl(address)?",
}
_ROLE_CONTENT: dict[Role, str] = {"address": r"[a-zA-Z][\w+.-]*://.+", "ip": r"\d{1,3}(\.\d{1,3}){3}"}
_CODES = {
    "id",
    "no",
    "number",
    "code",
    "zip",
    "zipcode",
    "postcode",
    "port",
    "version",
    "type",
    "zone",
    "group",
}
_OWNERS = {*ID_NAMES["user"], "office", "site", "agent", "service", "endpoint", "target", "server", "ws"}
_MOSTLY = 0.8


def infer_fields(
    table: Table, columns: Sequence[str], stated: Mapping[str, Literal[FieldKind, Role]] | None = None
) -> tuple[Field, ...]:
    """The fields of these columns, unless their kind or role is `stated`. A role goes to one of them."""
    known = {
        table.find(name): _stated_field(table.find(name) or name, what)
        for name, what in (stated or {}).items()
    }
    fields = [known.get(column) or _infer(column, filled_text(table, column).dropna()) for column in columns]
    holders: dict[Role | None, Field] = {}
    # A region stands in for the country only where no column names the country.
    for field in sorted(
        fields, key=lambda field: (field.name not in known, normalise(field.name).endswith("region"))
    ):
        holders.setdefault(field.role, field)
    return tuple(field if holders[field.role] is field else replace(field, role=None) for field in fields)


def _stated_field(name: str, what: Literal[FieldKind, Role]) -> Field:
    if what in get_args(Role):
        return Field(name, "text" if what == "address" else "category", cast(Role, what))
    return Field(name, cast(FieldKind, what))


def _infer(name: str, cells: pd.Series) -> Field:
    parts = words(name) or [name]
    stem = "".join(parts[1:] if parts[0] in _OWNERS and parts[1:] else parts)

    def mostly(pattern: str) -> bool:
        return bool(cells.str.fullmatch(pattern).mean() >= _MOSTLY)

    # An IP number repeats the IP address, and an unnamed column is a saved row index.
    if cells.empty or re.fullmatch(r"ip(no|num|number)|unnamed\d+", stem):
        return Field(name, "unused")
    if re.fullmatch(r"(geo)?lat(itude)?(deg|degrees)?", stem):
        return Field(name, "latitude")
    if re.fullmatch(r"(geo)?(lon|lng|long|longitude)(deg|degrees)?", stem):
        return Field(name, "longitude")
    roles = [role for role, pattern in _ROLE_CONTENT.items() if mostly(pattern)]
    roles += [role for role, pattern in _ROLE_NAMES.items() if re.fullmatch(pattern, stem)]
    if roles:
        return _stated_field(name, roles[0])
    if share_of_numbers(cells) >= _MOSTLY:
        is_code = parts[-1] in _CODES or cells.str.match(r"0\d").any()
        return Field(name, "category" if is_code else "number")
    if mostly(POSITION) and cells.str.contains(".", regex=False).any():
        return Field(name, "position")
    if is_timestamp_name(name) or mostly(r"\d{4}-\d\d-\d\d.*"):
        return Field(name, "unused")
    if stem in {"tags", "genres"} or cells.str.contains("|", regex=False).mean() >= 0.1:
        return Field(name, "set")
    is_prose = cells.nunique() > _MOSTLY * len(cells) and cells.str.count(" ").mean() >= 2
    return Field(name, "text" if is_prose or parts[-1] in {"title", "description", "summary"} else "category")
