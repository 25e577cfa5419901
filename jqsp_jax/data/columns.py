"""Which column of a table plays which part."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jqsp_jax.data.attributes import AVAILABILITY, Attribute, kind_of
from jqsp_jax.data.names import ID_NAMES, SIDES, Side, id_stem, key
from jqsp_jax.data.numerals import NO_NUMBER
from jqsp_jax.data.tables import Table
from jqsp_jax.errors import InputError, listing, unknown

Aggregate = Literal["median", "mean", "p95"]

_SUCCESS_NAMES = {"success", "ok", "up", "succeeded", "successful", "issuccess", "isok", "isup"}
_SUCCEEDED = ("1", "1.0", "1,0", "true", "t", "yes", "y", "ok", "up", "success", "pass")
_FAILED = (
    "0",
    "0.0",
    "0,0",
    "false",
    "f",
    "no",
    "n",
    "down",
    "fail",
    "failed",
    "failure",
    "error",
    "timeout",
)


@dataclass(frozen=True)
class Layout:
    """How a table of measurements was read, so that later files are read the same way.

    Attributes:
        user, service: The id columns.
        success: The column that tells whether a call succeeded.
        aggregate: How the repeated measurements of a pair were combined.
        user_context, service_context: The columns that described a user, or a service.
    """

    user: str = "user"
    service: str = "service"
    success: str | None = None
    aggregate: Aggregate = "median"
    user_context: tuple[str, ...] = ()
    service_context: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.aggregate not in get_args(Aggregate):
            raise unknown("aggregate", str(self.aggregate), get_args(Aggregate))

    def id_column(self, side: Side) -> str:
        return self.user if side == "user" else self.service

    def context(self, side: Side) -> tuple[str, ...]:
        return self.user_context if side == "user" else self.service_context


def find_column(table: Table, side: Side, name: str | None = None) -> str:
    """The column of user or of service ids: `name` if given, or else the one that is named like it."""
    if name is not None:
        return table.column(name)
    alike = [column for column in table.columns if id_stem(column) in ID_NAMES[side]]
    found = [column for column in alike if id_stem(column) == side] or alike
    # Beside `user_id`, `user_name` only describes the user.
    found = [column for column in found if not key(column).endswith("name")] or found
    if len(found) == 1:
        return found[0]
    problem = f"several {side} columns ({listing(found)})" if found else f"no {side} column"
    raise InputError(
        f"{table.name} has {problem}; its columns are {listing(map(repr, table.columns))}. "
        f"Name one {side!r} in the header row, or choose it with --{side}-column when fitting"
    )


def find_remembered_ids(table: Table, layout: Layout) -> Layout:
    """`layout` with a later table's id columns: the remembered ones, or else those that results have."""
    for names in (layout.user, layout.service), SIDES:
        user, service = map(table.find, names)
        if user and service:
            return replace(layout, user=user, service=service)
    user, service = (table.find(layout.id_column(side)) or find_column(table, side) for side in SIDES)
    if user == service:
        raise InputError(f"{table.name} needs the two id columns {layout.user!r} and {layout.service!r}")
    return replace(layout, user=user, service=service)


def read_ids(table: Table, column: str) -> tuple[Int[np.ndarray, " row"], pd.Index]:
    """As `Table.codes`, for a column in which every row needs an id."""
    codes, ids = table.codes(column)
    if (codes < 0).any():
        raise InputError(
            f"{table.where(int(codes.argmin()), column)}: the id is blank; fill it or drop the row"
        )
    return codes, ids


def find_success(table: Table, name: str | None = None) -> str | None:
    """The column that flags successful calls, if there is one."""
    if name is not None:
        return table.column(name)
    found = [column for column in table.columns if key(column) in _SUCCESS_NAMES]
    if len(found) > 1:
        raise InputError(
            f"{table.name} has several success flags ({listing(found)}); choose one with --success"
        )
    return found[0] if found else None


def read_success(table: Table, column: str) -> Float[np.ndarray, " row"]:
    """1 for a call that succeeded, 0 for one that failed, and NaN where the flag is blank."""
    codes, texts = table.codes(column)
    meaning = dict.fromkeys(_SUCCEEDED, 1.0) | dict.fromkeys(_FAILED, 0.0) | dict.fromkeys(NO_NUMBER, np.nan)
    flags: np.ndarray = np.array([meaning.get(text.lower(), -1.0) for text in texts] + [np.nan])[codes]
    if (flags < 0).any():
        row = int(np.argmax(flags < 0))
        raise InputError(
            f"{table.where(row, column)}: {texts[codes[row]][:60]!r} is not a success flag; "
            "write 1 or 0, true or false, yes or no; or rename the column if it is no flag"
        )
    return flags


def find_attributes(table: Table, layout: Layout, names: str | Sequence[str] | None) -> tuple[Attribute, ...]:
    """The attributes with these names, or else those whose columns are named like a measure of quality."""
    free = [column for column in table.columns if column not in (layout.user, layout.service, layout.success)]
    offered = {column: Attribute(column, kind_of(column)) for column in free}
    if layout.success is not None and table.find(AVAILABILITY.name) in (None, layout.success):
        offered[AVAILABILITY.name] = AVAILABILITY
    if names is None:
        found = [attribute for attribute in offered.values() if attribute.kind != "other"]
    else:
        found = []
        for name in map(str.strip, names.split(",") if isinstance(names, str) else names):
            column = table.find(name) or key(name)
            if (attribute := offered.get(AVAILABILITY.name if column == layout.success else column)) is None:
                raise unknown("attribute", name, offered, f"{table.name} has: {listing(table.columns)}")
            found.append(attribute)
    if not found:
        raise InputError(
            f"{table.name} has no column named like response time, throughput, reliability or availability; "
            f"its columns are {listing(map(repr, table.columns))}. Name the measured ones with --attributes"
        )
    if taken := [attribute.name for attribute in found if attribute.name in SIDES]:
        raise InputError(f"{table.name}, column {taken[0]!r}: results keep that name for ids; rename it")
    return tuple(dict.fromkeys(found))
