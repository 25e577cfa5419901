"""A user's files to measurements."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from jqsp_jax.core.column_names import SIDES, Side
from jqsp_jax.core.credentials import without_secrets
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.nodes import Nodes, sorted_ids
from jqsp_jax.core.schema import Aggregate, Layout
from jqsp_jax.datasets.movielens import is_movielens, read_movielens
from jqsp_jax.datasets.wsdream import is_wsdream, read_wsdream
from jqsp_jax.errors import InputError, listing
from jqsp_jax.files import as_path
from jqsp_jax.ingest.aggregation import measure
from jqsp_jax.ingest.columns import find_attributes, find_layout, find_remembered_layout, read_ids
from jqsp_jax.ingest.context import (
    distinct_rows,
    find_context,
    join_context,
    join_inline,
    join_nodes,
    with_context,
    with_fields,
)
from jqsp_jax.io.parquet import parquet_parts
from jqsp_jax.io.table import Source, Table, read_table

logger = logging.getLogger(__name__)


def read(
    source: Source,
    *,
    users: Source | None = None,
    services: Source | None = None,
    attributes: str | Sequence[str] | None = None,
    user_column: str | None = None,
    service_column: str | None = None,
    success: str | None = None,
    failure: str | None = None,
    aggregate: Aggregate | None = None,
    weight: str | None = None,
    encoding: str | None = None,
) -> Measurements:
    """Reads measurements, and what is known about their users and services.

    Args:
        source: A table with a row per measurement (a path or a DataFrame), a WS-DREAM folder or zip, or a
            MovieLens folder.
        users, services: Context tables with a row per id. An id without measurements becomes a cold node.
        attributes: The measured columns. By default, those named like a measure of quality. Where a name
            does not tell the kind, add it: "total:time", or likewise ":rate", ":share" or ":rating".
        user_column, service_column: The id columns, where their names do not tell.
        success: The column of success flags or of HTTP status codes, where its name does not tell.
        failure: In its place, a column that is blank, 0 or false unless the call failed.
        aggregate: How the repeats of a pair are combined: "median" (the default), "mean" or "p95".
        weight: A column that says how much each pair counts in an evaluation.
        encoding: Of the text files, where it is detected wrongly.

    Raises:
        InputError: With the file, the row or column, and the fix.
    """
    table, own_context = _open(source, encoding)
    attributes = attributes.split(",") if isinstance(attributes, str) else attributes
    layout = find_layout(
        table, user_column, service_column, success, failure, aggregate or "median", attributes
    )
    measured = find_attributes(table, layout, attributes)
    weight = weight and table.column(weight)
    layout = find_context(table, layout, [weight, *(attribute.name for attribute in measured)])

    tables = {
        side: read_table(given, encoding=encoding)
        for side, given in zip(SIDES, (users, services), strict=True)
        if given is not None
    }

    def nodes_of(side: Side) -> Nodes:
        id_column, inline = layout.id_column(side), list(layout.context(side))
        nodes = own_context.get(side) or Nodes.of(read_ids(table, id_column)[1])
        if inline:
            rows = distinct_rows(table, [id_column, *inline])
            nodes = join_inline(with_fields(nodes, rows, inline), rows, layout, side)
        if side in tables:
            nodes = join_context(nodes, tables[side], side, id_column, first=True)
        return replace(nodes, context=nodes.context.reindex(sorted_ids(nodes.ids)))

    data = measure(table, layout, measured, nodes_of("user"), nodes_of("service"), weight)
    for context in tables.values():
        data = replace(data, readers=data.readers & context.readers)
    for attribute, values in zip(measured, data.values.T, strict=True):
        if np.isnan(values).all():
            raise InputError(
                f"{table.name}, column {attribute.name!r}: no row has a measured value; "
                "fill the column, or leave it out with --attributes"
            )
    _note_columns(table, data, weight)
    return data


def read_more(
    source: Source | Measurements,
    like: Measurements,
    *,
    users: Source | None = None,
    services: Source | None = None,
    weight: str | None = None,
    encoding: str | None = None,
) -> Measurements:
    """Reads a test or update file the way that `like` was read, or renumbers other measurements by id.

    An attribute that the file lacks is NaN throughout. The nodes are those of `like`, then the newcomers.
    """
    table, own_context = _open(source, encoding)
    layout = Layout() if own_context else find_remembered_layout(table, like.layout, like.attribute_names)

    def nodes_of(side: Side) -> Nodes:
        if side in own_context:
            return join_nodes(like.nodes(side), own_context[side])
        return join_inline(like.nodes(side), table, layout, side)

    data = measure(table, layout, like.attributes, nodes_of("user"), nodes_of("service"), weight)
    if not len(data):
        raise InputError(
            f"{table.name} has no measured value of {listing(like.attribute_names)}; "
            f"its columns are {listing(map(repr, table.columns))}"
        )
    return with_context(replace(data, layout=like.layout), users, services, encoding)


def _open(source: Source | Measurements, encoding: str | None) -> tuple[Table, dict[Side, Nodes]]:
    """The rows of measurements, and the nodes that a data set brings along."""
    name = "the measurements"
    path = as_path(source) if isinstance(source, str | os.PathLike) else None
    if path is not None and _is_data_set(path):
        name = str(source)
        source = read_movielens(path) if is_movielens(path) else read_wsdream(path, encoding)
    if isinstance(source, Measurements):
        ids = {
            "user": pd.Categorical.from_codes(source.user, source.users.ids),
            "service": pd.Categorical.from_codes(source.service, source.services.ids),
        }
        frame = pd.DataFrame(ids | dict(zip(source.attribute_names, source.values.T, strict=True)))
        return replace(read_table(frame), name=name, readers=source.readers), {
            side: source.nodes(side) for side in SIDES
        }
    table = read_table(source, encoding=encoding)
    if not len(table):
        raise InputError(
            f"{table.name} has no rows below its header ({listing(table.columns)}); add measurements"
        )
    return table, {}


def _is_data_set(path: Path) -> bool:
    """A folder with no table in it counts too, so that the message says what a folder may hold."""
    return is_wsdream(path) or is_movielens(path) or (path.is_dir() and not any(parquet_parts(path)))


def _note_columns(table: Table, data: Measurements, weight: str | None) -> None:
    """Says what became of the columns that hold no values."""
    layout = data.layout
    if (layout.user, layout.service) != SIDES:
        logger.info(f"  users by column {layout.user!r}, services by {layout.service!r}")
    for column in layout.user, layout.service:
        if table.frame[column].dtype.kind == "O":
            written = pd.Index(table.frame[column].drop_duplicates().dropna(), dtype="str")
            if (count := (without_secrets(written) != written).sum()) > 0:
                logger.info(f"  removed passwords or tokens from {count:,} ids in column {column!r}")
    for side in SIDES:
        if fields := [f"{field.name} ({field.role or field.kind})" for field in data.nodes(side).fields]:
            logger.info(f"  {side} context: {listing(fields)}")
    used = {*layout.columns, weight, *data.attribute_names}
    if ignored := [column for column in table.columns if column not in used]:
        logger.info(f"  ignored columns: {listing(ignored)}")
    if layout.success is not None and all(attribute.kind != "share" for attribute in data.attributes):
        logger.info("  to rank services that mostly fail last, add availability to --attributes")
