"""Nodes that are measured but not described, among others that are.

The plain Gaussian process learns to lean on the context, and does badly where it is missing. So it leaves
such pairs to the other parts.
"""

import numpy as np
from jaxtyping import Bool

from jqsp_jax.core.column_names import SIDES, Side
from jqsp_jax.models.coordinates.part import FittedCoordinates
from jqsp_jax.models.interface import Rows
from jqsp_jax.models.pool.node_table import NodeTable
from jqsp_jax.models.pool.parts import Part, abstaining
from jqsp_jax.nn.mixture import Mixture


def abstaining_on_undescribed(part: Part, coordinates: FittedCoordinates) -> Part:
    """The same part, without a vote where a node lacks all context and the coordinates can answer."""
    bare_users, bare_services = (_undescribed(coordinates.nodes, side) for side in SIDES)

    def predict(user: Rows, service: Rows) -> Mixture:
        is_bare = bare_users[user] | bare_services[coordinates.nodes.of_service[service]]
        return abstaining(part(user, service), is_bare[:, None] & ~coordinates.is_cold(user, service))

    return predict


def _undescribed(nodes: NodeTable, side: Side) -> Bool[np.ndarray, " node"]:
    described, rows = nodes.described(side)
    is_blank = described.context.isna().all(axis=1).to_numpy()
    # If most nodes of the side lack a description, the parts' weights already allow for that.
    return np.asarray(is_blank.take(rows, mode="clip") & (is_blank.mean() < 0.5))
