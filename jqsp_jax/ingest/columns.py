"""Which column of a table plays which part."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import cast, get_args

import numpy as np
import pandas as pd
from jaxtyping import Int

from jqsp_jax.core.attributes import AVAILABILITY, Attribute, Kind
from jqsp_jax.core.column_names import ID_NAMES, SIDES, Side, id_stem, normalise
from jqsp_jax.core.credentials import names_a_secret
from jqsp_jax.core.schema import Aggregate, Layout
from jqsp_jax.errors import InputError, listing, unknown
from jqsp_jax.ingest.attributes import kind_of
from jqsp_jax.ingest.outcomes import find_outcomes
from jqsp_jax.io.table import Table

# What monitoring tools call the two sides. These count only where no column has a name of `ID_NAMES`.
_RARER_ID_NAMES: dict[Side, str] = {
    "user": r"office|site|agent|source|src|origin|(probe|monitor(ing)?|check)location",
    "service": r"destination|de?st|instance|api|url(full|effective)|(service|endpoint|target)(url|host)",
}


def find_layout(
    table: Table,
    user: str | None,
    service: str | None,
    success: str | None,
    failure: str | None,
    aggregate: Aggregate,
    attributes: Sequence[str] | None,
) -> Layout:
    """The columns with the names given, and otherwise those that are named like their part."""
    if success and failure:
        raise InputError("give either --success or --failure, and not both")
    user, service = find_column(table, "user", user), find_column(table, "service", service)
    if user == service:
        raise InputError(f"{table.name}: column {user!r} cannot hold both the users and the services")
    if named := success or failure:
        return Layout(user, service, table.column(named), aggregate, marks_failures=bool(failure))
    measured = [table.find(name) or table.find(name.rpartition(":")[0]) for name in attributes or ()]
    flag, marks_failures = find_outcomes(table, [user, service, *measured])
    return Layout(user, service, flag, aggregate, marks_failures=marks_failures)


def find_remembered_layout(table: Table, layout: Layout, attributes: Sequence[str]) -> Layout:
    """`layout` as a later table of measurements spells it."""
    layout = find_remembered_ids(table, layout)
    if flag := table.find(layout.success):
        return replace(layout, success=flag)
    flag, marks_failures = find_outcomes(table, [*layout.columns, *map(table.find, attributes)])
    return replace(layout, success=flag, marks_failures=marks_failures)


def find_column(table: Table, side: Side, name: str | None = None) -> str:
    """The column of user or of service ids: `name` if given, or else the one that is named like it."""
    if name is not None:
        if names_a_secret(table.column(name)):
            raise InputError(
                f"{table.name}, column {name!r} is named like a credential, and ids are saved and printed; "
                f"choose another column for the {side}s, or rename this one if it holds no secret"
            )
        return table.column(name)
    stems = {column: id_stem(column) for column in table.columns}
    found = (
        [column for column, stem in stems.items() if stem == side]
        or [column for column, stem in stems.items() if stem in ID_NAMES[side]]
        or [column for column, stem in stems.items() if re.fullmatch(_RARER_ID_NAMES[side], stem)]
    )
    # Beside `user_id`, `user_name` only describes the user.
    found = [column for column in found if not normalise(column).endswith("name")] or found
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


def find_attributes(table: Table, layout: Layout, names: Sequence[str] | None) -> tuple[Attribute, ...]:
    """The attributes with these names, or else those whose columns are named like a measure of quality."""
    free = [column for column in table.columns if column not in layout.columns]
    offered = {column: Attribute(column, kind_of(column)) for column in free}
    if layout.success is not None and table.find(AVAILABILITY.name) in (None, layout.success):
        offered[AVAILABILITY.name] = AVAILABILITY
    if names is None:
        found = [attribute for attribute in offered.values() if attribute.kind != "other"]
    else:
        found = []
        for name in map(str.strip, names):
            name, kind = (name, None) if table.find(name) else _stated_kind(name)
            column = table.find(name) or normalise(name)
            if (attribute := offered.get(AVAILABILITY.name if column == layout.success else column)) is None:
                raise unknown("attribute", name, offered, f"{table.name} has: {listing(table.columns)}")
            found.append(replace(attribute, kind=kind) if kind and column in free else attribute)
    if not found:
        raise InputError(
            f"{table.name} has no column named like response time, throughput, reliability or availability; "
            f"its columns are {listing(map(repr, table.columns))}. Name the measured ones with --attributes, "
            "as in A:time,B:rate"
        )
    if taken := [attribute.name for attribute in found if attribute.name in SIDES]:
        raise InputError(f"{table.name}, column {taken[0]!r}: results keep that name for ids; rename it")
    return tuple({attribute.name: attribute for attribute in found}.values())


def _stated_kind(entry: str) -> tuple[str, Kind | None]:
    """The two parts of `total:time`."""
    name, colon, kind = map(str.strip, entry.rpartition(":"))
    if colon and kind not in get_args(Kind):
        raise unknown("kind of attribute", kind, get_args(Kind))
    return (name, cast(Kind, kind)) if colon else (entry, None)
