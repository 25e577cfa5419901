"""Non-negative matrix factorisation (NMF), as the official WS-DREAM benchmark trains it.

The loss is that of PMF. Multiplicative updates lower it, and keep every factor at 0 or above.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import sparray

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.models.baselines.factorisation import RT_MEAN, TP_MEAN, Factorisation, Tuning, random_start
from jqsp_jax.models.baselines.measured_pairs import Factors, Iterate, MeasuredPairs, PerPair, inner
from jqsp_jax.settings import NonNegative, Size

# Unused factors shrink without end. Products of such tiny numbers are subnormal, which is very slow.
_NEGLIGIBLE = 1e-100


@dataclass(frozen=True)
class Nmf(Factorisation):
    """NMF: one factorisation for each attribute, in which no factor is negative.

    Attributes:
        rank: The number of factors of each user and each service.
        penalty: The weight of the L2 penalty on the factors. By default it follows the data. If it is given,
            the values are fitted as they are and nothing is clipped, as in the official code.
        iterations: The number of updates of both sides.
    """

    rank: Size = 10
    penalty: NonNegative | None = None
    iterations: Size = 300

    official_for_throughput = Tuning(penalty=800.0, mean=TP_MEAN)
    official_for_others = Tuning(penalty=30.0, mean=RT_MEAN)

    def _iterates(
        self, data: Measurements, value: PerPair, tuning: Tuning, random: np.random.Generator
    ) -> Iterator[Iterate]:
        users, services = random_start(data, self.rank, random)
        pairs = MeasuredPairs(data.user, data.service, len(users), len(services), self.rank)
        measured = pairs.as_matrix(value).copy()

        def updated(own: Factors, other: Factors, values: sparray, predictions: sparray) -> Factors:
            denominator = predictions @ other + tuning.penalty * own
            factors = own * (values @ other) / np.where(denominator > 0, denominator, 1)
            return np.where(factors > _NEGLIGIBLE, factors, 0)

        while True:
            predicted = pairs.products(users, services)
            residual = predicted - value
            factor_squares = inner(users, users) + inner(services, services)
            yield Iterate(users, services, (inner(residual, residual) + tuning.penalty * factor_squares) / 2)

            users = updated(users, services, measured.T, pairs.as_matrix(predicted).T)
            services = updated(services, users, measured, pairs.as_matrix(pairs.products(users, services)))
