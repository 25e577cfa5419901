"""Rows to pairs: the values of each call are read, and the repeats of a pair become one value."""

import logging
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jqsp_jax.core.attributes import AVAILABILITY, Attribute
from jqsp_jax.core.measurements import Measurements, pair_keys, split_keys
from jqsp_jax.core.nodes import Nodes
from jqsp_jax.core.schema import Aggregate, Layout
from jqsp_jax.errors import InputError
from jqsp_jax.ingest.columns import read_ids
from jqsp_jax.ingest.outcomes import Outcomes, read_failure, read_success
from jqsp_jax.io.table import Table

logger = logging.getLogger(__name__)

MAX_VALUE = 1e30  # models work in float32

Column = Float[np.ndarray, " row"]
Statistic = Literal[Aggregate, "p5"]


def measure(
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
    read_outcomes = read_failure if layout.marks_failures else read_success
    outcomes = None if layout.success is None else read_outcomes(table, layout.success)
    columns = [_values(table, attribute, layout.success, outcomes) for attribute in attributes]
    how = [_statistic(attribute, layout.aggregate) for attribute in attributes]
    if weight:
        keys, combined = _combine(keys, [*columns, _weights(table, weight)], [*how, "mean"])
        values, weights = np.ascontiguousarray(combined[:, :-1]), combined[:, -1].copy()
    else:
        (keys, values), weights = _combine(keys, columns, how), None
    data = Measurements(
        users, services, attributes, *split_keys(keys), values, weights, layout, table.readers
    )
    valued = ~np.isnan(values).all(axis=1)

    sizes = f"{valued.sum():,} pairs of {len(user_ids):,} users and {len(service_ids):,} services"
    logger.info(f"{table.name}: {len(table):,} rows, {sizes}")
    if repeats := len(table) - len(keys):
        logger.info(f"  {repeats:,} repeated rows, combined by the {layout.aggregate}")
    if outcomes is not None:
        failed = (outcomes == 0).sum()
        logger.info(f"  {failed:,} failed calls, by column {layout.success!r}; their times are left out")
    for attribute, column in zip(attributes, columns, strict=True):
        gaps = np.isnan(column).sum()
        logger.info(f"  {attribute.name}: {len(table) - gaps:,} values, {gaps:,} unmeasured")
    return data if valued.all() else data.take(valued)


def _statistic(attribute: Attribute, aggregate: Aggregate) -> Statistic:
    if attribute.kind == "share":
        return "mean"
    # p95 is what 95% of the calls do at least as well as, so for a throughput it lies at the low end.
    return "p5" if aggregate == "p95" and attribute.lower_is_better is False else aggregate


def _values(table: Table, attribute: Attribute, success: str | None, outcomes: Outcomes | None) -> Column:
    values = np.full(len(table), np.nan)
    if (column := table.find(attribute.name)) is None or column == success:
        return outcomes if outcomes is not None and attribute == AVAILABILITY else values
    if outcomes is None or attribute.kind == "share":
        values = table.numbers(column)
    else:
        # The cell of a failed call is not even parsed: it often says "timeout".
        values[outcomes != 0] = table.take(outcomes != 0).numbers(column)
    values[attribute.unmeasured(values)] = np.nan
    if (huge := values > MAX_VALUE).any():
        row = int(huge.argmax())
        raise InputError(
            f"{table.where(row, column)}: {values[row]:g} is over {MAX_VALUE:g}; blank or rescale it"
        )
    return values


def _weights(table: Table, column: str) -> Column:
    weights = table.numbers(column)
    if (bad := ~np.isfinite(weights) | (weights < 0)).any():
        raise InputError(f"{table.where(int(bad.argmax()), column)}: a weight must be a number, 0 or more")
    if not weights.any():
        raise InputError(f"{table.name}, column {column!r}: every weight is 0; give some pairs a weight")
    return weights


def _combine(
    keys: Int[np.ndarray, " row"], columns: Sequence[Column], how: Sequence[Statistic]
) -> tuple[Int[np.ndarray, " pair"], Float[np.ndarray, "pair column"]]:
    """The distinct keys in order, and each column's aggregate for them. NaN is left out."""
    order = np.argsort(keys)
    keys = keys[order]
    starts = np.append(True, keys[1:] != keys[:-1])
    combined = np.empty((int(starts.sum()), len(columns)))
    for at, (column, aggregate) in enumerate(zip(columns, how, strict=True)):
        combined[:, at] = column[order] if starts.all() else _aggregate(keys, column[order], aggregate)
    return keys[starts], combined


def _aggregate(keys: Int[np.ndarray, " row"], values: Column, aggregate: Statistic) -> pd.Series:
    if aggregate == "mean":
        ascending = np.argsort(values)  # or the last digit of a sum would depend on the order of the rows
        return pd.Series(values[ascending]).groupby(keys[ascending]).mean()
    groups = pd.Series(values).groupby(keys)
    return groups.median() if aggregate == "median" else groups.quantile(0.95 if aggregate == "p95" else 0.05)
