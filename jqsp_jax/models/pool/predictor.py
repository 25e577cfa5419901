"""The steps of a fit that all pools share, and what a pool saves."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from jaxtyping import Float

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.scale import Scale
from jqsp_jax.models.interface import Forecast, Forecaster, HeldOutError, Rows, Scorer, Values
from jqsp_jax.models.pool.calibration import LevelTable, calibrate, calibrated_level
from jqsp_jax.models.pool.embeddings import embed_by_predictions
from jqsp_jax.models.pool.forecasting import Pool, chunk_size
from jqsp_jax.models.pool.held_out_errors import held_out_errors
from jqsp_jax.models.pool.parts import Part, PartFit
from jqsp_jax.models.pool.scaling import (
    find_bounds,
    fit_scale,
    standardise,
    standardise_bounds,
    updated_bounds,
    with_range_of,
)
from jqsp_jax.models.pool.weighting import held_out_by_all, pooled, weigh
from jqsp_jax.settings import Settings
from jqsp_jax.storage import Tree
from jqsp_jax.training.run import Fit, Run


@dataclass(frozen=True, eq=False)
class PreparedPool:
    """A pool with its calibration table, as `Preparable.scorer_and_forecaster` returns it."""

    pool: Pool
    levels: LevelTable

    def score(self, user: Rows, service: Rows) -> Values:
        """Gives the point predictions."""
        return self.pool.predict(user, service)

    def forecast(self, user: Rows, service: Rows, level: float) -> Forecast:
        """Gives the predictions with their means and calibrated intervals."""
        return self.pool.forecast(user, service, calibrated_level(self.levels, level))


@dataclass(frozen=True)
class PoolPredictor(Settings, ABC):
    """A predictor that pools the distributions of its parts. A subclass says what the parts are."""

    uses_context: ClassVar[bool] = True

    def fit(self, data: Measurements, run: Run) -> Fit:
        """Fits the parts, weighs them, and calibrates the intervals on held-out predictions.

        Args:
            data: The measurements, with their context.
            run: The seed, the devices and the reporting of progress.

        Returns:
            The history of the last part that has one, and the state: `parts` (what each learned), their
            `weights`, the `scale`, the `bounds`, `levels` (the calibration table) and `errors`.

        Raises:
            InputError: If a part needs more pairs, or is too large for the machine.
        """
        scale = fit_scale(data)
        bounds = find_bounds(data, scale)
        standardised_bounds = standardise_bounds(scale, bounds)
        fits = self._fit_parts(data, scale, standardised_bounds, run)

        weights = weigh(fits, standardise(scale, data.values), standardised_bounds)
        rows, held_out = held_out_by_all(fits)
        mixture = pooled(held_out, weights)
        pool = Pool({}, weights, scale, bounds, chunk_size(data))
        state = {
            "parts": {name: fit.state for name, fit in fits.items()},
            "weights": weights,
            "scale": scale._asdict(),
            "bounds": bounds,
            "levels": calibrate(pool, mixture, data.values[rows]),
            "errors": held_out_errors(data, rows, pool.points(mixture)),
        }
        return Fit(state, next((fit.history for fit in reversed(fits.values()) if fit.history), []))

    def scorer(self, state: Tree, data: Measurements) -> Scorer:
        """Prepares point predictions: the median, or the mean for a share or a rating.

        Args:
            state: The state from `fit` or `update`.
            data: The measurements to predict from.

        Returns:
            A function from user rows and service rows to predictions in the caller's units.
        """
        return self.scorer_and_forecaster(state, data).score

    def forecaster(self, state: Tree, data: Measurements) -> Forecaster:
        """Prepares predictions with means and calibrated intervals.

        Args:
            state: The state from `fit` or `update`.
            data: The measurements to predict from.

        Returns:
            A function from user rows, service rows and the level of the intervals to a `Forecast`.
        """
        return self.scorer_and_forecaster(state, data).forecast

    def scorer_and_forecaster(
        self, state: Tree, data: Measurements, earlier: PreparedPool | None = None
    ) -> PreparedPool:
        """Prepares what `scorer` and `forecaster` share.

        Args:
            state: The state from `fit` or `update`.
            data: The measurements to predict from.
            earlier: The result for the same state and measurements, before some newcomers were appended.

        Returns:
            Both functions, as the methods `score` and `forecast`.
        """
        scale = Scale(**state["scale"])
        parts = self._restore_parts(
            state["parts"], data, scale, {} if earlier is None else earlier.pool.parts
        )
        pool = Pool(parts, state["weights"], scale, state["bounds"], chunk_size(data))
        return PreparedPool(pool, state["levels"])

    def update(self, state: Tree, data: Measurements) -> Tree:
        """Takes in new measurements. The learned weights and the calibration stay as they are.

        Args:
            state: The present state.
            data: The old measurements together with the new ones.

        Returns:
            The state for `data`.
        """
        old = Scale(**state["scale"])
        scale = with_range_of(old, data)
        bounds = updated_bounds(state["bounds"], old, data, scale)
        parts = self._update_parts(state["parts"], data, scale)
        return state | {"parts": parts, "scale": scale._asdict(), "bounds": bounds}

    def vectors(
        self, state: Tree, data: Measurements
    ) -> tuple[Float[np.ndarray, "user width"], Float[np.ndarray, "service depth"]]:
        """Embeds each node as its predictions with the most measured nodes of the other side.

        Args:
            state: The state from `fit` or `update`.
            data: The measurements to predict from.

        Returns:
            The users' embeddings and the services' embeddings. Similar ones mean similar performance.
        """
        return embed_by_predictions(self.scorer(state, data), Scale(**state["scale"]), data)

    def held_out_errors(self, state: Tree) -> list[HeldOutError]:
        """Gives the typical errors that the fit measured on held-out pairs.

        Args:
            state: The state from `fit` or `update`.

        Returns:
            One entry per attribute, unless it has too few values to hold one out.
        """
        return [HeldOutError(*entry) for entry in state["errors"]]

    def inspect(self, state: Tree, data: Measurements) -> Tree:
        """Tells how much each part counts.

        Args:
            state: The state from `fit` or `update`.
            data: The measurements.

        Returns:
            Under `weights`, each part's weight for each attribute.
        """
        weights = state["weights"]
        by_attribute = {
            name: {part: float(weights[part][at]) for part in weights}
            for at, name in enumerate(data.attribute_names)
        }
        return {"weights": by_attribute}

    @abstractmethod
    def _fit_parts(
        self, data: Measurements, scale: Scale, bounds: np.ndarray, run: Run
    ) -> dict[str, PartFit]:
        """Fits the parts. `bounds` are standardised."""

    @abstractmethod
    def _restore_parts(
        self, states: Tree, data: Measurements, scale: Scale, earlier: Mapping[str, Any]
    ) -> dict[str, Part]:
        """Joins the parts' states with the measurements. Nothing may come from a setting or a default.

        `earlier` is empty, or what this method returned before some newcomers were appended.
        """

    @abstractmethod
    def _update_parts(self, states: Tree, data: Measurements, scale: Scale) -> Tree:
        """Adapts the parts' states to new measurements."""
