"""Units are handled here, so that the network sees only standardised values."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.outliers import greatest_tame_value
from jqsp_jax.models.interface import Values


class Scale(NamedTuple):
    """Per attribute, `(warp(value / unit) - centre) / spread`.

    The warp is the logarithm for times and rates. Shares and ratings are bounded and get none. Any other
    attribute may be 0 and may have a long tail, so it gets asinh.

    Attributes:
        least, most: The range of the measurements, in the caller's units. Predictions stay inside it. A few
            times far above all others are left out of it, or they would raise every pair's mean.
    """

    logarithmic: Bool[np.ndarray, " attribute"]
    bounded: Bool[np.ndarray, " attribute"]
    unit: Float[np.ndarray, " attribute"]
    centre: Float[np.ndarray, " attribute"]
    spread: Float[np.ndarray, " attribute"]
    least: Float[np.ndarray, " attribute"]
    most: Float[np.ndarray, " attribute"]

    @classmethod
    def of(cls, data: Measurements) -> "Scale":
        kinds = np.array([attribute.kind for attribute in data.attributes])
        unit = np.array([np.quantile(x[x > 0], 0.1) if (x > 0).any() else 1.0 for x in data.values.T])
        least, most = _range_of(data)
        logarithmic, bounded = np.isin(kinds, ["time", "rate"]), np.isin(kinds, ["share", "rating"])
        plain = cls(logarithmic, bounded, unit, np.zeros_like(unit), np.ones_like(unit), least, most)
        warped = plain.apply(data.values)
        spread = np.where(least < most, np.nanstd(warped, axis=0), 1.0)
        return plain._replace(centre=np.nanmean(warped, axis=0), spread=spread)

    def covering(self, data: Measurements) -> "Scale":
        """The same scale, with the range of `data`."""
        least, most = _range_of(data)
        return self._replace(least=least, most=most)

    def apply(self, values: Values) -> Float[np.ndarray, "pair attribute"]:
        x = np.minimum(values, self.most) / self.unit
        warped = np.log(x, where=self.logarithmic, out=np.where(self.bounded, x, np.arcsinh(x)))
        return np.asarray((warped - self.centre) / self.spread)

    def bounds(self) -> Float[np.ndarray, "2 attribute"]:
        """The range, standardised."""
        return self.apply(np.stack([self.least, self.most])).astype(np.float32)

    def unwarp(self, standardised: Float[Array, "... attribute"]) -> Float[Array, "... attribute"]:
        """The inverse of `apply`, up to the unit. It runs under `jit`."""
        x = standardised * self.spread + self.centre
        return jnp.where(self.logarithmic, jnp.exp(x), jnp.where(self.bounded, x, jnp.sinh(x)))

    def restore(self, unwarped: Float[np.ndarray, "pair attribute"]) -> Values:
        """The caller's units. What float32 left within rounding of a bound becomes that bound."""
        values = unwarped * self.unit
        slack = 1e-5 * np.where(self.logarithmic, self.least, self.unit)
        values = np.where(values < self.least + slack, self.least, values)
        return np.where(values > self.most * (1 - 1e-5), self.most, values)


def _range_of(data: Measurements) -> tuple[Float[np.ndarray, " attribute"], Float[np.ndarray, " attribute"]]:
    most = [
        greatest_tame_value(values) if attribute.kind == "time" else np.nanmax(values)
        for attribute, values in zip(data.attributes, data.values.T, strict=True)
    ]
    return np.nanmin(data.values, axis=0), np.array(most)
