"""Joining context to nodes, by id: from a table of its own, or from columns of the measurements."""

import logging
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Int

from jqsp_jax.core.column_names import (
    ID_NAMES,
    SIDES,
    Side,
    id_stem,
    is_timestamp_name,
    normalise,
    synonyms,
    unused_name,
    words,
)
from jqsp_jax.core.credentials import names_a_secret
from jqsp_jax.core.fields import Field, FieldKind
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.nodes import Nodes
from jqsp_jax.core.schema import Layout
from jqsp_jax.errors import InputError, listing
from jqsp_jax.ingest.attributes import kind_of
from jqsp_jax.ingest.columns import find_column, read_ids
from jqsp_jax.ingest.fields import infer_fields, read_field
from jqsp_jax.io.table import Source, Table, read_table

logger = logging.getLogger(__name__)

# What a call returned is measured, even where it happens to be the same for every call to a service.
_OUTCOME = (
    r".*(weight|status|errors?|result|outcome|reason|message|response|httpcode|fail|success|loss|jitter).*"
)
_WSDREAM_ID = "[Service ID]"


def with_context(
    data: Measurements,
    users: Source | None = None,
    services: Source | None = None,
    encoding: str | None = None,
) -> Measurements:
    """`data` with these context tables joined and their newcomers appended. The fields stay as they are."""
    for side, source in zip(SIDES, (users, services), strict=True):
        if source is not None:
            table = read_table(source, encoding=encoding)
            nodes = join_context(data.nodes(side), table, side, data.layout.id_column(side))
            data = replace(data, users=nodes) if side == "user" else replace(data, services=nodes)
            data = replace(data, readers=data.readers & table.readers)
    return data


def with_nodes(data: Measurements, users: Nodes, services: Nodes) -> Measurements:
    """As `with_context`, with the nodes of other measurements in place of tables."""
    return replace(data, users=join_nodes(data.users, users), services=join_nodes(data.services, services))


def nodes_from_frame(frame: pd.DataFrame, kinds: Mapping[str, FieldKind] | None = None) -> Nodes:
    """Nodes from a frame indexed by id, in its order. Columns that `kinds` leaves out are inferred."""
    ids = Nodes.of(frame.index).ids
    kinds = kinds or {}
    if ids.has_duplicates:
        raise InputError(f"the id {ids[ids.duplicated()][0]!r} is repeated; give each id one row")
    table = Table.of("the DataFrame", frame.set_axis(pd.RangeIndex(1, len(frame) + 1)))
    fields = tuple(
        field if kinds.get(field.name, field.kind) == field.kind else Field(field.name, kinds[field.name])
        for field in infer_fields(table, table.columns)
    )
    cells = {field.name: read_field(table, field.name, field.kind).array for field in fields}
    return Nodes(pd.DataFrame(cells, index=ids), fields)


def join_context(nodes: Nodes, table: Table, side: Side, id_name: str, *, first: bool = False) -> Nodes:
    """`nodes` with a context table joined, and its new ids appended. A filled cell replaces the one held.

    Args:
        id_name: What the measurements call the id column.
        first: Whether the context is being read for fitting. Only then do new columns become fields.
    """
    id_column = _id_column(table, side, id_name)
    table = _one_row_per_id(_without_secret_columns(_with_wsdream_numbers(table)), id_column, side)
    _, ids = read_ids(table, id_column)
    known = int((nodes.rows(ids) >= 0).sum())
    if first and not known:
        raise InputError(
            f"{table.name}: no id in column {id_column!r} ({listing(ids[:3]) or 'no rows'}) is a {side} "
            f"of the measurements ({listing(nodes.ids[:3])}); use the same ids in both"
        )
    columns = _columns_of(nodes.fields, table)
    others = [column for column in table.columns if column not in (id_column, *columns.values())]
    logger.info(f"{table.name}: describes {known:,} of {len(nodes):,} {side}s, and {len(ids) - known:,} more")
    if first:
        nodes, columns = with_fields(nodes, table, others), columns | {column: column for column in others}
    elif others:
        lacking = [field.name for field in nodes.fields if field.name not in columns]
        columns |= synonyms(lacking, others, owners={*ID_NAMES[side], *words(id_name)[:1]})
        if ignored := [column for column in others if column not in columns.values()]:
            fitted = listing(field.name for field in nodes.fields) or "none"
            logger.info(f"  ignored, as not in the fitted context: {listing(ignored)} (fitted: {fitted})")
    return join(nodes, table, id_column, columns)


def _one_row_per_id(table: Table, id_column: str, side: Side) -> Table:
    """Identical rows are one row. Rows that describe one id in two ways are a mistake."""
    codes, ids = read_ids(table, id_column)
    if len(ids) == len(table):
        return table
    table = distinct_rows(table, table.columns)
    codes, ids = read_ids(table, id_column)
    if len(ids) < len(table):
        row = int(pd.Series(codes).duplicated().argmax())
        earlier = table.row_numbers[int(np.argmax(codes == codes[row]))]
        raise InputError(
            f"{table.where(row)}: {side} {ids[codes[row]]!r} is also in row {earlier}, with other cells; "
            "keep one row"
        )
    return table


def _without_secret_columns(table: Table) -> Table:
    if secret := list(filter(names_a_secret, table.columns)):
        logger.info(f"{table.name}: left out, as they may hold credentials: {listing(secret)}")
    return replace(table, frame=table.frame.drop(columns=secret))


def _with_wsdream_numbers(table: Table) -> Table:
    """Mends WS-DREAM's published list of services, wherever it is given.

    Its rows follow the columns of the matrices. Three of them describe one address, and all three carry
    the number of the last, 4702.
    """
    if _WSDREAM_ID not in table.columns:
        return table
    places = pd.Series(np.arange(len(table))).astype("str")
    misnumbered = table.text(_WSDREAM_ID) != places
    if misnumbered.any() and table.frame.duplicated(keep="last").equals(misnumbered):
        return replace(table, frame=table.frame.assign(**{_WSDREAM_ID: places}))
    return table


def with_fields(nodes: Nodes, table: Table, columns: list[str]) -> Nodes:
    """`nodes` with a blank field for each of these columns."""
    taken = {field.role for field in nodes.fields}
    new = [
        replace(field, role=None) if field.role in taken else field for field in infer_fields(table, columns)
    ]
    blank = pd.DataFrame(index=nodes.ids, columns=columns, dtype="str")
    return Nodes(pd.concat([nodes.context, blank], axis=1), (*nodes.fields, *new))


def join(nodes: Nodes, table: Table, id_column: str, columns: Mapping[str, str]) -> Nodes:
    """`nodes` with the cells of `table`. `columns` gives the column of each field to fill, by its name."""
    codes, ids = read_ids(table, id_column)
    nodes = nodes.extended(ids)
    context = nodes.context.copy()
    for field in nodes.fields:
        if field.name in columns:
            cells = read_field(table, columns[field.name], field.kind).set_axis(ids[codes]).dropna()
            cells = cells[~cells.index.duplicated(keep="last")]
            context[field.name] = cells.reindex(context.index).fillna(context[field.name])
    return replace(nodes, context=context)


def join_inline(nodes: Nodes, table: Table, layout: Layout, side: Side) -> Nodes:
    """`nodes` with the ids of a table of pairs, and with the context that stands in it."""
    id_column, inline = layout.id_column(side), layout.context(side)
    if columns := _columns_of([field for field in nodes.fields if field.name in inline], table):
        return join(nodes, distinct_rows(table, [id_column, *columns.values()]), id_column, columns)
    return nodes.extended(read_ids(table, id_column)[1])


def join_nodes(nodes: Nodes, others: Nodes) -> Nodes:
    """`nodes` with the ids and the cells of `others`, which may be numbered and described in another way."""
    cells = others.context
    id_column = unused_name("id", cells.columns)
    columns = _columns_of(nodes.fields, read_table(cells.reset_index(drop=True)))
    return join(nodes, read_table(cells.reset_index(names=id_column)), id_column, columns)


def distinct_rows(table: Table, columns: Sequence[str]) -> Table:
    """The first row with each combination of these columns, which is all that context needs of a long log."""
    codes = pd.DataFrame({column: table.codes(column)[0] for column in columns})
    return table.take(~codes.duplicated().to_numpy())


def find_context(table: Table, layout: Layout, taken: Collection[str | None]) -> Layout:
    """`layout` with the columns of a measurement table that describe its users and its services.

    Such a column has one value per user, or per service. It must also be named after that side, or hold
    something other than a quantity and show that value again and again.
    """
    free = [
        column
        for column in table.columns
        if column not in (*taken, *layout.columns)
        and kind_of(column) == "other"
        and not is_timestamp_name(column)
        and not names_a_secret(column)
        and not re.fullmatch(_OUTCOME, normalise(column))
    ]
    nodes = {side: read_ids(table, layout.id_column(side))[0] for side in SIDES if free}
    sides = {column: _described_side(table, layout, column, nodes) for column in free}
    of_users, of_services = (tuple(column for column in free if sides[column] == side) for side in SIDES)
    return replace(layout, user_context=of_users, service_context=of_services)


def _described_side(
    table: Table, layout: Layout, column: str, nodes: Mapping[Side, Int[np.ndarray, " row"]]
) -> Side | None:
    # Numbers and dates stay as they are: spelling out millions of distinct ones would be slow.
    cells = table.frame[column]
    codes = table.codes(column)[0] if cells.dtype.kind == "O" else pd.factorize(cells)[0]
    if codes.max() < 0:
        return None
    clashes = {side: _clashes(codes, nodes[side]) for side in SIDES}
    sides = [side for side in SIDES if not len(clashes[side])]
    for side in SIDES:
        if not sides and _is_a_slip(clashes[side], nodes[side]):
            whose = f"{side} {table.text(layout.id_column(side))[clashes[side][0]]!r}"
            logger.info(f"{table.name}: column {column!r} is not context, since it varies for {whose}")
    owner = id_stem("".join(words(column)[:1]))
    if named := [side for side in SIDES if owner in (*ID_NAMES[side], *words(layout.id_column(side))[:1])]:
        sides = [side for side in sides if side in named]
    elif len(sides) == 1:
        field = infer_fields(distinct_rows(table, [column]), [column])[0]
        repeats = (codes >= 0).sum() >= 1.5 * len(np.unique(nodes[sides[0]][codes >= 0]))
        sides = sides if repeats and field.kind not in ("number", "unused") else []
    return sides[0] if len(sides) == 1 else None


def _columns_of(fields: Iterable[Field], table: Table) -> dict[str, str]:
    return {field.name: column for field in fields if (column := table.find(field.name))}


def _clashes(codes: Int[np.ndarray, " row"], nodes: Int[np.ndarray, " row"]) -> Int[np.ndarray, " clash"]:
    """The rows whose value differs from another one of their node."""
    filled = codes >= 0
    one_of = np.empty(nodes.max() + 1, codes.dtype)
    one_of[nodes[filled]] = codes[filled]
    return np.flatnonzero(filled & (one_of[nodes] != codes))


def _is_a_slip(clashes: Int[np.ndarray, " clash"], nodes: Int[np.ndarray, " row"]) -> bool:
    """Whether these rows belong to at most a tenth of the nodes that have several."""
    return bool(np.count_nonzero(np.bincount(nodes[clashes])) <= (np.bincount(nodes) > 1).sum() / 10)


def _id_column(table: Table, side: Side, id_name: str) -> str:
    if found := table.find(id_name):
        return found
    stems = {id_stem(column) for column in table.columns}
    if side not in stems and (found := table.find("id")):
        return found
    if stems.isdisjoint([*ID_NAMES["user"], *ID_NAMES["service"]]) and (found := table.find("name")):
        return found
    return find_column(table, side)
