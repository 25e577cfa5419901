"""Which columns hold the ids of the users and of the services."""

import re
from collections.abc import Sequence

from jqsp_jax.core.column_names import ID_NAMES, SIDES, Side, id_stem, normalise
from jqsp_jax.core.nodes import Nodes
from jqsp_jax.core.schema import Schema
from jqsp_jax.errors import InputError, argument, listing
from jqsp_jax.io.table import Table

# What monitoring tools call the two sides. These count only where no column has a name of `ID_NAMES`.
_RARER_ID_NAMES: dict[Side, str] = {
    "user": r"office|site|agent|source|src|origin|(probe|monitor(ing)?|check)location",
    "service": r"destination|de?st|instance|api|url(full|effective)|(service|endpoint|target)(url|host)",
}


def find_id_column(
    table: Table, side: Side, *, known_as: str | None = None, generic_names: Sequence[str] = ()
) -> str:
    """The one column that is named like the ids of `side`.

    Args:
        table: Any table.
        side: Whose ids to find.
        known_as: What an earlier table called the column. A column of this name wins.
        generic_names: Normalised names such as `id`, which count if no column has a usual name of the side.

    Raises:
        InputError: If there is none, or there are several.
    """
    if known_as is not None and (known := table.find(known_as)):
        return known
    stems = {column: id_stem(column) for column in table.columns}
    if set(stems.values()).isdisjoint(ID_NAMES[side]) and (generic := first_named(table, generic_names)):
        return generic
    found = named_like_ids(table, side)
    if len(found) == 1:
        return found[0]
    problem = f"several {side} columns ({listing(found)})" if found else f"no {side} column"
    raise InputError(
        f"{table.name} has {problem}; its columns are {listing(map(repr, table.columns))}. "
        f"Name one {side!r} in the header row, or choose it with {argument(f'{side}_column')} when fitting"
    )


def named_like_ids(table: Table, side: Side) -> list[str]:
    """The columns with the likeliest name for the ids of `side`."""
    stems = {column: id_stem(column) for column in table.columns}
    found = (
        [column for column, stem in stems.items() if stem == side]
        or [column for column, stem in stems.items() if stem in ID_NAMES[side]]
        or [column for column, stem in stems.items() if re.fullmatch(_RARER_ID_NAMES[side], stem)]
    )
    # Beside `user_id`, `user_name` only describes the user.
    return [column for column in found if not normalise(column).endswith("name")] or found


def first_named(table: Table, names: Sequence[str]) -> str | None:
    """The column with the earliest of these normalised names, if there is one."""
    return next((column for name in names for column in table.columns if normalise(column) == name), None)


def find_remembered_ids(table: Table, schema: Schema) -> tuple[str, str]:
    """A later table's user and service columns: those of `schema`, or else those that results have."""
    remembered = schema.id_column("user"), schema.id_column("service")
    for names in remembered, SIDES:
        user, service = map(table.find, names)
        if user and service:
            return user, service
    user, service = (find_id_column(table, side, known_as=schema.id_column(side)) for side in SIDES)
    if user == service:
        raise InputError(f"{table.name} needs the two id columns {remembered[0]!r} and {remembered[1]!r}")
    return user, service


def find_context_id_column(table: Table, side: Side, id_name: str) -> str:
    """The id column of a context table. `id_name` is what the log calls it."""
    if found := table.find(id_name):
        return found
    stems = {id_stem(column) for column in table.columns}
    if side not in stems and (found := table.find("id")):
        return found
    if stems.isdisjoint([*ID_NAMES["user"], *ID_NAMES["service"]]) and (found := table.find("name")):
        return found
    return find_id_column(table, side)


def find_node_column(table: Table, known: Nodes, side: Side, schema: Schema, *, first: bool) -> str | None:
    """The id column of a table that may describe both sides of a mesh, if its name or its cells show one.

    A first table holds ids of the log, so its cells decide. A later one may hold only newcomers.
    """
    if own := table.find(schema.id_column(side)):
        return own
    of_fields = {table.find(field.name) for field in known.fields}
    columns = [column for column in table.columns if column not in of_fields]
    by_name = [
        *(column for column in columns if id_stem(column) == side),
        *(table.find(schema.id_column(one)) for one in SIDES),
        *map(table.find, ["node", "node_id", *SIDES, "id", "name"]),
    ]
    named = [column for column in by_name if column is not None and column in columns]

    def matches(column: str) -> int:
        # Each id counts once, or a column of small numbers would outdo ids that are numbers.
        return int((known.rows(table.text(column).drop_duplicates()) >= 0).sum())

    best = max([*named, *columns] if first or not named else named, key=matches, default=None)
    if best is not None and (matches(best) or named or len(columns) == 1):
        return best
    return None
