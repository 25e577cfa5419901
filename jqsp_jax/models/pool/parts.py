"""What a pool needs of each of its parts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jqsp_jax.models.interface import Rows, Values
from jqsp_jax.nn.mixture import Mixture
from jqsp_jax.storage import Tree
from jqsp_jax.training.run import History

Part = Callable[[Rows, Rows], Mixture]
"""From user rows and service rows to the distribution of the standardised values.

A part abstains from a pair by giving it weights that add up to almost 0. The other parts then decide.
"""

_ABSTAINING_LOG_WEIGHT = np.float32(-30)


def abstaining(mixture: Mixture, where: Bool[np.ndarray, "pair attribute"]) -> Mixture:
    """The same distributions, with almost no weight for the marked values."""
    return mixture._replace(log_weight=mixture.log_weight + _ABSTAINING_LOG_WEIGHT * where[..., None])


def overruling(mixture: Mixture, where: Bool[np.ndarray, "pair attribute"]) -> Mixture:
    """The same distributions, with so much weight for the marked values that no other part counts."""
    return mixture._replace(log_weight=mixture.log_weight - _ABSTAINING_LOG_WEIGHT * where[..., None])


class PartFit(NamedTuple):
    """A part that has been fitted.

    Attributes:
        state: What it learned.
        rows: The measured pairs that it can predict without their own values.
        held_out: Those predictions.
        history: How its training went.
    """

    state: Tree
    rows: Int[np.ndarray, " pair"]
    held_out: Mixture
    history: History

    def held_out_at(self, rows: Int[np.ndarray, " row"]) -> Mixture:
        """The held-out predictions of some of its rows."""
        places = np.searchsorted(self.rows, rows)
        return Mixture(*(array[places] for array in self.held_out))

    def errors(self, values: Values) -> Float[np.ndarray, " attribute"]:
        """The mean absolute error of the held-out distributions' centres, given all standardised values."""
        weight = np.exp(self.held_out.log_weight)
        centre = (weight * self.held_out.location).sum(axis=-1) / weight.sum(axis=-1)
        errors = np.ma.masked_invalid(np.abs(centre - values[self.rows]))
        return np.asarray(errors.mean(axis=0).filled(np.inf))
