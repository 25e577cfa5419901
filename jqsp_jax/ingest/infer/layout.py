"""Completing a layout. Each guess needs the result of the steps before it, so they are taken here."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import tomlkit

from jqsp_jax.core.column_names import SIDES, Side, normalise
from jqsp_jax.core.layout import Layout, Matrix, Pivot
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.schema import Schema
from jqsp_jax.errors import listing
from jqsp_jax.ingest.infer.ids import named_like_ids
from jqsp_jax.ingest.infer.matrix import find_margin_rows, find_matrix
from jqsp_jax.ingest.infer.metrics import doubt_about_hops, find_pivot
from jqsp_jax.ingest.infer.questions import Question
from jqsp_jax.ingest.infer.users import ONE_USER, doubt_about_later_users, guess_users
from jqsp_jax.ingest.reshape import (
    kept_rows,
    last_steps,
    melted,
    pivoted,
    rows_that_fit,
    with_columns,
    with_named_columns,
    with_users,
)
from jqsp_jax.io.table import Table

logger = logging.getLogger(__name__)

Ids = dict[Side, list[str]]
"""For each side, the columns that may hold its ids."""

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
    table: Table,
    stated: Schema,
    measured: Sequence[str],
    *,
    is_optional: bool,
    like: Measurements | None = None,
) -> Reshaped:
    """Takes a log through the steps of its layout, and through those that it shows a need for.

    Args:
        table: The log as its files hold it.
        stated: What is known of it.
        measured: The columns that the user has named as measured.
        is_optional: Whether steps are skipped if the log lacks their columns, as those of a preset are.
        like: The measurements of the first log, if this is a later one.
    """

    def find_ids(table: Table) -> Ids:
        return {
            side: _id_columns(table, side, stated, None if like is None else like.schema) for side in SIDES
        }

    if like is not None:
        earlier = [column for column in like.schema.ignore if column not in stated.columns]
        stated = replace(stated, ignore=(*stated.ignore, *earlier))
    layout = _without_ignored(stated.layout, stated.ignore)
    if not layout.tags and not all(find_ids(table).values()):
        layout = replace(layout, tags=_find_tag_columns(table))
    if not is_optional:
        _check_tags(table, layout)
    table = with_named_columns(table, layout)
    ids = find_ids(table)
    steps = _possible_steps(table, layout, has_ids=all(ids.values())) if is_optional else layout
    table = kept_rows(table, steps)

    shape = _guess_shape(table, replace(stated, layout=steps), ids, measured)
    if isinstance(shape, Question):
        return Reshaped(table, layout, [shape])
    if shape is not None:
        layout = replace(layout, pivot=shape.pivot, matrix=shape.matrix, drop={**layout.drop, **shape.drop})
        steps = replace(steps, pivot=shape.pivot, matrix=shape.matrix)
        table = kept_rows(table, shape)
    if steps.last_of is not None:
        table = last_steps(table, steps.last_of)
    elif ids["service"] and (doubt := doubt_about_hops(table, [*ids["user"], *ids["service"]])):
        return Reshaped(table, layout, [doubt])
    if steps.matrix is not None:
        table = melted(table, steps.matrix)
        ids = find_ids(table)

    # Users come after a matrix has named its sides, but before a pivot, which must keep machines apart.
    is_missing = stated.user not in (None, "user") and not is_optional  # which is reported later
    has_users = bool(ids["user"]) or not ids["service"] or is_missing
    if has_users:
        if ids["user"] and (layout.one_user or (layout.user_from and like is None)):
            logger.warning(
                "  the log names its users, so `one_user` and `user_from` do not apply; if they should, add "
                "the users' column to `ignore`"
            )
        table = _without_blank_users(table, layout)
    else:
        users = _whose_calls(table, steps, ids["service"][0], like)
        if isinstance(users, Question):
            return Reshaped(table, layout, [users])
        layout = replace(layout, one_user=users.one_user, user_from=users.user_from)
        table = with_users(table, layout)
    return Reshaped(pivoted(table, steps.pivot) if steps.pivot else table, layout, [], has_users)


def _without_ignored(layout: Layout, ignore: Sequence[str]) -> Layout:
    """`layout` with no new column made from one that is ignored."""
    ignored = set(map(normalise, ignore))
    columns = {
        name: tuple(column for column in alternatives if normalise(column) not in ignored)
        for name, alternatives in layout.columns.items()
    }
    return replace(layout, columns={name: kept for name, kept in columns.items() if kept})


def _guess_shape(table: Table, stated: Schema, ids: Ids, measured: Sequence[str]) -> Layout | Question | None:
    """A layout with only the matrix or the pivot that the table needs, unless one is stated."""
    if stated.layout.matrix or stated.layout.pivot:
        return None
    if not ids["service"] and (doubt := _doubt_about_lists(table)):
        return doubt
    is_known = all(ids.values()) or stated.is_preset
    matrix = None if is_known else find_matrix(table.without(stated.ignore), measured)
    if isinstance(matrix, Matrix):
        margins = find_margin_rows(table, matrix)
        labels = (*matrix.labels, *filter(None, map(table.find, stated.ignore)))
        if ids["user"] and stated.user not in (None, "user"):  # that column must keep its name
            return Layout(matrix=replace(matrix, down=None, labels=(str(matrix.down), *labels)), drop=margins)
        return Layout(matrix=replace(matrix, labels=labels), drop=margins)
    pivot = matrix or find_pivot(table, [*ids["user"], *ids["service"]], measured)
    return Layout(pivot=pivot) if isinstance(pivot, Pivot) else pivot


def _whose_calls(table: Table, steps: Layout, service: str, like: Measurements | None) -> Layout | Question:
    """For a log with no user column, a layout with `one_user` or `user_from`."""
    if steps.one_user or steps.user_from:
        return steps
    guess = guess_users(table, service, table.find(steps.pivot.names) if steps.pivot else None)
    if like is None:
        return guess
    # Where the first log came from one machine, so does a later one.
    only_user = like.schema.layout.one_user or (str(like.users.ids[0]) if len(like.users) == 1 else None)
    if only_user is not None and isinstance(guess, Layout) and guess.one_user:
        return Layout(one_user=only_user)
    return doubt_about_later_users(table, like.schema)


def _without_blank_users(table: Table, layout: Layout) -> Table:
    """A tool's export may have a label for the user on only some of its series."""
    if "user" not in layout.columns or "user" not in table.columns or not table.frame["user"].hasnans:
        return table
    logger.info(f"  rows that name no user count as the user {ONE_USER!r}")
    return with_columns(table, {"user": table.text("user").fillna(ONE_USER)})


def _id_columns(table: Table, side: Side, stated: Schema, first: Schema | None) -> list[str]:
    names = (schema.user if side == "user" else schema.service for schema in (stated, first) if schema)
    named = next(filter(None, map(table.find, names)), None)
    return [named] if named else named_like_ids(table.without(stated.ignore), side)


def _find_tag_columns(table: Table) -> tuple[str, ...]:
    named = [column for column in table.columns if normalise(column) in _TAG_NAMES]
    cells = {column: table.codes(column)[1] for column in named}
    return tuple(column for column, texts in cells.items() if len(texts) and texts.str.fullmatch(_TAGS).all())


def _check_tags(table: Table, layout: Layout) -> None:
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
    if matrix and (has_ids or table.find(matrix.value) or not all(map(table.find, matrix.row_columns))):
        matrix = None
    return replace(
        layout,
        keep={column: patterns for column, patterns in layout.keep.items() if table.find(column)},
        drop={column: patterns for column, patterns in layout.drop.items() if table.find(column)},
        last_of=table.find(layout.last_of),
        pivot=pivot,
        matrix=matrix,
    )


def _doubt_about_lists(table: Table) -> Question | None:
    """In JSON, the calls may be the items of a list inside each record."""
    if not (lists := [column for column in table.lists if column in table.columns]):
        return None
    return Question(
        f"{table.name} has no service column, but holds lists ({listing(lists)}). Are the items of one of "
        "them the calls?",
        "[file]\n" + tomlkit.dumps({"rows": lists[0]}).strip(),
        "Name it as `rows` under [file] in a schema.",
    )
