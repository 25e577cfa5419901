"""Matrix factorisation with biases, as the official WS-DREAM benchmark trains it.

    prediction = mean + bias[user] + bias[service] + U[user] . S[service]

The loss and the optimiser are those of PMF, and the biases have the same penalty as the factors.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.models.baselines.factorisation import MANY_PAIRS, RT_MEAN, TP_MEAN, Tuning, random_start
from jqsp_jax.models.baselines.measured_pairs import Factors, Iterate, PerPair
from jqsp_jax.models.baselines.pmf import Pmf
from jqsp_jax.models.baselines.pmf_descent import descend

# The last two columns of a vector. Each side has its bias in one of them, and a constant 1 in the other.
USER_BIAS = -2
SERVICE_BIAS = -1


@dataclass(frozen=True)
class BiasedMf(Pmf):
    """BiasedMF: PMF with the overall mean, and a bias for each user and service. It has PMF's settings."""

    official_for_throughput = Tuning(penalty=500.0, mean=TP_MEAN, rate=0.001)
    official_for_others = Tuning(penalty=20.0, mean=RT_MEAN, rate=0.01)
    official_from_pairs = MANY_PAIRS

    def _iterates(
        self, data: Measurements, value: PerPair, tuning: Tuning, random: np.random.Generator
    ) -> Iterator[Iterate]:
        users, services = random_start(data, self.rank + 2, random)
        users[:, SERVICE_BIAS] = services[:, USER_BIAS] = 1
        columns = np.arange(-self.rank - 2, 0)
        learned = (columns != SERVICE_BIAS, columns != USER_BIAS)
        mean = float(value.mean())
        rate = self.rate or tuning.rate
        iterates = descend(
            data.user, data.service, value - mean, users, services, tuning.penalty, rate, learned
        )
        return (iterate._replace(users=with_mean(iterate.users, mean)) for iterate in iterates)

    def _small_tuning(self, data: Measurements, official: Tuning) -> Tuning:
        # One penalty suits both the factors and the biases only where the values are near 1.
        return super()._small_tuning(data, self.official_for_others)


def with_mean(users: Factors, mean: float) -> Factors:
    """Adds the overall mean to every user's bias, so that a dot product is the whole prediction."""
    shifted = users.copy()
    shifted[:, USER_BIAS] += mean
    return shifted
