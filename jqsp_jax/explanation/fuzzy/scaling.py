"""Standardising columns, so that the solver never sees units and the caller never sees anything else."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

Columns = Float[np.ndarray, "... column"]
NORMAL_TERCILE = 0.43
"""The middle third of a normal distribution lies within this many deviations of its mean."""


class Scaling(NamedTuple):
    mean: Float[np.ndarray, " column"]
    scale: Float[np.ndarray, " column"]

    @classmethod
    def of(cls, columns: Columns) -> "Scaling":
        """Ignores NaN. A constant column gets scale 1."""
        mean, deviation = np.nanmean(columns, axis=0), np.nanstd(columns, axis=0)
        # The deviation of a constant such as 0.1 is rounding error, not zero.
        return cls(mean, np.where(deviation > 1e-12 * np.abs(mean), deviation, 1.0))

    def standardise(self, columns: Columns) -> Columns:
        return np.asarray((columns - self.mean) / self.scale)

    def restore(self, columns: Columns) -> Columns:
        return np.asarray(columns * self.scale + self.mean)
