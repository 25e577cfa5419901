"""What a predictor must do, and what it may do. Free of JAX."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from jaxtyping import Float, Int

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.storage import Tree
from jqsp_jax.training.run import Fit, Run

Rows = Int[np.ndarray, " pair"]
Values = Float[np.ndarray, "pair attribute"]
Scorer = Callable[[Rows, Rows], Values]
"""From user and service rows to predictions in the caller's units."""


class Forecast(NamedTuple):
    """A summary of each pair's distribution, in the caller's units. `point` is what `scorer` gives."""

    point: Values
    mean: Values
    low: Values
    high: Values


Forecaster = Callable[[Rows, Rows, float], Forecast]
"""From user rows, service rows and the level of the intervals to a forecast."""


@runtime_checkable
class Predictor(Protocol):
    """A way to predict: a frozen dataclass whose fields are its settings.

    It holds nothing that it learned. `fit` returns that as a state, which the other methods get back.
    A class attribute `uses_context = True` says that it reads the context tables.
    """

    def fit(self, data: Measurements, run: Run) -> Fit: ...

    def scorer(self, state: Tree, data: Measurements) -> Scorer:
        """Does the work that all pairs share, once.

        `data` is what `fit` got, perhaps with newcomers appended to its users and services. Any node
        may be without measurements, and must still get a finite prediction.
        """


@runtime_checkable
class HasDistribution(Protocol):
    """A predictor that knows how unsure it is."""

    def forecaster(self, state: Tree, data: Measurements) -> Forecaster:
        """As `scorer`. The third argument is the interval's level, such as 0.9."""


@runtime_checkable
class HasVectors(Protocol):
    """A predictor that embeds users and services."""

    def vectors(
        self, state: Tree, data: Measurements
    ) -> tuple[Float[np.ndarray, "user width"], Float[np.ndarray, "service depth"]]: ...


@runtime_checkable
class Updatable(Protocol):
    """A predictor for which new measurements count with no retraining."""

    def update(self, state: Tree, data: Measurements) -> Tree:
        """The state for `data`, which holds the old measurements and the new."""


@runtime_checkable
class HasRawScores(Protocol):
    """A predictor that clips to the training range, which would make the best services tie."""

    def unclipped_scorer(self, state: Tree, data: Measurements) -> Scorer: ...


@runtime_checkable
class Inspectable(Protocol):
    """A predictor with learned quantities worth a look, such as attention weights."""

    def inspect(self, state: Tree, data: Measurements) -> Tree:
        """The quantities by name. `jqsp info` prints those that are single numbers or dicts of them."""
