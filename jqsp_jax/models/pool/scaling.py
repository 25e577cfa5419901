"""The scale of a pool: its parts see only standardised values, and callers only their own units."""

import numpy as np
from jaxtyping import Array, Bool, Float

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.outliers import greatest_tame_value, values_at_a_limit
from jqsp_jax.core.scale import Scale
from jqsp_jax.models.interface import Values

_UNIT_QUANTILE = 0.1  # asinh is about linear below the unit and logarithmic above it; a tuned choice
_FLOAT32_SLACK = 1e-5  # the relative error allowed for the way through float32 and back
_ROOM = 100  # where no true bound shows, predictions may go this many times beyond the measured range
_REACH = 3  # and the centre of a distribution this many times
# A value that this many pairs share exactly, at the top of the range, is a true bound.
_LEAST_TIES = 5
_LEAST_TIED_FRACTION = 0.05

Bounds = Float[np.ndarray, "2 attribute"]
"""The lowest and the highest possible prediction, in the caller's units."""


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
    """Returns the same scale with the range of `data`.

    A few times that lie far above all others are left out of the range, or they would raise every mean.
    """
    most = [
        greatest_tame_value(values) if attribute.kind == "time" else np.nanmax(values)
        for attribute, values in zip(data.attributes, data.values.T, strict=True)
    ]
    return scale._replace(least=np.nanmin(data.values, axis=0), most=np.array(most))


def standardise(scale: Scale, values: Values) -> Values:
    """Scales values for the parts. One above the range counts as the range's upper bound."""
    return scale.transform(np.minimum(values, scale.most))


def find_bounds(data: Measurements, scale: Scale) -> Bounds:
    """Finds each attribute's true bounds, such as a time-out. Where there is none, it leaves ample room."""
    bounds = []
    for attribute, column, least, most in zip(
        data.attributes, data.values.T, scale.least, scale.most, strict=True
    ):
        values = column[column <= most]
        many = max(_LEAST_TIES, _LEAST_TIED_FRACTION * len(values))
        timeout = getattr(data.schema.attributes.get(attribute.name), "timeout", None)
        if attribute.kind == "rating" or (least == most and len(values) >= many):
            bounds.append((least, most))
        elif attribute.kind == "share":
            bounds.append((0, max(most, attribute.whole(values))))
        else:
            has_ceiling = np.count_nonzero(values == most) >= many or len(values_at_a_limit(values))
            low = least / _ROOM if attribute.is_positive else 0
            high = most if has_ceiling else max(most, min(_ROOM * most, timeout or np.inf))
            bounds.append((low, high))
    return np.array(bounds, float).T


def updated_bounds(bounds: Bounds, old: Scale, data: Measurements, scale: Scale) -> Bounds:
    """Finds the bounds after an update. One that lay on the measured range follows that range.

    The fit took all probability beyond such a bound to lie on it, so it learned nothing about that tail.
    """
    was_censored = (bounds == np.stack([old.least, old.most])) & (old.least < old.most) & ~is_bounded(old)
    return np.asarray(np.where(was_censored, np.stack([scale.least, scale.most]), find_bounds(data, scale)))


def standardise_bounds(scale: Scale, bounds: Bounds) -> Float[np.ndarray, "2 attribute"]:
    """The bounds as the parts see them."""
    return np.asarray(scale.transform(bounds), np.float32)


def within_reach(scale: Scale, standardised: Values) -> Values:
    """Holds the centres of distributions near the measured range, since a trend says little far beyond it."""
    low, high = scale.transform(np.stack([scale.least / _REACH, scale.most * _REACH]))
    return np.asarray(np.where(scale.log, np.clip(standardised, low, high), standardised))


def is_bounded(scale: Scale) -> Bool[Array | np.ndarray, " attribute"]:
    """Marks the shares and the ratings, which are the attributes with no warp."""
    bounded: Bool[Array | np.ndarray, " attribute"] = ~scale.log & ~scale.asinh
    return bounded


def to_caller_units(scale: Scale, bounds: Bounds, unwarped: Values) -> Values:
    """Converts the result of `Scale.unwarp`. A value within float32 rounding of a bound becomes the bound."""
    values = unwarped * scale.unit
    low, high = bounds
    slack = _FLOAT32_SLACK * np.where(scale.log, low, scale.unit)
    values = np.where(values < low + slack, low, values)
    return np.asarray(np.where(values > high * (1 - _FLOAT32_SLACK), high, values))


def _unit(values: Float[np.ndarray, " pair"]) -> float:
    """A small typical value. Dividing by it makes the fit independent of the caller's units."""
    positive = values[values > 0]
    return float(np.quantile(positive, _UNIT_QUANTILE)) if len(positive) else 1.0
