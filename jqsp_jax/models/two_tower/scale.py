"""Between the caller's units and the towers'."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jqsp_jax.core.attributes import Attribute

Column = Float[np.ndarray, " pair"]


class Scale(NamedTuple):
    """Standardises values, after a logarithm if there is an `offset`. `low` and `high` are their range."""

    offset: float | None
    centre: float
    spread: float
    low: float
    high: float

    @classmethod
    def of(cls, values: Column, attribute: Attribute, paper: bool) -> "Scale":
        low, high, offset = float(values.min()), float(values.max()), None
        if attribute.kind not in ("rating", "share") and high > 0:
            offset = 0.0 if low > 0 else float(values[values > 0].min())
        plain = cls(offset, 0.0, 1.0, low, high)
        if paper and attribute.kind == "rating":
            return plain
        scaled = plain.forward(values)
        return plain._replace(centre=float(scaled.mean()), spread=float(scaled.std()) if high > low else 1.0)

    def forward(self, values: Column) -> Column:
        warped = values if self.offset is None else np.log(values + self.offset)
        return np.asarray((warped - self.centre) / self.spread)

    def backward(self, scores: Column) -> Column:
        values: Column = self.centre + self.spread * scores.astype(float)
        return values if self.offset is None else np.exp(values) - self.offset
