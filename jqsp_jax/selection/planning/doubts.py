"""How much doubt is left after the probes that are already in a plan.

The error of a prediction is taken as a sum of independent random effects: one of the user, one of the
service, some of similar users and services, and one of the pair alone. A probe shrinks the variance of each
effect that it touches, as in a Kalman filter that keeps no covariances. So a second probe of the same
service, or between the same two regions, is worth less than the first.
"""

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.mesh import user_rows_of_services
from jqsp_jax.core.pair_keys import Keys, pair_keys
from jqsp_jax.models.interface import Rows
from jqsp_jax.selection.planning.candidates import Pairs, PerPair
from jqsp_jax.selection.planning.profiles import Clusters

# The variance of each effect before any measurement, in units of that of a pair's own. They are tuned.
_USER = 1.0
_SERVICE = 2.0
_TWO_CLUSTERS = 3.0
_NODE_AND_CLUSTER = 1.5
_LINK = 4.0  # what the two directions between two nodes of a mesh share


class Doubts:
    """The doubt about some pairs, which shrinks as probes are added to a plan."""

    def __init__(self, data: Measurements, pairs: Pairs, users: Clusters, services: Clusters):
        user = np.concatenate([pairs.user, data.user])
        service = np.concatenate([pairs.service, data.service])
        effects: list[Rows] = []
        weights: list[PerPair] = []
        count = 0
        for prior, keys in _effects(data, user, service, users, services):
            effect, distinct = pd.factorize(keys.ravel())
            own, of_measured = np.split(effect.reshape(-1, len(user)), [len(pairs.user)], axis=1)
            measured = np.bincount(of_measured.ravel(), minlength=len(distinct))[own]
            weights.extend(prior / (1 + prior * measured))
            effects.extend(own + count)
            count += len(distinct)
        total = 1 + np.sum(weights, axis=0)
        variance = np.square(pairs.doubt)
        self._effect: Int[np.ndarray, "pair kind"] = np.column_stack(effects)
        self._shared: Float[np.ndarray, "pair kind"] = np.column_stack(weights) * (variance / total)[:, None]
        self._own = variance / total
        self._noise = np.square(pairs.noise)
        self._left = np.ones(count)
        self._totals = np.bincount(self._effect.ravel(), self._shared.ravel(), count)

    def variance(self, rows: Rows) -> PerPair:
        """The variance that is left of each pair's true value."""
        return np.asarray(self._own[rows] + (self._shared[rows] * self._left[self._effect[rows]]).sum(axis=1))

    def shift(self, rows: Rows) -> PerPair:
        """The standard deviation of the move that one probe would cause in a pair's expected value."""
        variance = self.variance(rows)
        return _ratio(variance, np.sqrt(variance + self._noise[rows]))

    def explained(self, rows: Rows) -> tuple[PerPair, PerPair]:
        """The variance that one probe would remove from the pair itself, and from all other pairs."""
        effect, shared = self._effect[rows], self._shared[rows]
        variance = self.variance(rows)
        of_others = (shared * np.square(self._left[effect]) * (self._totals[effect] - shared)).sum(axis=1)
        of_call = variance + self._noise[rows]
        return _ratio(np.square(variance), of_call), _ratio(of_others, of_call)

    def add_probe(self, row: int) -> None:
        """Shrinks the effects that this pair shares with others."""
        effect = self._effect[row]
        of_call = self.variance(np.array([row])) + self._noise[row]
        self._left[effect] *= 1 - _ratio(self._shared[row] * self._left[effect], of_call)


def _effects(
    data: Measurements, user: Rows, service: Rows, users: Clusters, services: Clusters
) -> list[tuple[float, Keys]]:
    """Each kind of effect: its prior variance, and a key that is equal for the pairs that share one."""
    user_cluster, service_cluster = users.of_node[user], services.of_node[service]
    if not data.schema.mesh:
        return [
            (_USER, user),
            (_SERVICE, service),
            (_TWO_CLUSTERS, pair_keys(user_cluster, service_cluster)),
            (_NODE_AND_CLUSTER, pair_keys(user, service_cluster)),
            (_NODE_AND_CLUSTER, pair_keys(user_cluster, service)),
        ]
    # A node of a mesh is the same whether it calls or is called, so both ends draw on one set of effects.
    other = user_rows_of_services(data)[service]
    other = np.where(other < 0, len(data.users) + service, other)
    other_cluster = np.append(users.of_node, services.of_node + len(users.typical))[other]
    ends, clusters = np.stack([user, other]), np.stack([user_cluster, other_cluster])
    return [
        (_SERVICE, ends),
        (_NODE_AND_CLUSTER, pair_keys(clusters[::-1], ends)),
        (_TWO_CLUSTERS, pair_keys(*np.sort(clusters, axis=0))),
        (_LINK, pair_keys(*np.sort(ends, axis=0))),
    ]


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """A pair with no doubt and no noise has nothing to teach, so 0 / 0 is 0."""
    return np.asarray(np.divide(above, below, out=np.zeros_like(above), where=below > 0))
