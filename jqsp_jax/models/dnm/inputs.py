"""From what is known about users or services to the codes that DNM's network reads.

Every field is a category. The fields of one side share an embedding table, in which each has its own range of
rows. A range begins with the row for a blank or new value.
"""

import numpy as np
import pandas as pd
from jaxtyping import Int

from jqsp_jax.core.column_names import Side
from jqsp_jax.core.fields import Role
from jqsp_jax.core.nodes import Nodes
from jqsp_jax.core.vocabulary import Vocabulary

ValuesByField = dict[str, list[str]]
"""The vocabulary of each field of one side, as it is saved."""

# The context columns that the authors use, besides the id and the position.
_ROLES: dict[Side, tuple[Role, ...]] = {
    "user": ("country", "system", "subnet"),
    "service": ("country", "system", "subnet", "ip"),
}


def learn_vocabularies(nodes: Nodes, side: Side) -> ValuesByField:
    """Collects the values of each field. A field that is blank for every node is left out."""
    vocabularies = {name: Vocabulary.of(column).values for name, column in _columns(nodes, side).items()}
    return {name: values for name, values in vocabularies.items() if values}


def table_rows(vocabularies: ValuesByField) -> int:
    """Returns the number of rows in the embedding table of one side."""
    return sum(Vocabulary(values).size for values in vocabularies.values())


def encode_nodes(nodes: Nodes, side: Side, vocabularies: ValuesByField) -> Int[np.ndarray, "node field"]:
    """Returns the row in the embedding table for each field of each node."""
    columns = _columns(nodes, side)
    codes = []
    first_row = 0
    for name, values in vocabularies.items():
        vocabulary = Vocabulary(values)
        codes.append(first_row + vocabulary.codes(columns[name]))
        first_row += vocabulary.size
    return np.stack(codes, axis=1)


def _columns(nodes: Nodes, side: Side) -> dict[str, pd.Series]:
    """Returns the fields that the context has. A position is one category per latitude and longitude."""
    columns: dict[str, pd.Series] = {"id": pd.Series(nodes.ids)}
    for role in _ROLES[side]:
        if (column := nodes.role(role)) is not None:
            columns[role] = column
    positions = [
        None if np.isnan(latitude) else f"{latitude} {longitude}" for latitude, longitude in nodes.position()
    ]
    columns["position"] = pd.Series(positions, dtype="str")
    return columns
