"""The predictor `gp`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from annotated_types import Ge, Le

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.scale import Scale
from jqsp_jax.models.gp.part import FittedGp, fit_gp, update_gp
from jqsp_jax.models.pool.parts import Part, PartFit
from jqsp_jax.models.pool.predictor import PoolPredictor
from jqsp_jax.settings import Positive, Size
from jqsp_jax.storage import Tree
from jqsp_jax.training.run import Run


@dataclass(frozen=True)
class GaussianProcess(PoolPredictor):
    """A Gaussian process over the context, the geography and the identity of a pair's user and service.

    Its noise has heavy tails, so an outlier moves no other prediction much. Each attribute has a process of
    its own.

    Attributes:
        steps: The number of steps in which the kernel's parameters are learned.
        freedom: The degrees of freedom of the Student-t noise. Fewer mean heavier tails.
        block: The most pairs that are conditioned on together. More pairs are cut into blocks.

    Raises:
        InputError: If a setting is out of its range.

    Examples:
        >>> import jqsp_jax as jq
        >>> jq.GaussianProcess(freedom=5).freedom
        5.0
    """

    steps: Size = 30
    freedom: Positive = 3.0
    block: Annotated[int, Ge(16), Le(4096)] = 1024

    joint: ClassVar[bool] = False

    def _fit_parts(
        self, data: Measurements, scale: Scale, bounds: np.ndarray, run: Run
    ) -> dict[str, PartFit]:
        return {
            "gp": fit_gp(data, scale, bounds, run, steps=self.steps, freedom=self.freedom, block=self.block)
        }

    def _restore_parts(
        self, states: Tree, data: Measurements, scale: Scale, earlier: Mapping[str, Any]
    ) -> dict[str, Part]:
        return {"gp": FittedGp(states["gp"], data, scale, earlier=earlier.get("gp"))}

    def _update_parts(self, states: Tree, data: Measurements, scale: Scale) -> Tree:
        return {"gp": update_gp(states["gp"], data, scale)}
