"""The predictor `coordinates`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from annotated_types import Ge, Le

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.scale import Scale
from jqsp_jax.models.coordinates.part import FittedCoordinates, fit_coordinates, update_coordinates
from jqsp_jax.models.pool.parts import Part, PartFit
from jqsp_jax.models.pool.predictor import PoolPredictor
from jqsp_jax.storage import Tree
from jqsp_jax.training.run import Run


@dataclass(frozen=True)
class Coordinates(PoolPredictor):
    """Network coordinates in the style of Vivaldi: a delay is a distance, plus a height at each end.

    It needs no context, and starts from the nodes' positions if they are known. A throughput counts as the
    inverse of a delay. Each attribute has coordinates of its own.

    Attributes:
        dimensions: The number of coordinates of a node.
        repeats: How many replicas are fitted for each of the eight folds. The prediction is their median.

    Raises:
        InputError: If a setting is out of its range.

    Examples:
        >>> import jqsp_jax as jq
        >>> jq.Coordinates(dimensions=3).dimensions
        3
    """

    dimensions: Annotated[int, Ge(3), Le(64)] = 5
    repeats: Annotated[int, Ge(1), Le(16)] = 2

    joint: ClassVar[bool] = False

    def _fit_parts(
        self, data: Measurements, scale: Scale, bounds: np.ndarray, run: Run
    ) -> dict[str, PartFit]:
        return {"coordinates": fit_coordinates(data, scale, bounds, run.seed, self.dimensions, self.repeats)}

    def _restore_parts(
        self, states: Tree, data: Measurements, scale: Scale, earlier: Mapping[str, Any]
    ) -> dict[str, Part]:
        return {
            "coordinates": FittedCoordinates(states["coordinates"], data, scale, earlier.get("coordinates"))
        }

    def _update_parts(self, states: Tree, data: Measurements, scale: Scale) -> Tree:
        return {"coordinates": update_coordinates(states["coordinates"], data, scale)}
