"""The state and the scorer of a model that predicts the dot product of a user's and a service's vector.

The state holds the vectors under "users" and "services", each of shape (node, attribute, column). If
predictions are clipped, "range" holds the smallest and the largest value of each attribute.
"""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from jaxtyping import Float

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.models.baselines.measured_pairs import Factors
from jqsp_jax.models.fallback import with_cold_fallback
from jqsp_jax.models.interface import Rows, Scorer, Values
from jqsp_jax.settings import Settings
from jqsp_jax.storage import Tree


class DotProducts(Settings):
    """A predictor with vectors of its own for each attribute. A subclass needs only a `fit` method."""

    joint: ClassVar[bool] = False

    def scorer(self, state: Tree, data: Measurements) -> Scorer:
        """Returns the function that predicts pairs."""
        unclipped = self.unclipped_scorer(state, data)
        least, most = state.get("range", (-np.inf, np.inf))
        return lambda user, service: np.clip(unclipped(user, service), least, most)

    def unclipped_scorer(self, state: Tree, data: Measurements) -> Scorer:
        """Returns the function that predicts pairs without clipping, so that the best services do not tie."""
        users, services = node_vectors(state, data)

        def score(user: Rows, service: Rows) -> Values:
            products: Values = np.vecdot(users[user], services[service])
            return products

        return with_cold_fallback(score, data)

    def vectors(self, state: Tree, data: Measurements) -> tuple[Factors, Factors]:
        """Returns the factors of the users and of the services, with all attributes side by side."""
        users, services = (side[..., self._factor_columns()] for side in node_vectors(state, data))
        return users.reshape(len(users), -1), services.reshape(len(services), -1)

    def _factor_columns(self) -> slice:
        """Returns the columns that describe a node, which excludes any constant."""
        return slice(None)


def stacked(states: Sequence[Tree], data: Measurements, clip: bool) -> Tree:
    """Makes the state from each attribute's vectors. With `clip`, it also records the measured range."""
    state = {key: np.stack([one[key] for one in states], axis=1) for key in ("users", "services")}
    if clip:
        state["range"] = np.stack([np.nanmin(data.values, axis=0), np.nanmax(data.values, axis=0)])
    return state


def node_vectors(state: Tree, data: Measurements) -> list[Float[np.ndarray, "_node attribute column"]]:
    """Returns the vectors of the users and of the services. A node that was added after the fit has zeros."""
    return [
        np.pad(fitted, [(0, len(nodes) - len(fitted)), (0, 0), (0, 0)])
        for fitted, nodes in [(state["users"], data.users), (state["services"], data.services)]
    ]
