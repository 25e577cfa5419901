"""The base class of the predictors that train nothing."""

from dataclasses import dataclass
from typing import ClassVar

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.settings import Settings
from jqsp_jax.storage import Tree
from jqsp_jax.training.run import Fit, Run


@dataclass(frozen=True)
class NonParametric(Settings):
    """A predictor that works straight from the measurements. A subclass needs only a `scorer` method."""

    joint: ClassVar[bool] = False  # no attribute is predicted with the help of another

    def fit(self, data: Measurements, run: Run) -> Fit:
        """Returns an empty state."""
        return Fit({})

    def update(self, state: Tree, data: Measurements) -> Tree:
        """Returns the state unchanged, because the scorer reads the new measurements itself."""
        return state
