"""Which pairs a plan is about, and which of them may be probed."""

import os
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from jqsp_jax.core.column_names import SIDES
from jqsp_jax.core.mesh import is_same_node
from jqsp_jax.core.pair_keys import Keys, pair_keys
from jqsp_jax.io.formats import read_table
from jqsp_jax.models.interface import Rows
from jqsp_jax.models.model import Model
from jqsp_jax.selection.query import Candidates, has_users, read_id_column


@dataclass(frozen=True, eq=False)
class Scope:
    """The users and the services of a plan.

    Attributes:
        model: A fitted model.
        users: The users' rows, ascending.
        services: The services' rows, ascending.
        group: For each service of the model, the group of services that can take its place.
        listed: The only pairs that may be probed, or None if all may be.
    """

    model: Model
    users: Rows
    services: Rows
    group: Int[np.ndarray, " service"]
    listed: Keys | None

    def holds(self, user: Rows, service: Rows) -> Bool[np.ndarray, " pair"]:
        """Marks the pairs of these users and services, except those of a node with itself."""
        is_inside = np.isin(user, self.users) & np.isin(service, self.services)
        return np.asarray(is_inside & ~is_same_node(self.model.data, user, service))

    def decisions(self, user: Rows, service: Rows) -> Int[np.ndarray, " pair"]:
        """Numbers the choices. The pairs of one user and one group compete in the same choice."""
        return pd.factorize(pair_keys(user, self.group[service]))[0]


def read_listed_pairs(model: Model, among: Candidates, encoding: str | None) -> Keys | None:
    """The pairs of `among`, if it is a table that has a column of users beside that of the services."""
    if not isinstance(among, str | os.PathLike | pd.DataFrame):
        return None
    table = read_table(among, encoding=encoding, stated=model.data.schema.file.for_other_tables())
    if not has_users(model, table):
        return None
    return np.unique(pair_keys(*(model.rows(side, read_id_column(model, table, side)) for side in SIDES)))
