"""A table of pairs to predict for."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Int

from jqsp_jax.core.column_names import SIDES, Side
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.nodes import Nodes, unknown_ids
from jqsp_jax.errors import argument
from jqsp_jax.ingest.context import join_inline, join_nodes
from jqsp_jax.ingest.ids import read_ids
from jqsp_jax.ingest.infer.ids import find_remembered_ids
from jqsp_jax.ingest.opening import open_pairs
from jqsp_jax.io.formats import Source


class AskedPairs(NamedTuple):
    """AskedPairs in the order of their table.

    Attributes:
        data: The measurements, with the newcomers that the table brought. The same object if it brought none.
        user, service: Rows of the nodes of `data`.
        row_numbers: Each pair's row in the table, counted from 1. Blank rows hold no pair.
    """

    data: Measurements
    user: Int[np.ndarray, " pair"]
    service: Int[np.ndarray, " pair"]
    row_numbers: pd.Index


def read_pairs(
    source: Source, like: Measurements, *, allow_unknown: bool = False, encoding: str | None = None
) -> AskedPairs:
    """Reads the columns that `like` remembers. Context in the table describes newcomers only."""
    table = open_pairs(source, like, encoding)
    user_column, service_column = find_remembered_ids(table, like.schema)
    schema = replace(like.schema, user=user_column, service=service_column)

    def locate(side: Side) -> tuple[Nodes, Int[np.ndarray, " pair"]]:
        codes, ids = read_ids(table, schema.id_column(side))
        nodes = like.nodes(side)
        if ((rows := nodes.ids.get_indexer(ids)) < 0).any():
            described = join_inline(nodes, table, schema, side).newcomers(nodes)
            if schema.mesh:  # where a node that has only called may also be called, and the other way round
                nodes = nodes.extended(ids[ids.isin(like.users.ids) | ids.isin(like.services.ids)])
            nodes = join_nodes(nodes.extended(ids) if allow_unknown else nodes, described)
            if ((rows := nodes.ids.get_indexer(ids)) < 0).any():
                place = table.where(int(rows[codes].argmin()))
                raise unknown_ids(
                    nodes, side, list(ids[rows < 0]), place, f", or give {argument('allow_unknown', True)}"
                )
        return nodes, rows[codes]

    (users, user), (services, service) = map(locate, SIDES)
    same = users is like.users and services is like.services
    data = like if same else replace(like, users=users, services=services)
    return AskedPairs(data, user, service, table.row_numbers)
