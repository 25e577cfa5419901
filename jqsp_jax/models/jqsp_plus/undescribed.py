"""Nodes that are measured but not described, among others that are.

The plain Gaussian process learns to lean on the context, and does badly where it is missing. So it leaves
such pairs to the other parts.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool

from jqsp_jax.core.column_names import SIDES, Side
from jqsp_jax.models.coordinates.part import FittedCoordinates
from jqsp_jax.models.gp.part import FittedGp
from jqsp_jax.models.interface import Rows
from jqsp_jax.models.pool.parts import abstaining
from jqsp_jax.nn.mixture import Mixture


@dataclass(frozen=True, eq=False)
class AbstainingOnUndescribed:
    """The same part, without a vote where a node lacks all context and the coordinates can answer."""

    part: FittedGp
    coordinates: FittedCoordinates

    def __call__(self, user: Rows, service: Rows) -> Mixture:
        """Predicts distributions."""
        bare_users, bare_services = self._bare
        is_bare = bare_users[user] | bare_services[self.coordinates.nodes.of_service[service]]
        return abstaining(
            self.part(user, service), is_bare[:, None] & ~self.coordinates.is_cold(user, service)
        )

    @cached_property
    def _bare(self) -> list[Bool[np.ndarray, " node"]]:
        return [self._undescribed(side) for side in SIDES]

    def _undescribed(self, side: Side) -> Bool[np.ndarray, " node"]:
        nodes = self.coordinates.nodes
        described, rows = nodes.described(side)
        is_blank = described.context.isna().to_numpy(bool).all(axis=1).take(rows, mode="clip")
        # If most nodes of the side lack a description, the parts' weights already allow for that. The weights
        # come from the measured nodes, so only these count. No newcomer then changes another pair.
        counts = nodes.are_on(side) & self.coordinates.degrees.any(axis=1)
        return np.asarray(is_blank & (is_blank[counts].mean() < 0.5))
