"""What the user is told about a log: what was read, what was not, and what looks wrong."""

import logging
from collections.abc import Iterable

import numpy as np
import pandas as pd

from jqsp_jax.core.attributes import Attribute
from jqsp_jax.core.calls import Calls
from jqsp_jax.core.column_names import SIDES, Side
from jqsp_jax.core.credentials import without_secrets
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.nodes import Nodes
from jqsp_jax.core.outliers import greatest_tame_value, values_at_a_limit
from jqsp_jax.core.schema import Schema
from jqsp_jax.core.times import spell_time
from jqsp_jax.errors import argument, listing
from jqsp_jax.io.table import Table
from jqsp_jax.text import counted

logger = logging.getLogger(__name__)


def note_log(
    table: Table, schema: Schema, calls: Calls, data: Measurements, *, also_used: str | None
) -> None:
    """Says what a log held, and what became of each column.

    Args:
        table: The log.
        schema: How it was read, as it spells its columns.
        calls: A call for each of its rows.
        data: Their snapshot.
        also_used: A column that was read beside those of the schema.
    """
    users, services = (int(np.count_nonzero(np.bincount(nodes))) for nodes in (calls.user, calls.service))
    sizes = f"{counted(len(data), 'pair')} of {counted(users, 'user')} and {counted(services, 'service')}"
    logger.info(f"{table.name}: {counted(len(table), 'row')}, {sizes}")
    # A column that the layout made has had its own note.
    made = {*schema.layout.columns, *["user"] * bool(schema.layout.one_user or schema.layout.user_from)}
    sides = [side for side in SIDES if schema.id_column(side) not in made]
    if any(schema.id_column(side) != side for side in sides):
        ids = ", ".join(f"{side}s by {schema.id_column(side)!r}" for side in sides)
        logger.info(f"  {ids.replace(' by ', ' by column ', 1)}")
    _note_times(schema, calls)
    if schema.count is not None:
        logger.info(f"  {calls.count.sum():,.0f} calls, by column {schema.count!r}")
    if data.log is not None and len(data.log) > len(data):
        logger.info(f"  {len(data.log) - len(data):,} repeated rows, combined by the {schema.aggregate}")
    _note_failures(schema, calls)
    for attribute, values in zip(calls.attributes, calls.values.T, strict=True):
        _note_values(attribute, values[~np.isnan(values)], len(calls))
    for name, rule in schema.attributes.items():
        if rule.unit_column is not None:
            logger.info(f"  {name}: each row's unit is in column {rule.unit_column!r}")
        if rule.unit_in_cells:
            logger.info(f"  {name}: each cell has its own unit, and is converted to {rule.unit}")
    for side in SIDES:
        _note_credentials(table, schema.id_column(side))
    used = {*map(table.find, schema.columns), also_used}
    if ignored := [column for column in table.columns if column not in used]:
        logger.info(f"  ignored columns: {listing(ignored)}")


def note_context(data: Measurements) -> None:
    """Says what each context column was taken for."""
    for side in SIDES:
        if fields := [f"{field.name} ({field.role or field.kind})" for field in data.nodes(side).fields]:
            logger.info(f"  {side} context: {listing(fields)}")


def note_mesh(data: Measurements, *, is_guessed: bool) -> None:
    """Says whether the ids that stand on both sides count as the same nodes."""
    shared = np.count_nonzero(data.services.ids.isin(data.users.ids))
    if data.schema.mesh:
        reason = ", as the data shows; to deny it, set `mesh = false` in a schema" if is_guessed else ""
        logger.info(f"  a mesh: {shared:,} nodes are both users and services{reason}")
    elif shared and is_guessed:
        logger.info(
            f"  no mesh: {shared:,} ids are on both sides, but the data does not show that they are the same "
            f"nodes; if they are, give {argument('nodes')}, or set `mesh = true` in a schema"
        )


def note_twins(nodes: Nodes, side: Side, known: int = 0) -> None:
    """Names the ids and categories that differ only in their spelling, and so are kept apart.

    Args:
        nodes: The users or the services.
        side: Which of the two they are.
        known: How many of them were there before, and have had their note.
    """
    if len(nodes) == known:
        return
    columns = {f"{side}s": nodes.ids.to_series()}
    for field in nodes.fields:
        if field.kind == "category":
            columns[f"values of {field.name!r}"] = nodes.context[field.name]
    for what, cells in columns.items():
        if twins := _twins(cells, known):
            logger.warning(
                f"  these {what} differ only in case, spaces, the form of an accent or a closing slash, and "
                f"are kept apart: {listing(twins)}. If they are the same, spell them alike"
            )


def _twins(cells: pd.Series, known: int) -> Iterable[str]:
    is_new = np.arange(len(cells)) >= known  # holds for a text too, since only its first cell is kept
    texts = pd.DataFrame({"text": cells.array, "is_new": is_new}).dropna().drop_duplicates("text")
    plain = texts["text"].str.normalize("NFKC").str.lower().str.replace(r"\s+|/+$", "", regex=True)
    repeated = plain.duplicated(keep=False)
    groups = (group for _, group in texts[repeated].groupby(plain[repeated]) if group["is_new"].any())
    return [" and ".join(map(repr, group["text"])) for group in groups]


def _note_times(schema: Schema, calls: Calls) -> None:
    if schema.time is None or np.isnan(calls.time).all():
        return
    first, last = (spell_time(pick(calls.time), schema.time) for pick in (np.nanmin, np.nanmax))
    logger.info(f"  times by column {schema.time.column!r} ({schema.time.format}): {first} to {last}")


def _note_failures(schema: Schema, calls: Calls) -> None:
    failed = round(calls.failures) if schema.count else np.count_nonzero(calls.success == 0)
    if schema.outcomes:
        causes = f"column {listing(map(repr, schema.outcomes))}"
    elif failed:
        causes = "a value that is negative, 0 or a time-out"
    else:
        return
    logger.info(f"  {failed:,} failed calls, by {causes}; their times are left out")
    if not schema.count and (partly := np.count_nonzero((calls.success > 0) & (calls.success < 1))):
        logger.info(f"  {partly:,} calls failed in part, which lowers their pairs' availability")


def _note_values(attribute: Attribute, values: np.ndarray, rows: int) -> None:
    unit = f" in {attribute.unit}" if attribute.unit and attribute.kind != "share" else ""
    logger.info(f"  {attribute.name}: {len(values):,} values{unit}, {rows - len(values):,} unmeasured")
    if attribute.kind != "time" or not len(values):
        return
    if zeros := np.count_nonzero(values == 0):
        logger.info(
            f"  {attribute.name}: {zeros:,} times of 0 are below the clock's resolution, and very fast"
        )
    if len(wild := values[values > greatest_tame_value(values)]):
        limit = wild.min()
        finding = (
            f"{len(wild):,} value(s) of {limit:.10g} or more lie far above all others, like a mark of failure"
        )
    elif len(at_the_top := values_at_a_limit(values)):
        limit = at_the_top.min()
        finding = f"{len(at_the_top):,} values sit at {limit:.10g}, which looks like a time-out"
    else:
        return
    advice = (
        f"To count them as failed calls, fit with {argument('timeout', float(limit))}, or set `timeout` in "
        "a schema"
    )
    logger.warning(f"  {attribute.name}: {finding}. {advice}")


def _note_credentials(table: Table, column: str) -> None:
    if table.frame[column].dtype.kind == "O":
        written = pd.Index(table.frame[column].drop_duplicates().dropna(), dtype="str").unique()
        clean = without_secrets(written)
        if count := np.count_nonzero(clean != written):
            logger.info(f"  removed passwords or tokens from {count:,} ids in column {column!r}")
        if len(merged := clean[clean.duplicated()].unique()):
            logger.warning(
                f"  several ids differ only in a credential, and count as one: {listing(merged)}. If that "
                "parameter is no secret, give it another name in the log"
            )
