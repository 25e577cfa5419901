"""Detecting bins that are written in a different unit from the column that they cut."""

import logging

import numpy as np
from jaxtyping import Float

from jqsp_jax.errors import InputError
from jqsp_jax.ingest.infer.attributes import kind_of
from jqsp_jax.selection.preferences.preference import Preference

logger = logging.getLogger(__name__)

# A wrong unit is off by 100 or 1,000. Real times lie far below an edge more often than far above it.
_WARNING_FACTOR_ABOVE = 10
_WARNING_FACTOR_BELOW = 30
# Nobody chooses among services that take a hundred times longer than the last edge.
_ERROR_FACTOR_ABOVE = 100
# One or two slow times, or one timeout many times over, may be an outage.
_MIN_DISTINCT_TIMES = 3
# Fewer candidates often share a bin by chance.
_MIN_CANDIDATES_IN_ONE_BIN = 10
# A few outliers in other bins do not show that the unit is right.
_NEARLY_ALL = 0.9
# An availability above this is no fraction, whatever its noise.
_SURELY_PERCENT = 10


def check_bin_unit(preference: Preference, values: Float[np.ndarray, " candidate"], place: str) -> None:
    """Reports bins that cannot tell the candidates apart, since their unit may be wrong.

    Args:
        preference: An attribute with bins.
        values: The candidates' measured numbers.
        place: What messages call the attribute.

    Raises:
        InputError: If the numbers are plainly in another unit. Where they only may be, it logs a warning.
    """
    if not len(values):
        return
    counts = np.bincount(np.searchsorted(preference.bins, values, side="right"))
    if counts.max() < _NEARLY_ALL * len(values):
        return
    finding = (
        f"{place}: {counts.max():,} of {len(values):,} candidates count as "
        f"{preference.values[counts.argmax()]!r}, since {preference.column!r} runs from {values.min():g} "
        f"to {values.max():g} and the bins are {list(preference.bins)}"
    )
    all_in_one_bin = counts.max() == len(values)
    if all_in_one_bin and (mistake := _certain_mistake(preference, values)):
        raise InputError(f"{finding}. {mistake}; write the bins in the unit of the column")
    if _is_far_from_bins(preference.bins, float(np.median(values))) or (
        all_in_one_bin and len(values) >= _MIN_CANDIDATES_IN_ONE_BIN
    ):
        logger.warning("Warning: %s. Check that the bins are in the unit of the column.", finding)
    elif all_in_one_bin and len(values) > 1:
        logger.info("%s.", finding)


def _certain_mistake(preference: Preference, values: Float[np.ndarray, " candidate"]) -> str | None:
    """Describes the mismatch of units, if the numbers leave no doubt that there is one."""
    kinds = {kind_of(preference.column), kind_of(preference.name)}
    first = preference.bins[0]
    last = preference.bins[-1]
    median = np.median(values)
    if "share" in kinds and first < 1 and last <= 1 and median > _SURELY_PERCENT:
        return "The column is in percent, and the bins are fractions"
    if "share" in kinds and first > 1 and values.max() <= 1 and median > 0.5:
        return "The column holds fractions, and the bins are in percent"
    if (
        "time" in kinds
        and median >= _ERROR_FACTOR_ABOVE * last > 0
        and len(np.unique(values)) >= _MIN_DISTINCT_TIMES
    ):
        return "The column is in a smaller unit than the bins, such as milliseconds against seconds"
    return None


def _is_far_from_bins(bins: tuple[float, ...], median: float) -> bool:
    """Whether the median lies so far outside the edges that the unit may be wrong."""
    edges = [edge for edge in bins if edge > 0]
    if not edges or median <= 0:
        return False
    return not edges[0] / _WARNING_FACTOR_BELOW < median < edges[-1] * _WARNING_FACTOR_ABOVE
