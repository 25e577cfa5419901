"""Nodes from a DataFrame, for tests that build measurements by hand."""

import pandas as pd

from jqsp_jax.core.nodes import Nodes
from jqsp_jax.core.schema import Schema
from jqsp_jax.ingest.context import join_context
from jqsp_jax.io.formats import read_table


def nodes_from_frame(frame: pd.DataFrame, kinds=None):
    table = read_table(frame.rename_axis("user"))
    return join_context(Nodes.of(frame.index), table, "user", Schema(user_fields=kinds or {}), first=True)
