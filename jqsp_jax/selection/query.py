"""The users and services of a query: from ids, descriptions and tables to rows, and from rows to labels."""

import logging
import os
from collections.abc import Iterable, Mapping
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int
from numpy.typing import ArrayLike
from pandas.api.extensions import ExtensionArray

from jqsp_jax.core.column_names import SIDES, Side, normalise
from jqsp_jax.core.credentials import names_a_secret
from jqsp_jax.core.nodes import unknown_ids
from jqsp_jax.errors import InputError, argument, listing, unknown
from jqsp_jax.ingest.ids import read_ids
from jqsp_jax.ingest.infer.ids import find_id_column
from jqsp_jax.io.formats import Source, read_table
from jqsp_jax.io.table import Table
from jqsp_jax.models.interface import Rows
from jqsp_jax.models.model import Model

logger = logging.getLogger(__name__)

NodeRef = str | int | Mapping[str, Any]
"""A user or a service: its id, or the context of a new one, such as `{"country": "Japan"}`."""

Candidates = Source | Iterable[str | int] | None
"""Service ids, or a table with a column of them. None stands for every service."""

ResultColumns = list[tuple[str, Any]]
"""The names and cells of some columns of a result. Two of the names may be equal."""


def locate(model: Model, side: Side, nodes: NodeRef | Iterable[str | int]) -> tuple[Model, Rows]:
    """Finds users or services in a model, after adding any that is given by its context.

    Returns:
        A model that knows the nodes, and their rows in it.
    """
    if isinstance(nodes, Mapping):
        return _add_new_node(model, side, nodes)
    if isinstance(nodes, Iterable) and not isinstance(nodes, str):
        return model, model.rows(side, nodes)
    return model, model.rows(side, [nodes])


def locate_one(model: Model, side: Side, node: NodeRef) -> tuple[Model, int]:
    """Finds exactly one user or service, and returns a model that knows it and its row."""
    model, rows = locate(model, side, node)
    if len(rows) != 1:
        raise InputError(f"this query takes one {side} at a time, not {len(rows)}")
    return model, int(rows[0])


def read_candidates(
    model: Model, among: Candidates, encoding: str | None, labels: Iterable[str | None] = ()
) -> tuple[Rows, pd.DataFrame]:
    """Finds the services to choose from. The columns `labels` must give each of them only one value.

    Returns:
        Their rows, ascending and each once, and any other columns of their table, indexed by those rows.
    """
    if among is None:
        every_row = np.arange(len(model.data.services))
        return every_row, pd.DataFrame(index=every_row)
    if isinstance(among, str | os.PathLike | pd.DataFrame):
        ids, other_columns = _read_candidate_table(model, among, encoding)
    else:
        ids = pd.Series(list(among), dtype=object)
        other_columns = pd.DataFrame(index=ids.index)
    if ids.empty:
        raise InputError("there is no service to choose among; list at least one")
    for label in filter(None, labels):
        _check_one_value_each(ids, other_columns, label)
    rows, first_mention = np.unique(model.rows("service", ids), return_index=True)
    return rows, other_columns.iloc[first_mention].set_axis(rows)


class Labels(NamedTuple):
    """What one column says of each candidate, such as its provider.

    Attributes:
        name: The column's name.
        code: Each candidate's place in `values`; -1 for a blank cell.
        values: The distinct cells, sorted.
    """

    name: str
    code: Int[np.ndarray, " service"]
    values: pd.Index

    def of(self, candidates: Int[np.ndarray, " row"]) -> ExtensionArray:
        """The cells of these candidates."""
        cells: ExtensionArray = self.values.array.take(self.code[candidates], allow_fill=True)
        return cells

    def differ(self, one: ArrayLike, other: ArrayLike) -> Bool[np.ndarray, "*candidate"]:
        """Whether candidates are known to have different cells. A blank, or the candidate -1, is not."""
        code = np.append(self.code, -1)
        first, second = code[np.asarray(one)], code[np.asarray(other)]
        return np.asarray((first != second) & (first >= 0) & (second >= 0))


def label_services(model: Model, column: str, services: Rows, other_columns: pd.DataFrame) -> Labels:
    """Finds a column in what `read_candidates` returned, or else in the context of the services."""
    context = model.data.services.context.iloc[services]
    for table in other_columns.loc[services], context:
        for name in sorted(table.columns, key=lambda name: name != column):
            if normalise(name) == normalise(column):
                code, values = pd.factorize(table[name].astype("str").replace("", None), sort=True)
                if not len(values):
                    raise InputError(f"the column {name!r} is blank for every candidate")
                return Labels(name, code, pd.Index(values))
    advice = f"Give a table that has it as {argument('among')}."
    raise unknown("column of the services", column, [*other_columns.columns, *context.columns], advice)


def group_services(
    model: Model, per: str | None, services: Rows, other_columns: pd.DataFrame
) -> tuple[Rows, Labels | None]:
    """The candidates that have a group in the column `per`, and those groups. With no column, all stay."""
    if per is None:
        return services, None
    groups = label_services(model, per, services, other_columns)
    if (is_blank := groups.code < 0).any():
        ids = listing(model.data.services.ids[services[is_blank]])
        logger.warning(f"These services have no {groups.name}, so they are left out: {ids}")
    return services[~is_blank], groups._replace(code=groups.code[~is_blank])


def label_columns(model: Model, side: Side, rows: Rows) -> ResultColumns:
    """The columns that identify nodes in a result: the id, and a title or an address if there is one."""
    nodes = model.data.nodes(side)
    first_text = list(nodes.texts().items())[:1]
    return [(side, nodes.ids[rows]), *((name, text.array.take(rows)) for name, text in first_text)]


def read_id_column(model: Model, table: Table, side: Side) -> "pd.Series[str]":
    """Reads the id of each row's user or service."""
    codes, distinct_ids = read_ids(table, _id_column(model, table, side))
    return pd.Series(distinct_ids[codes])


def has_users(model: Model, table: Table) -> bool:
    """Whether a table of services also has a column of users."""
    try:
        column = _id_column(model, table, "user")
    except InputError:
        return False
    if column == _id_column(model, table, "service"):
        return False
    if column in (table.find("user"), table.find(model.data.schema.id_column("user"))):
        return True
    # A column such as `site` or `origin` may describe the services, and then it names no user.
    return bool((model.data.users.rows(read_ids(table, column)[1]) >= 0).any())


def _id_column(model: Model, table: Table, side: Side) -> str:
    # In an earlier result, a column of context may bear the name that the log has for its ids.
    if set(SIDES) <= set(table.columns) and not {"rank", "reason"}.isdisjoint(table.columns):
        return side
    return find_id_column(table, side, known_as=model.data.schema.id_column(side))


def _check_one_value_each(ids: "pd.Series[str]", columns: pd.DataFrame, label: str) -> None:
    for name in (name for name in columns.columns if normalise(name) == normalise(label)):
        values = columns[name].groupby(ids).nunique()
        if len(ambiguous := values.index[values > 1]):
            raise InputError(
                f"the table of {argument('among')} gives more than one {name} for {listing(ambiguous)}; "
                f"keep one row for each service, or ask about each {name} on its own"
            )


def _add_new_node(model: Model, side: Side, context: Mapping[str, Any]) -> tuple[Model, Rows]:
    """Adds a node with this context, under the id `newcomer` or the first free variant of that."""
    nodes = model.data.nodes(side)
    for column in context:
        if normalise(column) not in map(normalise, nodes.context.columns):
            raise unknown(f"{side} context column", column, nodes.context.columns)
    names = (f"newcomer-{number}" if number > 1 else "newcomer" for number in count(1))
    name = next(name for name in names if name not in nodes.ids)
    table = pd.DataFrame([{model.data.schema.id_column(side): name, **context}])
    model = model.described(users=table) if side == "user" else model.described(services=table)
    return model, model.rows(side, [name])


def _read_candidate_table(
    model: Model, source: Source, encoding: str | None
) -> tuple["pd.Series[str]", pd.DataFrame]:
    """Reads each row's service id, and the other columns except those that hold secrets."""
    schema = model.data.schema
    table = read_table(source, encoding=encoding, stated=schema.file.for_other_tables())
    id_column = _id_column(model, table, "service")
    ids = read_id_column(model, table, "service")
    is_unknown = model.data.services.rows(ids) < 0
    if is_unknown.any():
        place = table.where(int(is_unknown.argmax()))
        raise unknown_ids(
            model.data.services, "service", list(ids[is_unknown].unique()), place, ", or drop its row"
        )
    others = [name for name in table.columns if name != id_column and not names_a_secret(name)]
    return ids, pd.DataFrame({name: table.text(name) for name in others}, ids.index)
