"""Noticing bins that are in another unit than the numbers that they cut."""

import logging

import numpy as np
from jaxtyping import Float

from jqsp_jax.errors import InputError
from jqsp_jax.ingest.infer.attributes import kind_of
from jqsp_jax.selection.preferences.net import Preference

logger = logging.getLogger(__name__)
Values = Float[np.ndarray, " candidate"]

# A wrong unit is off by 100 or 1,000. Real times lie far below an edge more often than far above it.
_DOUBTFUL_ABOVE = 10
_DOUBTFUL_BELOW = 30
# Nobody chooses among services that take a hundred times longer than the last edge.
_PLAINLY_ABOVE = 100
# One or two slow times, or one timeout many times over, may be an outage.
_SEVERAL = 3
# Fewer candidates often share a bin by chance.
_MANY = 10
# A few outliers in other bins do not show that the unit is right.
_NEARLY_ALL = 0.9


def check_bins(preference: Preference, values: Values, place: str) -> None:
    """Speaks up if the bins cannot tell the candidates apart.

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
    is_unanimous = counts.max() == len(values)
    if is_unanimous and (mistake := _plain_mistake(preference, values)):
        raise InputError(f"{finding}. {mistake}; write the bins in the unit of the column")
    if _is_far(preference.bins, float(np.median(values))) or (is_unanimous and len(values) >= _MANY):
        logger.warning("Warning: %s. Check that the bins are in the unit of the column.", finding)
    elif is_unanimous and len(values) > 1:
        logger.info("%s.", finding)


def _plain_mistake(preference: Preference, values: Values) -> str | None:
    kinds = {kind_of(preference.column), kind_of(preference.name)}
    first, last = preference.bins[0], preference.bins[-1]
    median = np.median(values)
    if "share" in kinds and first < 1 and last <= 1 and median > _DOUBTFUL_ABOVE:
        return "The column is in percent, and the bins are fractions"
    if "share" in kinds and first > 1 and values.max() <= 1 and median > 0.5:
        return "The column holds fractions, and the bins are in percent"
    if "time" in kinds and median >= _PLAINLY_ABOVE * last > 0 and len(np.unique(values)) >= _SEVERAL:
        return "The column is in a smaller unit than the bins, such as milliseconds against seconds"
    return None


def _is_far(bins: tuple[float, ...], median: float) -> bool:
    edges = [edge for edge in bins if edge > 0]
    if not edges or median <= 0:
        return False
    return not edges[0] / _DOUBTFUL_BELOW < median < edges[-1] * _DOUBTFUL_ABOVE
