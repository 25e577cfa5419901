"""Completing a layout. Each guess needs the result of the steps before it, so they are taken here."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import tomlkit

from jqsp_jax.core.column_names import SIDES, Side, normalise
from jqsp_jax.core.layout import Layout, Matrix
from jqsp_jax.core.schema import Schema
from jqsp_jax.errors import listing
from jqsp_jax.ingest.infer.ids import named_like_ids
from jqsp_jax.ingest.infer.matrix import find_margin_rows, find_matrix
from jqsp_jax.ingest.infer.metrics import doubt_about_hops, find_pivot
from jqsp_jax.ingest.infer.questions import Question
from jqsp_jax.ingest.infer.users import ONE_USER, doubt_about_the_user, guess_users
from jqsp_jax.ingest.reshape import (
    kept_rows,
    rows_that_fit,
    with_a_row_per_call,
    with_columns,
    with_named_columns,
    with_users,
)
from jqsp_jax.io.table import Table

logger = logging.getLogger(__name__)

_TAG_NAMES = ("tags", "extratags", "labels")
_TAGS = r"[\w.-]+=[^&|]*(&[\w.-]+=[^&|]*)*"


class Reshaped(NamedTuple):
    """A log with a row per call, unless there is a question.

    Attributes:
        table: The log.
        layout: The steps that made it so, which later logs take too.
        questions: What stood in the way.
        has_users: Whether the log itself names its users.
    """

    table: Table
    layout: Layout
    questions: list[Question]
    has_users: bool = True


def reshape(
    table: Table, stated: Schema, measured: Sequence[str], *, is_optional: bool, first: Schema | None = None
) -> Reshaped:
    """Takes a log through the steps of its layout, and through those that it shows a need for.

    Args:
        table: The log as its files hold it.
        stated: What is known of it.
        measured: The columns that the user has named as measured.
        is_optional: Whether steps are skipped if the log lacks their columns, as those of a preset are.
        first: The schema of the first log, if this is a later one.
    """
    layout = stated.layout

    def find_ids(table: Table) -> dict[Side, list[str]]:
        return {side: _id_columns(table, side, stated, first) for side in SIDES}

    if not layout.tags and not all(find_ids(table).values()):
        layout = replace(layout, tags=_find_tag_columns(table))
    if not is_optional:
        _check_named_columns(table, layout)
    table = with_named_columns(table, layout)
    steps = _possible_steps(table, layout, has_ids=all(find_ids(table).values())) if is_optional else layout
    table = kept_rows(table, steps)

    ids = find_ids(table)
    every_id = [*ids["user"], *ids["service"]]
    if not steps.matrix and not steps.pivot:
        if doubt := _doubt_about_lists(table, ids["service"]):
            return Reshaped(table, layout, [doubt])
        is_known = all(ids.values()) or bool(stated.signature)
        matrix = None if is_known else find_matrix(table.without(stated.ignore), measured)
        found = matrix or find_pivot(table, every_id, measured)
        if isinstance(found, Question):
            return Reshaped(table, layout, [found])
        if found is not None:
            guess = _with_its_margins(table, stated, found) if isinstance(found, Matrix) else {"pivot": found}
            layout, steps = (
                replace(one, **{"matrix": None, "pivot": None, **guess}) for one in (layout, steps)
            )
            table = kept_rows(table, Layout(drop=steps.drop))
    if steps.last_of is None and ids["service"] and (doubt := doubt_about_hops(table, every_id)):
        return Reshaped(table, layout, [doubt])

    # Users come after a matrix has named its sides, but before a pivot, which must keep machines apart.
    if steps.matrix:
        table, steps = with_a_row_per_call(table, steps), Layout()
        ids = find_ids(table)
    is_named = stated.user not in (None, "user") and not is_optional  # and missing, which is reported later
    has_users = bool(ids["user"]) or not ids["service"] or is_named
    if not has_users and not (layout.one_user or layout.user_from):
        if first is not None:
            return Reshaped(table, layout, [doubt_about_the_user(table, first)])
        users = guess_users(table, ids["service"][0])
        if isinstance(users, Question):
            return Reshaped(table, layout, [users])
        layout = replace(layout, one_user=users.one_user, user_from=users.user_from)
    if not has_users:
        table = with_users(table, layout)
    elif "user" in layout.columns and "user" in table.columns and table.frame["user"].hasnans:
        logger.info(f"  rows that name no user count as the user {ONE_USER!r}")
        table = with_columns(table, {"user": table.text("user").fillna(ONE_USER)})
    return Reshaped(with_a_row_per_call(table, steps), layout, [], has_users)


def _id_columns(table: Table, side: Side, stated: Schema, first: Schema | None) -> list[str]:
    names = (schema.user if side == "user" else schema.service for schema in (stated, first) if schema)
    named = next(filter(None, map(table.find, names)), None)
    return [named] if named else named_like_ids(table.without(stated.ignore), side)


def _find_tag_columns(table: Table) -> tuple[str, ...]:
    named = [column for column in table.columns if normalise(column) in _TAG_NAMES]
    cells = {column: table.codes(column)[1] for column in named}
    return tuple(column for column, texts in cells.items() if len(texts) and texts.str.fullmatch(_TAGS).all())


def _check_named_columns(table: Table, layout: Layout) -> None:
    for name in layout.tags:
        if not any(column.startswith(f"{name}.") for column in table.columns):
            table.column(name)


def _possible_steps(table: Table, layout: Layout, *, has_ids: bool) -> Layout:
    """`layout` without the steps whose columns the table lacks."""
    pivot, matrix = layout.pivot, layout.matrix
    if pivot and not (table.find(pivot.names) and table.find(pivot.values)):
        pivot = None
    if pivot and pivot.metrics and not rows_that_fit(table, pivot.names, pivot.metrics).any():
        pivot = replace(pivot, metrics=())
    if matrix and (has_ids or table.find(matrix.value) or not all(map(table.find, matrix.labels))):
        matrix = None
    return replace(
        layout,
        keep={column: patterns for column, patterns in layout.keep.items() if table.find(column)},
        drop={column: patterns for column, patterns in layout.drop.items() if table.find(column)},
        last_of=table.find(layout.last_of),
        pivot=pivot,
        matrix=matrix,
    )


def _with_its_margins(table: Table, stated: Schema, matrix: Matrix) -> dict[str, Any]:
    ignored = [column for column in map(table.find, stated.ignore) if column]
    margins = find_margin_rows(table, matrix)
    drop = {matrix.labels[0]: margins} if margins else {}
    return {
        "matrix": replace(matrix, labels=(*matrix.labels, *ignored)),
        "drop": drop | dict(stated.layout.drop),
    }


def _doubt_about_lists(table: Table, services: Sequence[str]) -> Question | None:
    """In JSON, the calls may be the items of a list inside each record."""
    lists = [column for column in table.lists if column in table.columns]
    if services or not lists:
        return None
    return Question(
        f"{table.name} has no service column, but holds lists ({listing(lists)}). Are the items of one of "
        "them the calls?",
        "[file]\n" + tomlkit.dumps({"rows": lists[0]}).strip(),
        "Name it as `rows` under [file] in a schema.",
    )
