"""The scale on which the rules see each QoS attribute: its logarithm, or the value itself."""

from typing import Literal

import numpy as np
from jaxtyping import Float

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.scale import Scale

ScaleKind = Literal["log", "linear", "flag"]
"""How the rules see a quantity. A flag is 1 for yes and 0 for no; only an input can be one."""
ByAttribute = dict[str, float]


class AttributeScale:
    """Converts attribute values between the units of the measurements and the scale of the rules.

    Times and rates change by factors, so the rules see their logarithms. Shares, ratings and any attribute
    with a measured 0 stay linear.

    Attributes:
        kinds: "log" or "linear", by the name of the attribute.
    """

    def __init__(self, data: Measurements) -> None:
        is_unbounded = [attribute.kind not in ("share", "rating") for attribute in data.attributes]
        is_log = np.logical_and(is_unbounded, np.nanmin(data.values, axis=0) > 0)
        self._scale = Scale.of(data.values, log=is_log)
        self.kinds: dict[str, ScaleKind] = {
            name: "log" if log else "linear" for name, log in zip(data.attribute_names, is_log, strict=True)
        }

    def transform(self, values: Float[np.ndarray, "pair attribute"]) -> Float[np.ndarray, "pair attribute"]:
        """Puts values on the scale of the rules."""
        # A linear model can predict a time of 0 or less, which has no logarithm.
        has_no_log = self._scale.log & (values <= 0)
        return self._scale.transform(np.where(has_no_log, self._scale.least, values))

    def inverse(self, scaled: Float[np.ndarray, "*pair attribute"]) -> Float[np.ndarray, "*pair attribute"]:
        """Returns values to the units of the measurements. A difference of logarithms becomes a factor."""
        return self._scale.inverse(scaled)

    def by_attribute(self, scaled: Float[np.ndarray, " attribute"]) -> ByAttribute:
        """Applies `inverse` to one row, and names its values."""
        return dict(zip(self.kinds, self.inverse(scaled).tolist(), strict=True))
