"""Whom and what a query is about: from ids, descriptions and tables to rows, and from rows to columns."""

import os
from collections.abc import Iterable, Mapping
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from jqsp_jax.core.column_names import Side, normalise
from jqsp_jax.core.credentials import names_a_secret
from jqsp_jax.core.nodes import unknown_ids
from jqsp_jax.errors import InputError, unknown
from jqsp_jax.ingest.ids import read_ids
from jqsp_jax.ingest.infer.ids import find_id_column
from jqsp_jax.io.formats import Source, read_table
from jqsp_jax.models.interface import Rows
from jqsp_jax.models.model import Model

Subject = str | int | Mapping[str, Any]
"""An id, or a newcomer's cells by context column, such as `{"country": "Japan"}`."""

Among = Source | Iterable[str | int] | None
"""Service ids, or a table with a column of them. None is every service."""

Columns = list[tuple[str, Any]]
"""Part of a result, whose names may yet clash."""


def check_count(name: str, value: int) -> None:
    if value < 1:
        raise InputError(f"{name} must be 1 or more, not {value}")


def locate(model: Model, side: Side, subjects: Subject | Iterable[str | int]) -> tuple[Model, Rows]:
    """The rows of `subjects`, in a model that knows them."""
    if not isinstance(subjects, Mapping):
        several = isinstance(subjects, Iterable) and not isinstance(subjects, str)
        return model, model.rows(side, subjects if several else [subjects])  # type: ignore[arg-type]
    nodes = model.data.nodes(side)
    for column in subjects:
        if normalise(column) not in map(normalise, nodes.context.columns):
            raise unknown(f"{side} context column", column, nodes.context.columns)
    names = ("newcomer" + (f"-{number}" if number > 1 else "") for number in count(1))
    name = next(name for name in names if name not in nodes.ids)
    table = pd.DataFrame([{model.data.schema.id_column(side): name, **subjects}])
    model = model.described(users=table) if side == "user" else model.described(services=table)
    return model, model.rows(side, [name])


def locate_one(model: Model, side: Side, subject: Subject) -> tuple[Model, int]:
    model, rows = locate(model, side, subject)
    if len(rows) != 1:
        raise InputError(f"this query takes one {side} at a time, not {len(rows)}")
    return model, int(rows[0])


def candidates(model: Model, among: Among, encoding: str | None = None) -> tuple[Rows, pd.DataFrame]:
    """The services to choose from, ascending and each once, and any other columns of their table."""
    if among is None:
        every = np.arange(len(model.data.services))
        return every, pd.DataFrame(index=every)
    if isinstance(among, str | os.PathLike | pd.DataFrame):
        table = read_table(among, encoding=encoding, stated=model.data.schema.file.for_other_tables())
        column = table.find(model.data.schema.id_column("service")) or find_id_column(table, "service")
        codes, texts = read_ids(table, column)
        if (missing := model.data.services.rows(texts) < 0).any():
            place = table.where(int(missing[codes].argmax()))
            raise unknown_ids(
                model.data.services, "service", list(texts[missing]), place, ", or drop its row"
            )
        ids = pd.Series(texts[codes])
        others = [name for name in table.columns if name != column and not names_a_secret(name)]
        cells = pd.DataFrame({name: table.text(name) for name in others}, ids.index)
    else:
        ids = pd.Series(list(among), dtype=object)
        cells = pd.DataFrame(index=ids.index)
    if ids.empty:
        raise InputError("there is no service to choose among; list at least one")
    rows, first = np.unique(model.rows("service", ids), return_index=True)
    return rows, cells.iloc[first].set_axis(rows)


def naming(model: Model, side: Side, rows: Rows) -> Columns:
    """Columns that say who these are: the id, and a title or an address if there is one."""
    nodes = model.data.nodes(side)
    labels = [(name, text.array.take(rows)) for name, text in list(nodes.texts().items())[:1]]
    return [(side, nodes.ids[rows]), *labels]
