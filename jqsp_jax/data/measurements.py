"""The one type that holds measured values."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from jqsp_jax.data.attributes import Attribute
from jqsp_jax.data.nodes import Nodes


@dataclass(frozen=True, eq=False)
class Measurements:
    """One row per measured pair, sorted by service and then by user.

    Attributes:
        user, service: Each pair's rows in `users` and `services`.
        values: In the caller's units; NaN where the pair has no value for an attribute.
        weight: How much each pair counts in an evaluation, if that was given.
    """

    users: Nodes
    services: Nodes
    attributes: tuple[Attribute, ...]
    user: Int[np.ndarray, " pair"]
    service: Int[np.ndarray, " pair"]
    values: Float[np.ndarray, "pair attribute"]
    weight: Float[np.ndarray, " pair"] | None = None

    def __len__(self) -> int:
        return len(self.user)
