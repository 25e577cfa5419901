"""Probabilistic matrix factorisation (PMF), as the official WS-DREAM benchmark trains it.

A prediction is the dot product of a user's and a service's factors. `pmf_descent` has the loss.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Gt

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.models.baselines.factorisation import RT_MEAN, TP_MEAN, Factorisation, Tuning, random_start
from jqsp_jax.models.baselines.measured_pairs import Iterate, PerPair
from jqsp_jax.models.baselines.pmf_descent import descend
from jqsp_jax.settings import NonNegative, Positive


@dataclass(frozen=True)
class Pmf(Factorisation):
    """PMF: one low-rank factorisation for each attribute, with no biases.

    Attributes:
        rank: The number of factors of each user and each service.
        penalty: The weight of the L2 penalty on the factors. By default it follows the data. If it is given,
            the values are fitted as they are and nothing is clipped, as in the official code.
        rate: The learning rate that each line search tries first. By default it is 0.001 for a throughput,
            and 0.01 for other attributes.
        iterations: The number of gradient steps.
    """

    rank: Annotated[int, Gt(0)] = 10
    penalty: NonNegative | None = None
    rate: Positive | None = None
    iterations: Annotated[int, Gt(0)] = 300

    official_for_throughput = Tuning(penalty=800.0, mean=TP_MEAN, rate=0.001)
    official_for_others = Tuning(penalty=40.0, mean=RT_MEAN, rate=0.01)

    def _iterates(
        self, data: Measurements, value: PerPair, tuning: Tuning, random: np.random.Generator
    ) -> Iterator[Iterate]:
        start = random_start(data, self.rank, random)
        return descend(data.user, data.service, value, *start, tuning.penalty, self.rate or tuning.rate)
