"""Joining context to nodes, by id: from a table of its own, or from columns of the measurements."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from jqsp_jax.core.column_names import (
    ID_NAMES,
    SIDES,
    Side,
    unused_name,
    words,
)
from jqsp_jax.core.credentials import names_a_secret
from jqsp_jax.core.fields import Field
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.nodes import Nodes
from jqsp_jax.core.schema import Schema
from jqsp_jax.errors import InputError, listing
from jqsp_jax.ingest.fields import read_field
from jqsp_jax.ingest.ids import read_ids
from jqsp_jax.ingest.infer.fields import infer_fields
from jqsp_jax.ingest.infer.ids import find_context_id_column, find_node_column
from jqsp_jax.ingest.infer.synonyms import synonyms
from jqsp_jax.io.formats import Source, read_table
from jqsp_jax.io.table import Table

logger = logging.getLogger(__name__)

_WSDREAM_ID = "[Service ID]"


def with_context(
    data: Measurements,
    users: Source | None = None,
    services: Source | None = None,
    encoding: str | None = None,
    *,
    first: bool = False,
) -> Measurements:
    """Joins context tables to measurements, and appends the newcomers that they describe.

    Args:
        data: The measurements.
        users: A table with a row per user.
        services: A table with a row per service.
        encoding: That of the tables, if it is detected wrongly.
        first: Whether the context is being read for fitting. Only then do new columns become fields.
    """
    for side, source in zip(SIDES, (users, services), strict=True):
        if source is not None:
            table = read_table(source, encoding=encoding, stated=data.schema.file.for_other_tables())
            nodes = join_context(data.nodes(side), table, side, data.schema, first=first)
            data = replace(data.with_nodes(side, nodes), readers=data.readers & table.readers)
    return data


def join_context(nodes: Nodes, table: Table, side: Side, schema: Schema, *, first: bool) -> Nodes:
    """As `with_context`, for one table. A filled cell replaces the one that is held."""
    id_name = schema.id_column(side)
    id_column = find_node_column(table, nodes, side, schema, first=first) if schema.mesh else None
    id_column = id_column or find_context_id_column(table, side, id_name)
    if secret := list(filter(names_a_secret, table.columns)):
        logger.info(f"{table.name}: left out, as they may hold credentials: {listing(secret)}")
    table = table.without([*secret, *(column for column in schema.ignore if table.find(column) != id_column)])
    table = _one_row_per_id(_with_wsdream_numbers(table), id_column, side)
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
        nodes = with_fields(nodes, infer_fields(table, others, schema.fields(side)))
        columns |= {column: column for column in others}
    elif others:
        lacking = [field.name for field in nodes.fields if field.name not in columns]
        columns |= synonyms(lacking, others, owners={*ID_NAMES[side], *words(id_name)[:1]})
        if ignored := [column for column in others if column not in columns.values()]:
            fitted = listing(field.name for field in nodes.fields) or "none"
            logger.info(f"  ignored, as not in the fitted context: {listing(ignored)} (fitted: {fitted})")
    return _join(nodes, table, id_column, columns)


def nodes_of_log(table: Table, schema: Schema, side: Side) -> Nodes:
    """The users or the services of a first log, with the context that stands in it."""
    id_column = schema.id_column(side)
    inline = schema.context(side)
    nodes = Nodes.of(read_ids(table, id_column)[1])
    if not inline:
        return nodes
    rows = table.distinct_rows([id_column, *inline])
    return join_inline(
        with_fields(nodes, infer_fields(rows, inline, schema.fields(side))), rows, schema, side
    )


def with_fields(nodes: Nodes, fields: Sequence[Field]) -> Nodes:
    """`nodes` with these further fields, all blank."""
    taken = {field.role for field in nodes.fields}
    new = [replace(field, role=None) if field.role in taken else field for field in fields]
    blank = pd.DataFrame(index=nodes.ids, columns=[field.name for field in fields], dtype="str")
    return Nodes(pd.concat([nodes.context, blank], axis=1), (*nodes.fields, *new))


def with_nodes(data: Measurements, users: Nodes, services: Nodes) -> Measurements:
    """As `with_context`, with the nodes of other measurements in place of tables."""
    return replace(data, users=join_nodes(data.users, users), services=join_nodes(data.services, services))


def _one_row_per_id(table: Table, id_column: str, side: Side) -> Table:
    """Identical rows are one row. Rows that describe one id in two ways are a mistake."""
    codes, ids = read_ids(table, id_column)
    if len(ids) == len(table):
        return table
    table = table.distinct_rows(table.columns)
    codes, ids = read_ids(table, id_column)
    if len(ids) < len(table):
        row = int(pd.Series(codes).duplicated().argmax())
        earlier = table.row_numbers[int(np.argmax(codes == codes[row]))]
        raise InputError(
            f"{table.where(row)}: {side} {ids[codes[row]]!r} is also in row {earlier}, with other cells; "
            "keep one row"
        )
    return table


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


def _join(nodes: Nodes, table: Table, id_column: str, columns: Mapping[str, str]) -> Nodes:
    """`nodes` with the cells of `table`. `columns` gives the column of each field to fill, by its name."""
    codes, ids = read_ids(table, id_column)
    nodes = nodes.extended(ids)
    rows = nodes.ids.get_indexer(ids)[codes]
    context = nodes.context.copy()
    for field in nodes.fields:
        if field.name in columns:
            cells = read_field(table, columns[field.name], field.kind).array
            filled = np.flatnonzero(~cells.isna())
            last = np.full(len(nodes), -1)  # each node's last row with a filled cell
            np.maximum.at(last, rows[filled], filled)
            held = context[field.name].to_numpy(object, copy=True)
            held[last >= 0] = np.asarray(cells, object)[last[last >= 0]]
            context[field.name] = pd.array(held, dtype="str")
    return replace(nodes, context=context)


def join_inline(nodes: Nodes, table: Table, schema: Schema, side: Side) -> Nodes:
    """`nodes` with the ids of a table of pairs, and with the context that stands in it."""
    id_column = schema.id_column(side)
    inline = schema.context(side)
    if columns := _columns_of([field for field in nodes.fields if field.name in inline], table):
        return _join(nodes, table.distinct_rows([id_column, *columns.values()]), id_column, columns)
    return nodes.extended(read_ids(table, id_column)[1])


def join_nodes(nodes: Nodes, others: Nodes) -> Nodes:
    """`nodes` with the ids and the cells of `others`, which may be numbered and described in another way."""
    cells = others.context
    id_column = unused_name("id", cells.columns)
    columns = _columns_of(nodes.fields, read_table(cells.reset_index(drop=True)))
    return _join(nodes, read_table(cells.reset_index(names=id_column)), id_column, columns)


def _columns_of(fields: Iterable[Field], table: Table) -> dict[str, str]:
    return {field.name: column for field in fields if (column := table.find(field.name))}
