"""Units are handled here, once: models see scaled values, and callers see only their own units."""

from types import ModuleType
from typing import Any, NamedTuple, TypeVar

import numpy as np
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

PerColumn = Float[np.ndarray, " column"]
Columns = Float[np.ndarray, "... column"]
AnyArray = TypeVar("AnyArray")

# The standard deviation of a constant such as 0.1 is rounding error, and not zero.
_ROUNDING = 1e-12


class Scale(NamedTuple):
    """For each column, `(warp(value / unit + offset) - centre) / spread`.

    The warp is the logarithm, the inverse hyperbolic sine, or nothing. Make a scale with `of`, and then give
    it a centre and a spread with `standardising` or `min_max`. It holds only arrays, so it can be saved, and
    passed to a jitted function.

    Attributes:
        log: The columns whose warp is the logarithm.
        asinh: The columns whose warp is the inverse hyperbolic sine, which also takes 0.
        unit: What the values are divided by.
        offset: What is then added, so that a logarithm is defined at 0.
        centre: What is subtracted after the warp.
        spread: What the result is divided by.
        least: The smallest value that was measured, in the caller's units.
        most: The largest one.

    Examples:
        >>> values = np.array([[10.0], [1000.0]])
        >>> scale = Scale.of(values, log=True).standardising(values)
        >>> scale.transform(values).round(6).tolist()
        [[-1.0], [1.0]]
        >>> scale.inverse(np.zeros((1, 1))).round(6).tolist()
        [[100.0]]
    """

    log: Bool[np.ndarray, " column"]
    asinh: Bool[np.ndarray, " column"]
    unit: PerColumn
    offset: PerColumn
    centre: PerColumn
    spread: PerColumn
    least: PerColumn
    most: PerColumn

    @classmethod
    def of(
        cls,
        values: Columns,
        *,
        log: ArrayLike = False,
        asinh: ArrayLike = False,
        unit: ArrayLike = 1.0,
        offset: ArrayLike = 0.0,
    ) -> "Scale":
        """A scale that only warps, with the range of `values`. Each argument is per column, or for all."""

        def per_column(given: ArrayLike, dtype: type = float) -> np.ndarray:
            return np.full(values.shape[-1], given, dtype)

        return cls(
            log=per_column(log, bool),
            asinh=per_column(asinh, bool),
            unit=per_column(unit),
            offset=per_column(offset),
            centre=per_column(0.0),
            spread=per_column(1.0),
            least=np.nanmin(values, axis=0),
            most=np.nanmax(values, axis=0),
        )

    def standardising(self, values: Columns) -> "Scale":
        """The same warp, after which `values` have a mean of 0 and a standard deviation of 1."""
        warped = self._warp(values)
        centre = np.nanmean(warped, axis=0)
        deviation = np.nanstd(warped, axis=0)
        varies = (self.least < self.most) & (deviation > _ROUNDING * np.abs(centre))
        return self._replace(centre=centre, spread=np.where(varies, deviation, 1.0))

    def min_max(self) -> "Scale":
        """The same warp, after which the range runs from 0 to 1."""
        low, high = self._warp(np.stack([self.least, self.most]))
        return self._replace(centre=low, spread=np.where(high > low, high - low, 1.0))

    def transform(self, values: Columns) -> Columns:
        """Scales values that are in the caller's units. NaN stays NaN."""
        return np.asarray((self._warp(values) - self.centre) / self.spread)

    def inverse(self, scaled: Columns) -> Columns:
        """Returns scaled values to the caller's units."""
        with np.errstate(over="ignore"):  # in a column's branch that is not taken
            return np.asarray(self.unwarp(scaled) * self.unit)

    def unwarp(self, scaled: AnyArray, numpy: ModuleType = np) -> AnyArray:
        """As `inverse`, in multiples of `unit`, which float32 can hold. Under `jit`, pass `jax.numpy`."""
        warped: Any = scaled * self.spread + self.centre
        unwarped: AnyArray = (
            numpy.where(self.log, numpy.exp(warped), numpy.where(self.asinh, numpy.sinh(warped), warped))
            - self.offset
        )
        return unwarped

    def clip(self, values: Columns) -> Columns:
        """Keeps values in the caller's units inside the measured range."""
        return np.asarray(np.clip(values, self.least, self.most))

    def _warp(self, values: Columns) -> Columns:
        shifted = values / self.unit + self.offset
        np.log(shifted, where=self.log, out=shifted)
        return np.asarray(np.arcsinh(shifted, where=self.asinh, out=shifted))
