"""From what is known about users or services to the codes that a network embeds.

Every field is a category. The fields of one side share an embedding table, in which each has its own range of
rows. A range begins with the row for a blank or new value.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Array, Int

from jqsp_jax.core.fields import Role
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.nodes import Nodes
from jqsp_jax.core.vocabulary import Vocabulary
from jqsp_jax.storage import Tree

FieldName = Role | Literal["id", "position"]
ValuesByField = dict[FieldName, list[str]]
"""The vocabulary of each field of one side, as it is saved."""


class Codes(NamedTuple):
    """The row in the embedding table for each field of each user, and of each service."""

    users: Int[Array | np.ndarray, "user user_field"]
    services: Int[Array | np.ndarray, "service service_field"]

    @classmethod
    def of(cls, data: Measurements, vocabulary: Tree) -> "Codes":
        """Encodes both sides by their vocabularies, which are under "user" and "service"."""
        return cls(
            encode_nodes(data.users, vocabulary["user"]), encode_nodes(data.services, vocabulary["service"])
        )

    def arguments(
        self, user: Int[Array | np.ndarray, " pair"], service: Int[Array | np.ndarray, " pair"]
    ) -> "Codes":
        """Returns the codes of these pairs, which are a network's two arguments."""
        return Codes(self.users[user], self.services[service])


def learn_vocabularies(nodes: Nodes, fields: Sequence[FieldName]) -> ValuesByField:
    """Collects the values of each field. A field that the context lacks has none."""
    return {field: Vocabulary.of(_column(nodes, field)).values for field in fields}


def table_rows(vocabularies: ValuesByField) -> int:
    """Returns the number of rows in the embedding table of one side."""
    return sum(Vocabulary(values).size for values in vocabularies.values())


def encode_nodes(nodes: Nodes, vocabularies: ValuesByField) -> Int[np.ndarray, "node field"]:
    """Returns the row in the embedding table for each field of each node."""
    codes = []
    first_row = 0
    for field, values in vocabularies.items():
        vocabulary = Vocabulary(values)
        codes.append(first_row + vocabulary.codes(_column(nodes, field)))
        first_row += vocabulary.size
    return np.stack(codes, axis=1)


def _column(nodes: Nodes, field: FieldName) -> pd.Series:
    """Returns one field's cells. A position is one category per latitude and longitude."""
    if field == "id":
        return pd.Series(nodes.ids)
    if field == "position":
        positions = [
            None if np.isnan(latitude) else f"{latitude} {longitude}"
            for latitude, longitude in nodes.position()
        ]
        return pd.Series(positions, dtype="str")
    column = nodes.role(field)
    return pd.Series([None] * len(nodes), dtype="str") if column is None else column
