"""The scale of jqsp-plus: the network sees only standardised values, and callers only their own units."""

import numpy as np
from jaxtyping import Array, Bool, Float

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.outliers import greatest_tame_value
from jqsp_jax.core.scale import Scale
from jqsp_jax.models.interface import Values

_UNIT_QUANTILE = 0.1  # asinh is about linear below the unit and logarithmic above it; a tuned choice
_FLOAT32_SLACK = 1e-5  # the relative error allowed for the way through float32 and back


def fit_scale(data: Measurements) -> Scale:
    """Chooses a warp for each attribute by its kind, and standardises the warped values.

    Times and rates get the logarithm. Shares and ratings are bounded, and get no warp. Any other attribute
    may be 0 and may have a long tail, so it gets asinh.
    """
    kinds = np.array([attribute.kind for attribute in data.attributes])
    logarithmic = np.isin(kinds, ["time", "rate"])
    bounded = np.isin(kinds, ["share", "rating"])
    units = [_unit(column) for column in data.values.T]
    scale = Scale.of(data.values, log=logarithmic, asinh=~logarithmic & ~bounded, unit=units)
    scale = with_range_of(scale, data)
    return scale.standardising(np.minimum(data.values, scale.most))


def with_range_of(scale: Scale, data: Measurements) -> Scale:
    """Returns the same scale with the range of `data`, inside which all predictions stay.

    A few times that lie far above all others are left out of the range, or they would raise every mean.
    """
    most = [
        greatest_tame_value(values) if attribute.kind == "time" else np.nanmax(values)
        for attribute, values in zip(data.attributes, data.values.T, strict=True)
    ]
    return scale._replace(least=np.nanmin(data.values, axis=0), most=np.array(most))


def standardise(scale: Scale, values: Values) -> Values:
    """Scales values for the network. One above the range counts as the range's upper bound."""
    return scale.transform(np.minimum(values, scale.most))


def standardised_bounds(scale: Scale) -> Float[np.ndarray, "2 attribute"]:
    """The lower and the upper bound of the range, as the network sees them."""
    return scale.transform(np.stack([scale.least, scale.most])).astype(np.float32)


def is_bounded(scale: Scale) -> Bool[Array | np.ndarray, " attribute"]:
    """Marks the shares and the ratings, which are the attributes with no warp."""
    bounded: Bool[Array | np.ndarray, " attribute"] = ~scale.log & ~scale.asinh
    return bounded


def to_caller_units(scale: Scale, unwarped: Values) -> Values:
    """Converts the result of `Scale.unwarp`. A value within float32 rounding of a bound becomes the bound."""
    values = unwarped * scale.unit
    slack = _FLOAT32_SLACK * np.where(scale.log, scale.least, scale.unit)
    values = np.where(values < scale.least + slack, scale.least, values)
    return np.where(values > scale.most * (1 - _FLOAT32_SLACK), scale.most, values)


def _unit(values: Float[np.ndarray, " pair"]) -> float:
    """A small typical value. Dividing by it makes the fit independent of the caller's units."""
    positive = values[values > 0]
    return float(np.quantile(positive, _UNIT_QUANTILE)) if len(positive) else 1.0
