"""Small tables and nodes, for tests that build measurements by hand."""

from io import StringIO

import pandas as pd

from jqsp_jax.core.nodes import Nodes
from jqsp_jax.core.schema import Schema
from jqsp_jax.ingest.context import join_context
from jqsp_jax.io.formats import read_table


def nodes_from_frame(frame: pd.DataFrame, kinds=None):
    table = read_table(frame.rename_axis("user"))
    return join_context(Nodes.of(frame.index), table, "user", Schema(user_fields=kinds or {}), first=True)


def table(*lines):
    return pd.read_csv(StringIO("\n".join(lines)), dtype=str, keep_default_na=False)
