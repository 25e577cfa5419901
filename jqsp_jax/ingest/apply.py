"""Reading a log by its schema. Nothing here guesses."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from jqsp_jax.core.attributes import Attribute
from jqsp_jax.core.calls import Calls, implied_success
from jqsp_jax.core.column_names import Side
from jqsp_jax.core.nodes import Nodes
from jqsp_jax.core.schema import AttributeColumn, Schema
from jqsp_jax.core.units import UNITS, convert, parse_unit
from jqsp_jax.errors import InputError, listing
from jqsp_jax.ingest.cell_units import read_in_one_unit
from jqsp_jax.ingest.ids import read_ids
from jqsp_jax.ingest.outcomes import Success, read_outcome
from jqsp_jax.io.table import Table

MAX_VALUE = 1e30  # models work in float32

Column = Float[np.ndarray, " row"]
Values = Float[np.ndarray, "row attribute"]


def read_calls(table: Table, schema: Schema, users: Nodes, services: Nodes, time: Column) -> Calls:
    """Reads a call from every row of a log.

    Args:
        table: The log.
        schema: What its columns mean, in full and as this table spells them.
        users: Nodes that hold every user of the table.
        services: Nodes that hold every service of the table.
        time: When each call was made.

    Raises:
        InputError: If a cell does not fit the schema.
    """
    count = None if schema.count is None else _read_counts(table, schema.count)
    success = np.full(len(table), np.nan)
    is_marked = np.zeros(len(table), bool)  # as a success, by a cell that is filled
    for column, outcome in schema.outcomes.items():
        by_column = read_outcome(table, column, outcome, count)
        np.fmin(success, by_column, out=success)
        is_marked |= (by_column > 0) & (table.codes(column)[0] >= 0 if outcome.kind == "error" else True)

    rules = {name: rule for name, rule in schema.attributes.items() if not rule.from_outcomes}
    attributes = tuple(rule.attribute(name) for name, rule in rules.items())
    values = np.empty((len(table), len(rules)))
    for at, (name, rule) in enumerate(rules.items()):
        values[:, at] = _read_values(table, name, rule, success == 0)
    success[_failed_by_value(list(rules.values()), values, is_marked)] = 0
    if count is not None:
        # A negative time marks a failure even where nothing was sent, as when a name does not resolve.
        was_tried = (count == 0) & (values[:, [one.kind == "time" for one in attributes]] < 0).any(axis=1)
        count[was_tried], success[was_tried] = 1, 0
        values[count == 0] = np.nan
        success[count == 0] = np.nan
    _blank_unmeasured(attributes, values, success)
    if not schema.outcomes:
        np.fmin(success, implied_success(attributes, values), out=success)

    def rows_of(side: Side, nodes: Nodes) -> np.ndarray:
        codes, ids = read_ids(table, schema.id_column(side))
        return np.asarray(nodes.rows(ids)[codes])

    return Calls(
        users,
        services,
        attributes,
        rows_of("user", users),
        rows_of("service", services),
        period=np.zeros(len(table), np.int32),
        time=time,
        count=np.ones(len(table)) if count is None else count,
        success=success,
        values=values,
    )


def read_weights(table: Table, column: str) -> Column:
    """Reads the column that says how much each pair counts in an evaluation."""
    weights = table.numbers(column)
    if (bad := ~np.isfinite(weights) | (weights < 0)).any():
        raise InputError(f"{table.where(int(bad.argmax()), column)}: a weight must be a number, 0 or more")
    if not weights.any():
        raise InputError(f"{table.name}, column {column!r}: every weight is 0; give some pairs a weight")
    return weights


def _read_counts(table: Table, column: str) -> Column:
    counts = np.nan_to_num(table.numbers(column), nan=1, posinf=-1)
    table.refuse(column, (counts < 0) | (counts > MAX_VALUE), "is not a count of calls")
    return np.asarray(counts)


def _read_values(
    table: Table, column: str, rule: AttributeColumn, has_failed: Bool[np.ndarray, " row"]
) -> Column:
    if rule.unit_in_cells:
        values = np.full(len(table), np.nan)
        values[~has_failed] = read_in_one_unit(
            table.take(~has_failed), column, rule.kind or "other", rule.unit
        )
    elif rule.kind == "share" or not has_failed.any():
        values = table.numbers(column)
    else:
        # The cell of a failed call is not even parsed: it often says "timeout".
        values = np.full(len(table), np.nan)
        values[~has_failed] = table.numbers(column, ~has_failed)
    values[np.isinf(values)] = np.nan
    if rule.unit_column is not None:
        values = _in_one_unit(table, values, rule)
    if rule.timeout is None and (huge := values > MAX_VALUE).any():
        row = int(huge.argmax())
        raise InputError(
            f"{table.where(row, column)}: {values[row]:g} is over {MAX_VALUE:g}; blank or rescale it"
        )
    return values


def _in_one_unit(table: Table, values: Column, rule: AttributeColumn) -> Column:
    kind = rule.kind or "other"
    codes, texts = table.codes(str(rule.unit_column))
    units = [parse_unit(text, kind) for text in texts]
    is_unknown = np.array([*(unit is None for unit in units), True])[codes] & (values > 0)
    table.refuse(str(rule.unit_column), is_unknown, f"is not one of the units {listing(UNITS[kind])}")
    for code, unit in enumerate(units):
        values[codes == code] = convert(values[codes == code], kind, unit, rule.unit)
    return values


def _failed_by_value(
    rules: Sequence[AttributeColumn], values: Values, is_marked: Bool[np.ndarray, " row"]
) -> Bool[np.ndarray, " row"]:
    """The calls whose values stand for a failure. `is_marked` are those that an outcome calls a success."""
    has_time = (values[:, [rule.kind == "time" for rule in rules]] > 0).any(axis=1)
    failed = np.zeros(len(values), bool)
    for rule, column in zip(rules, values.T, strict=True):
        if rule.timeout is not None:
            failed |= column >= rule.timeout
        if rule.kind == "time":
            # Beside another time, these are a step that took none or was skipped, such as a DNS look-up.
            failed |= ~has_time & ((column < 0) | ((column == 0) & ~is_marked))
        elif rule.kind == "rate":
            failed |= ~is_marked & ((column == 0) | ((column < 0) & ~has_time))
    return failed


def _blank_unmeasured(attributes: Sequence[Attribute], values: Values, success: Success) -> None:
    for attribute, column in zip(attributes, values.T, strict=True):
        column[column <= 0 if attribute.kind == "rate" else column < 0] = np.nan
        if attribute.kind != "share":
            column[success == 0] = np.nan
