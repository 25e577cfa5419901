"""The scale on which rules see a quantity, and the way back to the units it was measured in."""

from typing import Literal

import numpy as np

from jqsp_jax.core.measurements import Measurements

Scale = Literal["log", "linear", "flag"]


def attribute_scales(data: Measurements) -> dict[str, Scale]:
    """Times and rates act by factors, so rules see their logs. Shares and ratings stay linear."""
    return {
        attribute.name: "log"
        if attribute.kind not in ("share", "rating") and np.nanmin(values) > 0
        else "linear"
        for attribute, values in zip(data.attributes, data.values.T, strict=True)
    }


def to_scale(values: np.ndarray, data: Measurements) -> np.ndarray:
    """Values of `data`'s attributes, a column each, as the rules see them."""
    scaled = values.astype(np.float64)
    for column, scale in enumerate(attribute_scales(data).values()):
        if scale == "log":
            # A linear model can predict a time of 0 or less, which has no log.
            floor = np.nanmin(data.values[:, column])
            scaled[:, column] = np.log(np.where(scaled[:, column] <= 0, floor, scaled[:, column]))
    return scaled


def real(value: float, scale: Scale) -> float:
    """A value in real units. A difference of logs comes back as a factor."""
    return float(np.exp(value) if scale == "log" else value)
