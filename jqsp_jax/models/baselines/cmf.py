"""Cauchy matrix factorisation (CMF; Ye et al., 2021), as the authors' code trains it.

    loss = 1/2 sum log(1 + ((value - U[user] . S[service]) / scale)^2) + penalty/2 (|U|^2 + |S|^2)

The slope of this loss falls again for errors above `scale`, so an outlier hardly moves the factors.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.errors import InputError
from jqsp_jax.models.baselines.factorisation import (
    MANY_PAIRS,
    RT_MEAN,
    Factorisation,
    Tuning,
    pairs_per_node,
    random_start,
)
from jqsp_jax.models.baselines.measured_pairs import Iterate, MeasuredPairs, PerPair, inner
from jqsp_jax.settings import NonNegative, Positive, Size

_DECAY = 0.9 ** (1 / 50)  # of the learning rate, per iteration, as in the authors' code
# For small tables, chosen on tables of 120 to 10,000 pairs. The rate is divided by the pairs per node.
_SMALL_PENALTY = 0.5
_SMALL_RATE = 2.0


@dataclass(frozen=True)
class Cmf(Factorisation):
    """CMF: one factorisation for each attribute, with a loss that resists outliers.

    Attributes:
        rank: The number of factors of each user and each service.
        penalty: The weight of the L2 penalty on the factors. By default it follows the data. If it is given,
            the values are fitted as they are and nothing is clipped, as in the authors' code.
        rate: The first learning rate. By default it is 0.01 for a throughput and 0.003 for other attributes,
            or more on a small table.
        iterations: The number of gradient steps.
        scale: The error at which the loss is steepest. With a given `penalty` it is in the attribute's unit.
            Otherwise it applies to the rescaled values, whose mean is 0.907, or 0.3 for a large table of
            throughputs.
    """

    rank: Size = 30
    penalty: NonNegative | None = None
    rate: Positive | None = None
    iterations: Size = 1000
    scale: Positive = 1.0

    # The authors' code has only the second tuning. The first was chosen on validation pairs of WS-DREAM.
    official_for_throughput = Tuning(penalty=1.0, mean=0.3, rate=0.01)
    official_for_others = Tuning(penalty=1.0, mean=RT_MEAN, rate=0.003)
    official_from_pairs = MANY_PAIRS

    def _iterates(
        self, data: Measurements, value: PerPair, tuning: Tuning, random: np.random.Generator
    ) -> Iterator[Iterate]:
        users, services = random_start(data, self.rank, random)
        pairs = MeasuredPairs(data.user, data.service, len(users), len(services), self.rank)
        rate = self.rate or tuning.rate
        if rate * tuning.penalty >= 2:  # the penalty alone would then make the factors grow without end
            raise InputError(
                f"cmf diverges with the rate {rate:g} and the penalty {tuning.penalty:g}; "
                f"set `rate` below {1 / tuning.penalty:g}"
            )
        for number in count():
            error = (pairs.products(users, services) - value) / self.scale
            squares = np.square(error)
            factor_squares = inner(users, users) + inner(services, services)
            yield Iterate(
                users, services, float(np.log1p(squares).sum() + tuning.penalty * factor_squares) / 2
            )

            slopes = pairs.as_matrix(error / (self.scale * (1 + squares)))
            step = rate * _DECAY**number
            users, services = (
                users - step * (slopes.T @ services + tuning.penalty * users),
                services - step * (slopes @ users + tuning.penalty * services),
            )

    def _small_tuning(self, data: Measurements, official: Tuning) -> Tuning:
        return Tuning(_SMALL_PENALTY, RT_MEAN, _SMALL_RATE / max(pairs_per_node(data)))
