"""What a predictor must do, and what it may do. Free of JAX."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, runtime_checkable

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
    """A summary of each pair's distribution, in the caller's units, with a column per attribute.

    Attributes:
        point: The prediction, which is what `scorer` gives.
        mean: The mean.
        low: The lower end of the interval.
        high: The upper end.

    Examples:
        >>> import numpy as np
        >>> import jqsp_jax as jq
        >>> point = np.array([[40.0]])
        >>> forecast = jq.Forecast(point, mean=point, low=point / 2, high=point * 2)
        >>> (forecast.high - forecast.low).tolist()
        [[60.0]]
    """

    point: Values
    mean: Values
    low: Values
    high: Values


class HeldOutError(NamedTuple):
    """The typical error of one attribute, on measured pairs that were predicted without their own values.

    Attributes:
        attribute: The attribute's name.
        model: The model's error.
        service_median: The error of taking each service's median instead.
        is_relative: True for a time or a rate. The errors are then median ratios, where 0.1 means 10%.
            Otherwise they are mean absolute errors, in the attribute's unit.

    Examples:
        >>> import jqsp_jax as jq
        >>> error = jq.HeldOutError("rt", model=0.1, service_median=0.4, is_relative=True)
        >>> error.model < error.service_median
        True
    """

    attribute: str
    model: float
    service_median: float
    is_relative: bool


Forecaster = Callable[[Rows, Rows, float], Forecast]
"""From user rows, service rows and the level of the intervals to a forecast."""


@runtime_checkable
class Predictor(Protocol):
    """A way to predict: a frozen dataclass whose fields are its settings.

    A predictor holds nothing that it learned. `fit` returns that as a state, which the other methods get
    back. Two optional class attributes tell the benchmark what it reads: `uses_context = True` for the
    context tables, and `joint = False` if no attribute's prediction draws on another.

    Examples:
        >>> from dataclasses import dataclass
        >>> import numpy as np
        >>> import jqsp_jax as jq
        >>> @dataclass(frozen=True)
        ... class Median:
        ...     def fit(self, data, run):
        ...         return jq.Fit({"median": np.nanmedian(data.values, axis=0)})
        ...
        ...     def scorer(self, state, data):
        ...         return lambda user, service: np.tile(state["median"], (len(user), 1))
        >>> jq.fit(jq.simulate(6, 9), Median).predict()["rt"].nunique()
        1
    """

    def fit(self, data: Measurements, run: Run) -> Fit:
        """Learns from measurements.

        Args:
            data: The training pairs, with their context.
            run: The seed, the devices, and where to report progress.

        Returns:
            What was learned, as arrays and JSON values, which are saved as they are.
        """

    def scorer(self, state: Tree, data: Measurements) -> Scorer:
        """Does the work that all pairs share, once, and returns the function that predicts.

        Args:
            state: What `fit` returned as its state.
            data: What `fit` got, perhaps with new users and services appended.

        Returns:
            A function from user rows and service rows to predictions, with a column per attribute. They must
            be finite also for a node with no measurement; `with_cold_fallback` sees to that.
        """


@runtime_checkable
class HasDistribution(Protocol):
    """The ability of a predictor to give intervals.

    Examples:
        >>> import jqsp_jax as jq
        >>> isinstance(jq.JqspPlus(), jq.HasDistribution), isinstance(jq.Jqsp(), jq.HasDistribution)
        (True, False)
    """

    def forecaster(self, state: Tree, data: Measurements) -> Forecaster:
        """Does the work that all pairs share, once, and returns the function that gives intervals.

        Args:
            state: What `fit` returned as its state.
            data: What `fit` got, perhaps with new users and services appended.

        Returns:
            A function from user rows, service rows and a level, such as 0.9, to a `Forecast`.
        """


class Prepared(Protocol):
    """A scorer and a forecaster that draw on the same prepared work."""

    def score(self, user: Rows, service: Rows) -> Values:
        """The `Scorer`."""

    def forecast(self, user: Rows, service: Rows, level: float) -> Forecast:
        """The `Forecaster`."""


@runtime_checkable
class Preparable(Protocol):
    """The ability of a predictor to do its shared work only once: for points, intervals and newcomers.

    A `Model` then calls this method in place of `scorer` and `forecaster`.
    """

    def scorer_and_forecaster(self, state: Tree, data: Measurements, earlier: Any = None) -> Prepared:
        """Does the work that all pairs share. `earlier` is its result before some newcomers were appended."""


@runtime_checkable
class HasVectors(Protocol):
    """The ability of a predictor to embed users and services, which `similar` needs.

    Examples:
        >>> import jqsp_jax as jq
        >>> data = jq.simulate(6, 9)
        >>> jq.fit(data, "pmf").has(jq.HasVectors), jq.fit(data, "imean").has(jq.HasVectors)
        (True, False)
    """

    def vectors(
        self, state: Tree, data: Measurements
    ) -> tuple[Float[np.ndarray, "user width"], Float[np.ndarray, "service depth"]]:
        """Embeds every user and every service.

        Args:
            state: What `fit` returned as its state.
            data: What `fit` got, perhaps with new users and services appended.

        Returns:
            A matrix with a row per user, and one with a row per service.
        """


@runtime_checkable
class Updatable(Protocol):
    """The ability of a predictor to take in new measurements with no retraining.

    Examples:
        >>> import jqsp_jax as jq
        >>> data = jq.simulate(6, 9)
        >>> jq.fit(data, "imean").has(jq.Updatable), jq.fit(data, "pmf").has(jq.Updatable)
        (True, False)
    """

    def update(self, state: Tree, data: Measurements) -> Tree:
        """Adapts the state to more measurements.

        Args:
            state: The present state.
            data: The old measurements and the new ones.

        Returns:
            The state that `scorer` will get with this data.
        """


@runtime_checkable
class HasHeldOutErrors(Protocol):
    """The ability of a predictor to say how far to trust it.

    Examples:
        >>> import jqsp_jax as jq
        >>> isinstance(jq.JqspPlus(), jq.HasHeldOutErrors), isinstance(jq.Jqsp(), jq.HasHeldOutErrors)
        (True, False)
    """

    def held_out_errors(self, state: Tree) -> list[HeldOutError]:
        """Gives the errors that the fit measured.

        Args:
            state: What `fit` returned as its state.

        Returns:
            One entry per attribute. The list is empty if the fit recorded none.
        """


@runtime_checkable
class HasRawScores(Protocol):
    """The ability of a predictor that clips its predictions to give them unclipped, for ranking.

    Examples:
        >>> import jqsp_jax as jq
        >>> data = jq.simulate(6, 9)
        >>> jq.fit(data, "pmf").has(jq.HasRawScores), jq.fit(data, "imean").has(jq.HasRawScores)
        (True, False)
    """

    def unclipped_scorer(self, state: Tree, data: Measurements) -> Scorer:
        """Returns a scorer that does not clip to the measured range, where the best services would tie.

        Args:
            state: What `fit` returned as its state.
            data: What `fit` got, perhaps with new users and services appended.

        Returns:
            A function from user rows and service rows to values, with a column per attribute.
        """


@runtime_checkable
class Inspectable(Protocol):
    """The ability of a predictor to show learned quantities, such as attention weights.

    Examples:
        >>> import jqsp_jax as jq
        >>> isinstance(jq.Jqsp(), jq.Inspectable)
        True
    """

    def inspect(self, state: Tree, data: Measurements) -> Tree:
        """Works out the quantities.

        Args:
            state: What `fit` returned as its state.
            data: What `fit` got, perhaps with new users and services appended.

        Returns:
            The quantities by name. `jqsp info` prints those that are single numbers, or dicts of them.
        """
