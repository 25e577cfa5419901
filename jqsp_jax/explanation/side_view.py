"""The same view of the users and of the services, so that code for both sides is written once."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Int

from jqsp_jax.core.fields import Role
from jqsp_jax.core.groups import informative_groups
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.nodes import Nodes
from jqsp_jax.core.pair_keys import pair_keys
from jqsp_jax.models.interface import Rows

ROLE_LABELS: dict[Role, str] = {
    "country": "country",
    "system": "network (AS)",
    "provider": "provider",
    "ip": "IP address",
}
"""How sentences name the context columns with these roles, whatever the table calls them."""


@dataclass(frozen=True, eq=False)
class SideView:
    """The users or the services, as seen from some pairs.

    Attributes:
        name: "user" or "service".
        nodes: Their ids and context.
        measured: The node of each measurement.
        asked: The node of each pair.
        groups: For each category of the context, finest first, every node's group; -1 where it is blank.
    """

    name: str
    nodes: Nodes
    measured: Int[np.ndarray, " measurement"]
    asked: Rows
    groups: dict[str, Int[np.ndarray, " node"]]

    def category_label(self, category: str) -> str:
        """Names a category of `groups` for a sentence, where a column name such as "as" would be unclear."""
        roles = {field.name: field.role for field in self.nodes.fields}
        if category not in roles:  # derived from an address
            return {"folder": "URL folder", "file": "URL file name"}.get(category, category)
        role = roles[category]
        return ROLE_LABELS.get(role, category) if role else category


def sides_of(data: Measurements, users: Rows, services: Rows) -> tuple[SideView, SideView]:
    """Returns the view of the users and the view of the services for these pairs."""
    return (
        SideView("user", data.users, data.user.astype(np.int64), users, _groups(data.users)),
        SideView("service", data.services, data.service.astype(np.int64), services, _groups(data.services)),
    )


def own_measurements(data: Measurements, users: Rows, services: Rows) -> Rows:
    """Finds the row of `data` that measured each pair, or -1."""
    measured = pd.Index(pair_keys(data.user, data.service))
    return np.asarray(measured.get_indexer(pd.Index(pair_keys(users, services))))


def _groups(nodes: Nodes) -> dict[str, Int[np.ndarray, " node"]]:
    groups = informative_groups(nodes.categories())
    return dict(sorted(groups.items(), key=lambda item: -item[1].max()))
