"""The base class of the matrix factorisations: units, the choice of the penalty, and the history.

A prediction is the dot product of a user's and a service's vector. A vector starts with `rank` factors. A
model with biases adds two columns: the user's bias and 1 for a user, and 1 and its bias for a service.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import ClassVar, NamedTuple

import numpy as np

from jqsp_jax.core.column_names import SIDES
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.memory import require_memory
from jqsp_jax.models.baselines.dot_products import DotProducts, stacked
from jqsp_jax.models.baselines.measured_pairs import Factors, Iterate, PerPair
from jqsp_jax.models.fallback import node_means
from jqsp_jax.models.separately import fit_separately
from jqsp_jax.storage import Tree
from jqsp_jax.training.run import Fit, History, Run

RT_MEAN = 0.907
"""WS-DREAM's mean response time, in seconds."""
TP_MEAN = 47.5
"""WS-DREAM's mean throughput, in kbps."""
MANY_PAIRS = 200
"""Pairs per node, somewhat below the 291 of a WS-DREAM user at the lowest official density."""

_HISTORY_ENTRIES = 20
_WORKING_COPIES = 8  # of the factors, which one iteration holds at once
_BYTES_PER_NUMBER = 8
# The penalty for a small table, as a fraction of the largest singular value of noise. Validation error is
# flat from 0.1 to 0.4 on networks of 40 to 15,000 pairs.
_NOISE_FRACTION = 0.2


class Tuning(NamedTuple):
    """A penalty and a learning rate, and the mean of the values that they suit."""

    penalty: float
    mean: float
    rate: float = 0.0


class Factorisation(DotProducts, ABC):
    """One low-rank factorisation for each attribute.

    A subclass is a frozen dataclass with the settings `rank`, `penalty` and `iterations`. It gives the
    official tuning and its optimiser, which is `_iterates`.

    With the default penalty, the fit does not depend on the unit of the values. It takes the official
    tuning where there is enough data for it, and `_small_tuning` elsewhere. Predictions then stay inside the
    measured range. With a given penalty, the values are fitted as they are and nothing is clipped.
    """

    rank: int
    penalty: float | None
    iterations: int

    official_for_throughput: ClassVar[Tuning]
    official_for_others: ClassVar[Tuning]
    # The official tuning is not tried with fewer pairs per node than this, on the side that has more.
    official_from_pairs: ClassVar[int] = 0

    def fit(self, data: Measurements, run: Run) -> Fit:
        """Factorises each attribute in turn. The history holds the sum of their losses."""
        self._require_memory(data)
        states, history = fit_separately(self._fit_attribute, data, run)
        return Fit(stacked(states, data, clip=self.penalty is None), _summed(history))

    def _factor_columns(self) -> slice:
        return slice(self.rank)

    @abstractmethod
    def _iterates(
        self, data: Measurements, value: PerPair, tuning: Tuning, random: np.random.Generator
    ) -> Iterator[Iterate]:
        """Yields a random start, and then the result of every iteration, for these values of the pairs."""

    def _small_tuning(self, data: Measurements, official: Tuning) -> Tuning:
        """Returns the tuning for data on which the official one fails."""
        penalty = min(official.penalty, _noise_penalty(data) / _unit(data, official))
        # With a longer first step, the smaller penalty shrinks the random start just as fast.
        rate = official.rate * official.penalty / (penalty or official.penalty)
        return official._replace(penalty=penalty, rate=rate)

    def _require_memory(self, data: Measurements) -> None:
        factors = (len(data.users) + len(data.services)) * self.rank
        numbers = factors * (_WORKING_COPIES + len(data.attributes)) + len(data) * self.rank
        what = f"a factorisation of rank {self.rank:,}"
        require_memory(_BYTES_PER_NUMBER * numbers, what, "set a lower rank")

    def _fit_attribute(self, data: Measurements, run: Run) -> Fit:
        """Chooses the tuning for the one attribute in `data`, and fits its vectors."""
        is_throughput = data.attributes[0].kind == "rate"
        official = self.official_for_throughput if is_throughput else self.official_for_others
        if self.penalty is not None:
            return self._factorise(data, official._replace(penalty=self.penalty), run)
        if max(pairs_per_node(data)) >= self.official_from_pairs:
            fit = self._factorise(data, official, run)
            if _beats_the_service_means(fit.state, data):
                return fit
        return self._factorise(data, self._small_tuning(data, official), run)

    def _factorise(self, data: Measurements, tuning: Tuning, run: Run) -> Fit:
        """Runs the optimiser from a random start, and returns vectors in the caller's units."""
        unit = _unit(data, tuning) if self.penalty is None else 1.0
        iterates = self._iterates(data, data.values[:, 0] / unit, tuning, np.random.default_rng(run.seed))
        after_the_start = islice(iterates, 1, self.iterations + 1)
        report_every = max(1, self.iterations // _HISTORY_ENTRIES)
        history = History()
        for number, iterate in enumerate(after_the_start, start=1):
            if number % report_every == 0 or number == self.iterations:
                history.append({"step": number, "loss": iterate.loss})
                run.progress(number / self.iterations, history[-1])
        root_of_unit = np.sqrt(unit)
        vectors = {"users": root_of_unit * iterate.users, "services": root_of_unit * iterate.services}
        return Fit(vectors, history)


def random_start(data: Measurements, rank: int, random: np.random.Generator) -> tuple[Factors, Factors]:
    """Draws the factors of the users and of the services uniformly from [0, 1), as the official code does."""
    return random.random((len(data.users), rank)), random.random((len(data.services), rank))


def pairs_per_node(data: Measurements) -> list[float]:
    """Returns the mean number of pairs of a measured user, and of a measured service."""
    return [len(data) / np.count_nonzero(~data.cold(side)) for side in SIDES]


def _summed(history: History) -> History:
    """Adds up the attributes' losses at each step. Every attribute has the same steps."""
    losses: defaultdict[float, float] = defaultdict(float)
    for entry in history:
        losses[entry["step"]] += entry["loss"]
    return [{"step": step, "loss": loss} for step, loss in losses.items()]


def _unit(data: Measurements, tuning: Tuning) -> float:
    """Returns what to divide the values by, so that they have the mean that the tuning suits."""
    return float(data.values.mean()) / tuning.mean or 1.0


def _beats_the_service_means(vectors: Tree, data: Measurements) -> bool:
    """Compares the two by their MAE on the training pairs, where too large a penalty already shows."""
    products = np.vecdot(vectors["users"][data.user], vectors["services"][data.service])
    means = node_means(data.service, data.values, len(data.services))[data.service]
    return bool(np.abs(products - data.values[:, 0]).mean() < np.abs(means - data.values).mean())


def _noise_penalty(data: Measurements) -> float:
    """Returns a penalty in proportion to the largest singular value that noise of this size would have.

    The effect of the penalty is to subtract its value from each singular value of the fitted matrix.
    """
    deviation = np.abs(data.values - data.values.mean()).mean()
    return float(_NOISE_FRACTION * deviation * np.sqrt(pairs_per_node(data)).sum())
