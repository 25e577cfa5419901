"""LN-LFM (Yu et al., 2014): biased MF in which a service also draws on its provider and its country.

    prediction = mean + bias[user] + bias[service] + bias[provider] + bias[country]
                 + U[user] . (own_weight * S[service] + (1 - own_weight) * (P[provider] + C[country]))

    loss = 1/2 sum over the pairs of (error^2 + penalty * the squares of the factors and biases that it uses)

The official code takes a small gradient step for each pair in turn, which NumPy cannot do fast. Here one
iteration takes the sum of those steps, first for the users and then for the services. A row that many pairs
share, such as a large country's, would overshoot. So its learning rate is `1 / (1 / rate + curvature)`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Ge, Le
from jaxtyping import Float
from scipy.sparse import csr_array, eye_array, hstack

from jqsp_jax.core.fields import Role
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.nodes import Nodes
from jqsp_jax.core.vocabulary import Vocabulary
from jqsp_jax.models.baselines.biased_mf import SERVICE_BIAS, USER_BIAS, with_mean
from jqsp_jax.models.baselines.factorisation import (
    MANY_PAIRS,
    RT_MEAN,
    TP_MEAN,
    Factorisation,
    Tuning,
    pairs_per_node,
)
from jqsp_jax.models.baselines.measured_pairs import Factors, Iterate, MeasuredPairs, PerPair, inner
from jqsp_jax.settings import NonNegative, Positive, Size

_GROUPS: tuple[Role, ...] = ("provider", "country")
# For small tables, chosen on tables of 120 to 10,000 pairs. The rate is divided by the pairs per node.
_SMALL_PENALTY = 0.03
_SMALL_RATE = 4.0


@dataclass(frozen=True)
class LnLfm(Factorisation):
    """LN-LFM: a factorisation with biases, in which services of one provider or country share factors.

    Attributes:
        rank: The number of factors of each user, service, provider and country.
        penalty: The weight of the L2 penalty, which each pair pays. By default it follows the data. If it is
            given, the values are fitted as they are and nothing is clipped, as in the official code.
        rate: The learning rate. By default it is 0.0001 for a throughput and 0.001 for other attributes, or
            more on a small table.
        iterations: The number of passes over the pairs.
        own_weight: The weight of a service's own factors, from 0 to 1. Those of its groups get the rest.
    """

    rank: Size = 10
    penalty: NonNegative | None = None
    rate: Positive | None = None
    iterations: Size = 300
    own_weight: Annotated[float, Ge(0), Le(1)] = 0.6

    uses_context: ClassVar[bool] = True
    official_for_throughput = Tuning(penalty=5.0, mean=TP_MEAN, rate=0.0001)
    official_for_others = Tuning(penalty=0.1, mean=RT_MEAN, rate=0.001)
    official_from_pairs = MANY_PAIRS

    def _iterates(
        self, data: Measurements, value: PerPair, tuning: Tuning, random: np.random.Generator
    ) -> Iterator[Iterate]:
        # `rows` has the factors and the bias of every service, and then those of every group. The constant
        # columns are kept at 0, and their 1 is added where a prediction needs it.
        members = _memberships(data.services)
        width = self.rank + 2
        users, rows = random.random((len(data.users), width)), random.random((members.shape[1], width))
        users[:, SERVICE_BIAS] = rows[:, USER_BIAS] = 0
        weights = np.full(rows.shape, 1 - self.own_weight)
        weights[: len(data.services)] = self.own_weight
        weights[:, SERVICE_BIAS] = 1
        user_one, service_one = np.eye(width)[[SERVICE_BIAS, USER_BIAS]]

        pairs = MeasuredPairs(data.user, data.service, len(users), len(data.services), width)
        measured = pairs.as_matrix(np.ones(len(data))).copy()
        user_penalty = tuning.penalty * measured.sum(axis=0)[:, None]
        row_penalty = tuning.penalty * (members.T @ measured.sum(axis=1))[:, None]
        rows_per_service = members.nnz / len(data.services)
        mean = float(value.mean())
        rate = self.rate or tuning.rate

        while True:
            services = members @ (weights * rows)
            residual = pairs.products(users + user_one, services + service_one) + mean - value
            penalty = inner(user_penalty * users, users) + inner(row_penalty * rows, rows)
            loss = (inner(residual, residual) + penalty) / 2
            yield Iterate(with_mean(users + user_one, mean), services + service_one, loss)

            inputs = services * (1 - user_one) + service_one
            gradient = pairs.as_matrix(residual).T @ inputs + user_penalty * users
            curvature = measured.T @ _squared_lengths(inputs) / 2 + user_penalty
            users = users - gradient / (1 / rate + curvature)

            residual = pairs.products(users + user_one, services + service_one) + mean - value
            inputs = users * (1 - service_one) + user_one
            gradient = weights * (members.T @ (pairs.as_matrix(residual) @ inputs)) + row_penalty * rows
            squares = np.square(weights) * (members.T @ (measured @ np.square(inputs)))
            curvature = rows_per_service * squares.sum(axis=1, keepdims=True) / 2 + row_penalty
            rows = rows - gradient / (1 / rate + curvature)

    def _small_tuning(self, data: Measurements, official: Tuning) -> Tuning:
        return Tuning(_SMALL_PENALTY, RT_MEAN, _SMALL_RATE / max(pairs_per_node(data)))


def _memberships(services: Nodes) -> csr_array:
    """Returns a matrix of 0 and 1 with a row per service, and a column per service, provider and country.

    A group that the context lacks is left out. The services with a blank cell form one group.
    """
    blocks = [eye_array(len(services))]
    for role in _GROUPS:
        if (column := services.role(role)) is not None:
            vocabulary = Vocabulary.of(column)
            blocks.append(eye_array(vocabulary.size, format="csr")[vocabulary.codes(column)])
    return hstack(blocks, format="csr")


def _squared_lengths(vectors: Factors) -> Float[np.ndarray, "node 1"]:
    return np.asarray(np.square(vectors).sum(axis=1, keepdims=True))
