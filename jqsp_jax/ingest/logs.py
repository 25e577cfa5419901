"""A log's table becomes measurements: a first log, or a later one that is read like the first."""

import logging
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Float

from jqsp_jax.core.aggregation import weighted_means
from jqsp_jax.core.attributes import AVAILABILITY, Attribute
from jqsp_jax.core.calls import Calls
from jqsp_jax.core.column_names import SIDES, Side, normalise
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.nodes import Nodes
from jqsp_jax.core.pair_keys import group_by_pair, pair_keys
from jqsp_jax.core.schema import Schema
from jqsp_jax.core.times import Moment, to_time
from jqsp_jax.errors import InputError, listing
from jqsp_jax.ingest.apply import read_calls, read_weights
from jqsp_jax.ingest.conform import conform
from jqsp_jax.ingest.context import join_context, join_inline, join_nodes, nodes_of_log
from jqsp_jax.ingest.infer.attributes import find_namesake
from jqsp_jax.ingest.infer.context import find_computed_fields
from jqsp_jax.ingest.infer.mesh import is_mesh
from jqsp_jax.ingest.infer.other_tool import with_the_first_names
from jqsp_jax.ingest.infer.schema import Inference, infer_later_schema
from jqsp_jax.ingest.infer.users import doubt_about_one_user, possible_user_columns
from jqsp_jax.ingest.notes import note_context, note_log, note_mesh, note_twins
from jqsp_jax.ingest.opening import Log
from jqsp_jax.ingest.times import read_times
from jqsp_jax.io.table import Table

logger = logging.getLogger(__name__)

Window = tuple[Moment | None, Moment | None]
"""The first time that counts, and the first that no longer does."""


def measure_first_log(
    table: Table,
    schema: Schema,
    stated: Schema,
    context: Mapping[Side, Table],
    window: Window,
    weight: str | None,
) -> Measurements:
    """Reads the log that a model will be fitted on.

    Args:
        table: The log.
        schema: What its columns mean, in full.
        stated: The part of that which the user stated.
        context: The context tables.
        window: The times to keep.
        weight: A column that says how much each pair counts in an evaluation.
    """
    table, time = _within(table, schema, window)
    if not len(table):
        raise InputError(f"{table.name} has no call in the times that are asked for; widen them")
    readers = table.readers
    nodes = {side: nodes_of_log(table, schema, side) for side in SIDES}
    for side, described in context.items():
        nodes[side] = join_context(nodes[side], described, side, schema, first=True)
        readers &= described.readers
    calls = read_calls(table, schema, nodes["user"].in_order(), nodes["service"].in_order(), time)
    attributes = tuple(column.attribute(name) for name, column in schema.attributes.items())
    data = _snapshot(calls, attributes, schema, table, weight)
    note_log(table, schema, calls, data, also_used=weight)
    if stated.mesh is None:
        data = replace(data, schema=replace(data.schema, mesh=is_mesh(data)))
    data = _without_computed_context(replace(data, readers=readers), stated)
    note_context(data)
    note_mesh(data, is_guessed=stated.mesh is None)
    for side in SIDES:
        note_twins(data.nodes(side), side)
    return data


def measure_later_log(log: Log, like: Measurements, window: Window, weight: str | None) -> Measurements:
    """Reads a log by the schema of `like`. The last arguments are those of `measure_first_log`."""
    Inference(log.stated, log.questions).settled(is_later_log=True)
    table, stated = with_the_first_names(log.table, log.stated, like)
    schema, questions = infer_later_schema(table.without([weight] if weight else []), like, stated)
    if log.is_one_user_in_doubt and (others := possible_user_columns(table.without([weight or ""]), schema)):
        questions.append(doubt_about_one_user(table, others))
    Inference(schema, questions).settled(is_later_log=True)
    if not schema.attributes and not schema.outcomes:
        raise InputError(
            f"{table.name} has no measured value of {listing(like.attribute_names)}; "
            f"its columns are {listing(map(repr, table.columns))}"
        )
    table, time = _within(table, schema, window)
    users, services = (join_inline(like.nodes(side), table, schema, side) for side in SIDES)
    calls = read_calls(table, schema, users, services, time)
    trusted = [
        table.column(name)
        for name, column in stated.attributes.items()
        if column.unit and not column.from_outcomes
    ]
    joining = conform(calls, like, table.name, trusted=trusted)
    data = _snapshot(joining, like.attributes, _extended(like.schema, schema, table.name), table, weight)
    note_log(table, schema, calls, data, also_used=weight)
    _note_differences(calls, data, like)
    return replace(data, readers=table.readers)


def renumbered(source: Measurements, like: Measurements) -> Measurements:
    """Other measurements with the nodes, the attributes and the units of `like`."""
    users, services = (join_nodes(like.nodes(side), source.nodes(side)) for side in SIDES)
    calls = source.calls
    user = users.rows(source.users.ids)[calls.user]
    service = services.rows(source.services.ids)[calls.service]
    name = "the measurements"
    calls = replace(calls, users=users, services=services, user=user, service=service)
    # Only a part of the same log, or one that was read like it, shares this very tuple. Its units are known,
    # however far its values jump.
    if source.attributes is not like.attributes:
        calls = conform(calls, like, name)
    data = _snapshot(calls, like.attributes, _extended(like.schema, source.schema, name))
    if len(source) and not len(data) and not calls.failures:
        raise InputError(
            f"{name} have no value of {listing(like.attribute_names)}, only of "
            f"{listing(source.attribute_names)}"
        )
    return replace(data, readers=source.readers)


def _within(table: Table, schema: Schema, window: Window) -> tuple[Table, Float[np.ndarray, " row"]]:
    """The rows in the window, and their times."""
    time = np.full(len(table), np.nan) if schema.time is None else read_times(table, schema.time)
    if schema.time is not None and 0 < (blank := np.isnan(time).sum()) < len(time):
        logger.info(f"{table.name}: {blank:,} rows have no time, and take that of the row above")
        time = pd.Series(time).ffill().bfill().to_numpy()
    since, until = window
    if since is None and until is None:
        return table, time
    first = -np.inf if since is None else to_time(since, schema.time)
    end = np.inf if until is None else to_time(until, schema.time)
    is_inside = (first <= time) & (time < end)
    logger.info(f"{table.name}: left out {np.count_nonzero(~is_inside):,} rows by their time")
    return table.take(is_inside), time[is_inside]


def _snapshot(
    calls: Calls,
    attributes: tuple[Attribute, ...],
    schema: Schema,
    table: Table | None = None,
    weight: str | None = None,
) -> Measurements:
    """The pairs of `calls`. They gain the availability once there is an outcome column or a failure."""
    has_outcomes = (bool(schema.outcomes) and not np.isnan(calls.success).all()) or calls.failures > 0
    is_named = any(normalise(attribute.name) == AVAILABILITY.name for attribute in attributes)
    if schema.availability and has_outcomes and not is_named:
        attributes = (*attributes, AVAILABILITY)
    is_blank = np.isnan(calls.success) & np.isnan(calls.values).all(axis=1)
    data = Measurements.of(calls.take(~is_blank) if is_blank.any() else calls, attributes, schema)
    if table is None or weight is None:
        return data
    keys, pair = group_by_pair(calls.keys)
    weights = weighted_means(pair, len(keys), read_weights(table, weight), np.ones(len(pair)))
    return replace(data, weight=weights[np.searchsorted(keys, pair_keys(data.user, data.service))])


def _extended(first: Schema, later: Schema, name: str) -> Schema:
    """The first log's schema, with the outcomes and the times that only a later log has."""
    if first.time and later.time and (first.time.format == "slice") != (later.time.format == "slice"):
        raise InputError(
            f"{name} and the first log cannot share a clock: one has dates, and one slice numbers"
        )
    outcomes = {**first.outcomes, **later.outcomes}
    outcomes |= {column: rule for column, rule in first.outcomes.items() if rule.is_complete}
    return replace(
        first,
        time=first.time or later.time,
        count=first.count or later.count,
        outcomes=outcomes,
        ignore=tuple(dict.fromkeys([*first.ignore, *later.ignore])),
    )


def _without_computed_context(data: Measurements, stated: Schema) -> Measurements:
    found = {side: find_computed_fields(data, side) for side in SIDES}
    for side in SIDES:
        # In a mesh, a column describes its node on both sides, and so would leak through the other one.
        sides = SIDES if data.schema.mesh else (side,)
        asked = {normalise(name) for one in sides for name in (*stated.context(one), *stated.fields(one))}
        suspects = {name for one in sides for name in found[one] if normalise(name) not in asked}
        if computed := [field.name for field in data.nodes(side).fields if field.name in suspects]:
            logger.warning(
                f"  not context, since they seem computed from the measurements and would leak into every "
                f"split: {listing(computed)}. To use one all the same, list it under [{side}_fields] "
                "in a schema"
            )
            data = data.with_nodes(side, data.nodes(side).without_fields(computed))
    schema = replace(
        data.schema,
        user_context=_among(data.schema.context("user"), data.users),
        service_context=_among(data.schema.context("service"), data.services),
        user_fields={field.name: field.role or field.kind for field in data.users.fields},
        service_fields={field.name: field.role or field.kind for field in data.services.fields},
    )
    return replace(data, schema=schema)


def _among(columns: tuple[str, ...], nodes: Nodes) -> tuple[str, ...]:
    return tuple(column for column in columns if column in nodes.context)


def _note_differences(calls: Calls, data: Measurements, like: Measurements) -> None:
    offered = {attribute.name: attribute for attribute in calls.attributes}
    for target in like.attributes:
        source = offered.get(find_namesake(target, offered, taken=like.attribute_names) or "")
        if source and source.unit and target.unit and source.unit != target.unit:
            logger.info(
                f"  {source.name}: converted from {source.unit} to {target.unit}, the unit of {target.name}"
            )
    if lacking := [
        name
        for name, values in zip(data.attribute_names, data.values.T, strict=True)
        if np.isnan(values).all()
    ]:
        logger.info(f"  no value of: {listing(lacking)}")
    if like.schema.time is not None and len(calls) and np.isnan(calls.time).all():
        logger.info(f"  no column {like.schema.time.column!r}, so these calls have no time")
    for side in SIDES:
        note_twins(data.nodes(side), side, known=len(like.nodes(side)))
