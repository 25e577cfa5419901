"""Rearranging a table by its layout, so that it has a row per call. Nothing here guesses.

Each public function that returns a table is one step. `infer.layout.reshape` takes them in their order.
"""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any
from urllib.parse import parse_qsl

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from jqsp_jax.core.credentials import names_a_secret, strip_secrets
from jqsp_jax.core.layout import PLACEHOLDER, Layout, Matrix, Pivot, fits
from jqsp_jax.errors import InputError, listing
from jqsp_jax.files import as_path
from jqsp_jax.ingest.file_names import files_of_rows, user_of_file
from jqsp_jax.io.table import Table
from jqsp_jax.text import counted

logger = logging.getLogger(__name__)

MAX_NEW_COLUMNS = 200  # metrics or tags, each of which takes a cell in every row

Codes = Int[np.ndarray, " row"]


def with_named_columns(table: Table, layout: Layout) -> Table:
    """The steps `tags` and `columns`, which only add columns. They skip what the table lacks."""
    for name in layout.tags:
        table = _with_tags(table, name)
    new = {}
    for name, alternatives in layout.columns.items():
        filled = [column for column in map(table.find, alternatives) if column and _is_filled(table, column)]
        if filled:
            new[name] = _first_filled(table, filled)
            if filled != [name]:
                logger.info(f"  {name}: from column {' or else '.join(map(repr, filled))}")
    return with_columns(table, new)


def with_columns(table: Table, columns: Mapping[str, Any]) -> Table:
    """`table` with these columns, in place of any that have their names."""
    if not columns:
        return table
    kept = table.frame.drop(columns=list(columns), errors="ignore")
    return replace(table, frame=pd.concat([kept, pd.DataFrame(columns, index=kept.index)], axis=1))


def with_users(table: Table, layout: Layout) -> Table:
    """A log that has no user column with one, by `user_from` or `one_user`."""
    file, paths = files_of_rows(table)
    if layout.user_from is None:
        names = [str(layout.one_user)] * len(paths)
        logger.info(f"  no user column, so all calls are those of one user, {layout.one_user!r}")
    else:
        names = [user_of_file(path, layout.user_from) for path in paths]
        for path, name in zip(paths, names, strict=True):
            if not name or not as_path(path).exists():
                raise InputError(
                    f"{path}: users are named after their {layout.user_from}s, and this gives no name; "
                    "rename it, or name the user as `one_user` under [layout] in a schema"
                )
        logger.info(
            f"  no user column, so each {layout.user_from}'s name is a user: "
            f"{listing(dict.fromkeys(names))}. If they come from one machine, set `one_user` under [layout] "
            "in a schema"
        )
    return with_columns(table, {"user": pd.array(names, dtype="str").take(file)})


def kept_rows(table: Table, layout: Layout) -> Table:
    """The rows that pass `keep` and `drop`."""
    for rules, wanted in (layout.keep, True), (layout.drop, False):
        for column, patterns in rules.items():
            stays = rows_that_fit(table, column, patterns) == wanted
            if stays.all():
                continue
            reason = f"column {column!r} is {'not ' * wanted}{' or '.join(map(repr, patterns))}"
            if not stays.any():
                raise InputError(
                    f"{table.name}: no row is left, because in each one, {reason}. If such rows hold calls, "
                    f"change `{'keep' if wanted else 'drop'}` in the schema that `jqsp schema` prints"
                )
            logger.info(f"  left out {counted(int((~stays).sum()), 'row')} whose {reason}")
            table = table.take(stays)
    return table


def rows_that_fit(table: Table, column: str, patterns: tuple[str, ...]) -> Bool[np.ndarray, " row"]:
    """The rows whose cell fits one of the patterns. A blank cell is the empty text."""
    codes, texts = table.codes(column)
    return np.asarray(np.array([fits(text, patterns) for text in [*texts, ""]])[codes])


def groups(table: Table, columns: Iterable[str]) -> Codes:
    """A number for each row, which rows share if they agree in these columns."""
    group = np.zeros(len(table), np.int64)
    for column in columns:
        codes = cell_codes(table, column)
        if len(codes) and codes.min() < codes.max():
            group = pd.factorize(group * (codes.max() + 2) + codes + 1)[0]
    return group


def cell_codes(table: Table, column: str) -> Codes:
    """A number for each distinct cell, and -1 for a blank. Spelling out millions of numbers would be slow."""
    cells = table.frame[column]
    return np.asarray(table.codes(column)[0] if cells.dtype == object else pd.factorize(cells)[0], np.int64)


def pivoted(table: Table, pivot: Pivot) -> Table:
    """A row per call and a column per metric. Every value of a metric that is kept lands in one cell."""
    names, values = table.column(pivot.names), table.column(pivot.values)
    units = pivot.units and table.find(pivot.units)
    if pivot.metrics:
        table = kept_rows(table, Layout(keep={names: pivot.metrics}))
    metric, metrics = table.codes(names)
    table.refuse(names, metric < 0, "names no metric; fill the cell, or drop the row")
    if len(metrics) > MAX_NEW_COLUMNS:
        raise InputError(
            f"{table.name}, column {names!r} names {len(metrics):,} metrics, over {MAX_NEW_COLUMNS}; list "
            "those to keep as `metrics` under [layout.pivot] in a schema"
        )
    shared = table.without([names, values, *filter(None, [units]), *pivot.per_metric])
    if clash := next((name for name in metrics if name in shared.columns), None):
        raise InputError(f"{table.name}: {clash!r} is both a metric and a column; rename the column")

    # A coarse clock gives several calls the same cells. The nth row of each metric is then the nth call.
    group = groups(shared, shared.columns)
    turn = pd.Series(group).groupby(group * len(metrics) + metric, sort=False).cumcount().to_numpy()
    call = pd.factorize(group * (turn.max() + 1) + turn)[0]
    row_of = np.full((len(metrics), call.max() + 1), -1)
    row_of[metric, call] = np.arange(len(table))

    new = {}
    for name, rows in sorted(zip(metrics, row_of, strict=True), key=lambda entry: entry[0]):
        new[name] = table.frame[values].array.take(rows, allow_fill=True)
        if units:
            new[f"{name}_unit"] = table.frame[units].array.take(rows, allow_fill=True)
    logger.info(f"  a row per metric, by column {names!r}; each is now a column: {listing(sorted(metrics))}")
    if partial := np.count_nonzero((row_of < 0).any(axis=0)):
        logger.info(f"  {partial:,} of {row_of.shape[1]:,} calls have only some of these metrics")
    return with_columns(shared.take(np.unique(call, return_index=True)[1]), new)


def melted(table: Table, matrix: Matrix) -> Table:
    """A row for each filled cell of a matrix."""
    cells = table.without(map(table.column, matrix.row_columns))
    if not cells.columns:
        raise InputError(f"{table.name} has no column of values beside {listing(matrix.row_columns)}")
    row, column = np.nonzero(cells.frame.notna().to_numpy())
    values = pd.concat([part for _, part in cells.frame.items()], ignore_index=True)
    new = {str(name): part.array.take(column) for name, part in _parts_of_names(cells, matrix.across).items()}
    new[matrix.value] = values.array.take(column * len(table) + row)
    if matrix.down is not None:
        new["service" if "user" in new else "user"] = table.text(matrix.down).array.take(row)
    long = with_columns(table.only(list(map(table.column, matrix.labels))).take(row), new)
    logger.info(
        f"  a matrix with {matrix.across} across, whose cells are read as {matrix.value!r}; to change that, "
        "see [layout.matrix] in `jqsp schema`"
    )
    if matrix.down is None:
        return long
    # On the diagonal, a 0 or a dash only says that a node does not call itself.
    diagonal = np.flatnonzero(long.text("user") == long.text("service"))
    is_measured = long.take(diagonal).text(matrix.value).str.match(r"[\d.,]*[1-9]").to_numpy()
    return long.take(np.delete(np.arange(len(long)), diagonal[~is_measured]))


def _parts_of_names(cells: Table, template: str) -> pd.DataFrame:
    """For each column, the text that its name has at each placeholder of the template."""
    pieces = re.split(PLACEHOLDER, template)
    pattern = "(.+?)".join(map(re.escape, pieces[::2]))
    parts = []
    for name in cells.columns:
        if name.startswith("Unnamed: ") or not (match := re.fullmatch(pattern, name, re.DOTALL)):
            raise InputError(
                f"{cells.name}: the name of column {strip_secrets(name)!r} does not fit {template!r}; rename "
                "it, or add it to `labels` under [layout.matrix] in a schema"
            )
        parts.append(match.groups())
    return pd.DataFrame(parts, columns=pieces[1::2], dtype="str")


def last_steps(table: Table, column: str) -> Table:
    """The last row of each call, where `column` counts its steps."""
    column = table.column(column)
    step = table.numbers(column)
    table.refuse(column, np.isnan(step), "is not the number of a step")
    # One step can have several rows, as when two routers answer. A call ends where the count starts anew.
    is_last = np.append((step[1:] < step[:-1]) | (step[1:] == step.min()), True)
    if not is_last.all():
        logger.info(f"  left out {np.count_nonzero(~is_last):,} rows that are not a call's last {column!r}")
    return table.take(is_last)


def _with_tags(table: Table, name: str) -> Table:
    nested = {
        column: column.removeprefix(f"{name}.") for column in table.columns if column.startswith(f"{name}.")
    }
    tags: dict[str, Any] = {tag: table.frame[column] for column, tag in nested.items()}
    if column := table.find(name):
        codes, texts = table.codes(column)
        parsed = [dict(parse_qsl(text.replace("+", "%2B"))) for text in texts]
        if len(found := {tag for one in parsed for tag in one}) > MAX_NEW_COLUMNS:
            raise InputError(
                f"{table.name}, column {name!r} holds {len(found):,} tags, over {MAX_NEW_COLUMNS}"
            )
        tags |= {
            str(tag): cells.array.take(codes, allow_fill=True) for tag, cells in pd.DataFrame(parsed).items()
        }
    table = table.without([name, *nested])
    # A tag does not replace a column that holds anything.
    taken = [tag for tag in tags if tag in table.columns and _is_filled(table, tag)]
    return with_columns(
        table,
        {f"{name}.{tag}" if tag in taken else tag: tags[tag] for tag in tags if not names_a_secret(tag)},
    )


def _is_filled(table: Table, column: str) -> bool:
    return bool(table.frame[column].notna().any())


def _first_filled(table: Table, columns: Sequence[str]) -> pd.Series:
    if len(columns) == 1:
        return table.frame[columns[0]]
    return reduce(pd.Series.fillna, map(table.text, columns))
