"""Meshes: networks in which the users and the services are the same nodes, such as cloud regions."""

import numpy as np
from jaxtyping import Bool, Int

from jqsp_jax.core.measurements import Measurements


def user_rows_of_services(data: Measurements) -> Int[np.ndarray, " service"]:
    """For each service, the row of the user that is the same node. It is -1 outside a mesh."""
    if not data.schema.mesh:
        return np.full(len(data.services), -1)
    return data.users.ids.get_indexer(data.services.ids)


def is_same_node(data: Measurements, user: np.ndarray, service: np.ndarray) -> Bool[np.ndarray, "..."]:
    """Marks the pairs in which a node of a mesh would call itself."""
    return np.asarray(user_rows_of_services(data)[service] == user)
