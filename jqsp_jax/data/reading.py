"""A user's files to measurements."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from jqsp_jax.data.aggregation import combine
from jqsp_jax.data.attributes import AVAILABILITY, Attribute
from jqsp_jax.data.columns import (
    Aggregate,
    Layout,
    find_attributes,
    find_column,
    find_remembered_ids,
    find_success,
    read_ids,
    read_success,
)
from jqsp_jax.data.context import (
    describe,
    distinct_rows,
    find_context,
    join,
    join_inline,
    join_nodes,
    with_fields,
)
from jqsp_jax.data.measurements import Measurements, pair_keys, split_keys
from jqsp_jax.data.movielens import is_movielens, read_movielens
from jqsp_jax.data.names import SIDES, Side
from jqsp_jax.data.nodes import Nodes, sorted_ids
from jqsp_jax.data.tables import Source, Table, read_table
from jqsp_jax.data.wsdream import read_wsdream
from jqsp_jax.errors import InputError, listing
from jqsp_jax.files import as_path

logger = logging.getLogger(__name__)

MAX_VALUE = 1e30  # models work in float32


def read(
    source: Source,
    *,
    users: Source | None = None,
    services: Source | None = None,
    attributes: str | Sequence[str] | None = None,
    user_column: str | None = None,
    service_column: str | None = None,
    success: str | None = None,
    aggregate: Aggregate | None = None,
    weight: str | None = None,
    encoding: str | None = None,
) -> Measurements:
    """Reads measurements, and what is known about their users and services.

    Args:
        source: A table with a row per measurement (a path or a DataFrame), a WS-DREAM folder or zip, or a
            MovieLens folder.
        users, services: Context tables with a row per id. An id without measurements becomes a cold node.
        attributes: The measured columns. By default, those named like a measure of quality.
        user_column, service_column: The id columns, where their names do not tell.
        success: The column that flags successful calls, where its name does not tell.
        aggregate: How the repeats of a pair are combined: "median" (the default), "mean" or "p95".
        weight: A column that says how much each pair counts in an evaluation.
        encoding: Of the text files, where it is detected wrongly.

    Raises:
        InputError: With the file, the row or column, and the fix.
    """
    table, own_context = _open(source, encoding)
    layout = Layout(
        find_column(table, "user", user_column),
        find_column(table, "service", service_column),
        find_success(table, success),
        aggregate or "median",
    )
    if layout.user == layout.service:
        raise InputError(f"{table.name}: column {layout.user!r} cannot hold both the users and the services")
    measured = find_attributes(table, layout, attributes)
    weight = weight and table.column(weight)
    layout = find_context(table, layout, [weight, *(attribute.name for attribute in measured)])

    def nodes_of(side: Side, given: Source | None) -> Nodes:
        id_column, inline = layout.id_column(side), list(layout.context(side))
        nodes = own_context.get(side) or Nodes.of(read_ids(table, id_column)[1])
        if inline:
            rows = distinct_rows(table, [id_column, *inline])
            nodes = join(with_fields(nodes, rows, inline), rows, id_column, inline)
        if given is not None:
            nodes = describe(nodes, read_table(given, encoding=encoding), side, id_column, first=True)
        return replace(nodes, context=nodes.context.reindex(sorted_ids(nodes.ids)))

    data = _measure(table, layout, measured, nodes_of("user", users), nodes_of("service", services), weight)
    for attribute, values in zip(measured, data.values.T, strict=True):
        if np.isnan(values).all():
            raise InputError(
                f"{table.name}, column {attribute.name!r}: no row has a measured value; "
                "fill the column, or leave it out with --attributes"
            )
    for side in SIDES:
        if fields := [f"{field.name} ({field.role or field.kind})" for field in data.nodes(side).fields]:
            logger.info("  %s context: %s", side, listing(fields))
    used = {
        layout.user,
        layout.service,
        layout.success,
        weight,
        *layout.user_context,
        *layout.service_context,
    }
    if ignored := [column for column in table.columns if column not in {*used, *data.attribute_names}]:
        logger.info("  ignored columns: %s", listing(ignored))
    return data


def read_more(
    source: Source,
    like: Measurements,
    *,
    users: Source | None = None,
    services: Source | None = None,
    weight: str | None = None,
    encoding: str | None = None,
) -> Measurements:
    """Reads a test or update file the way that `like` was read.

    An attribute that the file lacks is NaN throughout. The nodes are those of `like`, then the newcomers.
    """
    table, own_context = _open(source, encoding)
    flag = table.find(like.layout.success) or find_success(table)
    layout = replace(find_remembered_ids(table, like.layout), success=flag)

    def nodes_of(side: Side) -> Nodes:
        if side in own_context:
            return join_nodes(like.nodes(side), own_context[side])
        return join_inline(like.nodes(side), table, layout, side)

    data = _measure(table, layout, like.attributes, nodes_of("user"), nodes_of("service"), weight)
    if not len(data):
        raise InputError(
            f"{table.name} has no measured value of {listing(like.attribute_names)}; "
            f"its columns are {listing(map(repr, table.columns))}"
        )
    return replace(data, layout=like.layout).described(users, services, encoding)


def _open(source: Source, encoding: str | None) -> tuple[Table, dict[Side, Nodes]]:
    """The rows of measurements, and the nodes that a data set brings along."""
    path = as_path(source) if isinstance(source, str | os.PathLike) else None
    if path is not None and (path.is_dir() or path.suffix.lower() == ".zip"):
        data = read_movielens(path) if is_movielens(path) else read_wsdream(path, encoding)
        ids = {
            "user": pd.Categorical.from_codes(data.user, data.users.ids),
            "service": pd.Categorical.from_codes(data.service, data.services.ids),
        }
        frame = pd.DataFrame(ids | dict(zip(data.attribute_names, data.values.T, strict=True)))
        return replace(read_table(frame), name=str(source)), {side: data.nodes(side) for side in SIDES}
    table = read_table(source, encoding=encoding)
    if not len(table):
        raise InputError(
            f"{table.name} has no rows below its header ({listing(table.columns)}); add measurements"
        )
    return table, {}


def _measure(
    table: Table,
    layout: Layout,
    attributes: tuple[Attribute, ...],
    users: Nodes,
    services: Nodes,
    weight: str | None,
) -> Measurements:
    """One row per pair that has a value, with a note of what was read."""
    (user, user_ids), (service, service_ids) = read_ids(table, layout.user), read_ids(table, layout.service)
    keys = pair_keys(users.rows(user_ids)[user], services.rows(service_ids)[service])
    flags = None if layout.success is None else read_success(table, layout.success)
    columns = [_values(table, attribute, layout.success, flags) for attribute in attributes]
    how: list[Aggregate] = [
        "mean" if attribute.kind == "share" else layout.aggregate for attribute in attributes
    ]
    if weight:
        keys, combined = combine(keys, [*columns, _weights(table, weight)], [*how, "mean"])
        values, weights = np.ascontiguousarray(combined[:, :-1]), combined[:, -1].copy()
    else:
        (keys, values), weights = combine(keys, columns, how), None
    data = Measurements(users, services, attributes, *split_keys(keys), values, weights, layout)
    valued = ~np.isnan(values).all(axis=1)

    sizes = f"{valued.sum():,} pairs of {len(user_ids):,} users and {len(service_ids):,} services"
    logger.info("%s: %s rows, %s", table.name, f"{len(table):,}", sizes)
    if repeats := len(table) - len(keys):
        logger.info("  %s repeated rows, combined by the %s", f"{repeats:,}", layout.aggregate)
    if flags is not None:
        logger.info(
            "  %s failed calls, by column %r; their times are left out",
            f"{(flags == 0).sum():,}",
            layout.success,
        )
    for attribute, column in zip(attributes, columns, strict=True):
        gaps = int(np.isnan(column).sum())
        logger.info("  %s: %s values, %s unmeasured", attribute.name, f"{len(table) - gaps:,}", f"{gaps:,}")
    return data if valued.all() else data.take(valued)


def _values(table: Table, attribute: Attribute, success: str | None, flags: np.ndarray | None) -> np.ndarray:
    values = np.full(len(table), np.nan)
    if (column := table.find(attribute.name)) is None or column == success:
        return flags if flags is not None and attribute == AVAILABILITY else values
    if flags is None or attribute.kind == "share":
        values = table.numbers(column)
    else:
        # The cell of a failed call is not even parsed: it often says "timeout".
        values[flags != 0] = table.take(flags != 0).numbers(column)
    values[attribute.unmeasured(values)] = np.nan
    if (huge := values > MAX_VALUE).any():
        row = int(huge.argmax())
        raise InputError(
            f"{table.where(row, column)}: {values[row]:g} is over {MAX_VALUE:g}; blank or rescale it"
        )
    return values


def _weights(table: Table, column: str) -> np.ndarray:
    weights = table.numbers(column)
    if (bad := ~np.isfinite(weights) | (weights < 0)).any():
        raise InputError(f"{table.where(int(bad.argmax()), column)}: a weight must be a number, 0 or more")
    if not weights.any():
        raise InputError(f"{table.name}, column {column!r}: every weight is 0; give some pairs a weight")
    return weights
