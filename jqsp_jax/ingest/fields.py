"""What a context column holds, told by its name and its content."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from jqsp_jax.core.column_names import ID_NAMES, is_timestamp_name, normalise, words
from jqsp_jax.core.fields import POSITION, Field, FieldKind, Role
from jqsp_jax.errors import InputError
from jqsp_jax.io.numbers import BLANKS, share_of_numbers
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
_LIMITS = {"latitude": 90, "longitude": 360}
_MOSTLY = 0.8


def infer_fields(table: Table, columns: list[str]) -> tuple[Field, ...]:
    """The fields of these columns. A role goes to one of them."""
    fields = [_infer(column, _filled(table, column).dropna()) for column in columns]
    holders: dict[Role | None, Field] = {}
    # A region stands in for the country only where no column names the country.
    for field in sorted(fields, key=lambda field: normalise(field.name).endswith("region")):
        holders.setdefault(field.role, field)
    return tuple(field if holders[field.role] is field else replace(field, role=None) for field in fields)


def read_field(table: Table, column: str, kind: FieldKind) -> pd.Series:
    """A column as `Nodes` keeps it: text, in which numbers have one spelling."""
    if kind == "position":
        text = _filled(table, column)
        degrees = text.str.extract(POSITION).astype(float).abs()
        valid = (degrees["latitude"] <= _LIMITS["latitude"]) & (degrees["longitude"] <= _LIMITS["longitude"])
        _refuse(
            table, column, np.asarray(text.notna() & ~valid), "a latitude and a longitude, as in 48.1_11.6"
        )
        return text
    if kind not in ("number", "latitude", "longitude"):
        return _filled(table, column)
    values = table.numbers(column)
    values[np.isinf(values)] = np.nan
    if limit := _LIMITS.get(kind):
        _refuse(table, column, np.abs(values) > limit, f"a {kind} in degrees, from -{limit} to {limit}")
    return pd.Series(values).astype("str").str.removesuffix(".0")


def _refuse(table: Table, column: str, bad: np.ndarray, expected: str) -> None:
    if bad.any():
        row = int(bad.argmax())
        raise InputError(f"{table.where(row, column)}: {table.text(column)[row][:60]!r} is not {expected}")


def _filled(table: Table, column: str) -> pd.Series:
    text = table.text(column)
    return text.mask(text.str.lower().isin(BLANKS))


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
        return Field(name, "text" if roles[0] == "address" else "category", roles[0])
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
