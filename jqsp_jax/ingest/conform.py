"""Giving a later log the attributes and the units of the first."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from jqsp_jax.core.attributes import AVAILABILITY, Attribute
from jqsp_jax.core.calls import Calls
from jqsp_jax.core.column_names import normalise
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.units import convert
from jqsp_jax.errors import InputError, argument
from jqsp_jax.ingest.infer.attributes import find_namesake

_SAMPLE = 10_000  # values that are enough for a median
# Units differ by a factor of 1,000. These are in powers of ten.
_TYPICAL_GAP = 2.5
_LEAST_GAP = 1.5
_NEARLY_ALL = 0.8


def conform(calls: Calls, like: Measurements, name: str, *, trusted: Sequence[str] = ()) -> Calls:
    """Renames and converts the values of `calls`, so that they can join those of `like`.

    Args:
        calls: Calls whose nodes begin with those of `like`.
        like: The earlier measurements.
        name: What messages call the later log.
        trusted: The attributes of `calls` whose unit the user has stated.

    Returns:
        The calls with the attributes of `like`; NaN where they lack one.

    Raises:
        InputError: If only the values show that an attribute is in another unit.
    """
    offered = {attribute.name: attribute for attribute in calls.attributes}
    success = calls.success
    columns = {}
    for at, target in enumerate(like.attributes):
        values = np.full(len(calls), np.nan)
        if (found := find_namesake(target, offered, taken=like.attribute_names)) is not None:
            source = offered[found]
            source_unit = source.unit if source.kind == target.kind else None
            values = convert(
                calls.values[:, list(offered).index(found)], target.kind, source_unit, target.unit
            )
            is_trusted = found in trusted and target.unit is not None
            if doubt := _doubt_about_the_unit(values, calls, source, like, at, is_trusted=is_trusted):
                advice = (
                    f"Convert them, or state their unit in a schema and give it as {argument('schema')}"
                    if target.unit
                    else f"Convert them, since the first log did not name the unit of {target.name}"
                )
                raise InputError(
                    f"{name}, column {found!r}: {doubt}, so they seem to be in another unit. {advice}"
                )
        elif normalise(target.name) == AVAILABILITY.name and target.unit is not None:
            values = convert(calls.success, "share", "fraction", target.unit)
        if target.from_outcomes:
            success = np.where(np.isnan(values), success, values)
        else:
            columns[target] = values
    values = np.stack(list(columns.values()), axis=1) if columns else np.empty((len(calls), 0))
    return replace(calls, attributes=tuple(columns), success=success, values=values)


def _doubt_about_the_unit(
    values: Float[np.ndarray, " call"],
    calls: Calls,
    source: Attribute,
    like: Measurements,
    at: int,
    *,
    is_trusted: bool,
) -> str | None:
    target = like.attributes[at]
    rows = _some(np.flatnonzero(values > 0))
    earlier = _some(like.values[like.values[:, at] > 0, at])
    if not len(rows):
        return None
    if target.kind == "share":
        most = np.nanmax(values)
        if target.unit == "fraction" and most > 1:
            return f"its values reach {most:g}, where the earlier ones are fractions of at most 1"
        if target.unit == "%" and most <= 1 and source.unit is None:
            return "its values are at most 1, where the earlier ones are percentages"
    if is_trusted or not target.is_positive or not len(earlier):
        return None
    own_pairs = like.lookup(calls.user[rows], calls.service[rows])[:, at]
    gaps = np.log10(values[rows] / np.where(np.isnan(own_pairs), np.median(earlier), own_pairs))
    gap = float(np.median(gaps))
    if abs(gap) < _TYPICAL_GAP or np.mean(np.sign(gap) * gaps > _LEAST_GAP) < _NEARLY_ALL:
        return None
    # One service can really become that much worse, and then a name with a unit is believed.
    is_worse = (gap > 0) == target.lower_is_better
    if is_worse and source.unit and target.unit and len(np.unique(calls.service[rows])) == 1:
        return None
    return (
        f"its values are about {10 ** abs(gap):,.0f} times {'larger' if gap > 0 else 'smaller'} than the "
        "earlier ones"
    )


def _some(values: np.ndarray) -> np.ndarray:
    return values[:: 1 + len(values) // _SAMPLE]
