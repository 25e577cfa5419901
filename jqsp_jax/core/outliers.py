"""Values at the top of the range that are more likely a mark or a limit than a measurement."""

import numpy as np
from jaxtyping import Float

_WILD_GAP = 100  # times the next lower value
_MOST_WILD = 0.1  # of all values; more of them are a group of slow pairs

# A limit shows as several values at the very top, far above the usual ones.
_LEAST_AT_THE_LIMIT = 3
_LIMIT_SPREAD = 0.002
_LIMIT_OVER_MEDIAN = 10


def greatest_tame_value(values: Float[np.ndarray, " value"]) -> float:
    """The greatest value, leaving out any few that a wide gap sets apart from the rest.

    Examples:
        >>> greatest_tame_value(np.array([*range(40, 60), 1_800_000.0]))
        59.0
    """
    values = values[~np.isnan(values)]
    first = len(values) - 1 - max(1, int(_MOST_WILD * len(values)))
    if first < 1:
        return float(values.max())
    top = np.sort(np.partition(values, first)[first:])
    gaps = np.flatnonzero((top[:-1] > 0) & (top[1:] > _WILD_GAP * top[:-1]))
    return float(top[gaps[0]] if len(gaps) else top[-1])


def values_at_a_limit(values: Float[np.ndarray, " value"]) -> Float[np.ndarray, " limit"]:
    """The values that pile up at a limit such as a time-out. There are none if no limit shows.

    Examples:
        >>> values_at_a_limit(np.array([0.2, 0.3, 0.4, 20.0, 20.0, 20.0])).tolist()
        [20.0, 20.0, 20.0]
    """
    is_at_the_top = values >= (1 - _LIMIT_SPREAD) * values.max()
    at_the_top = values[is_at_the_top]
    are_several = _LEAST_AT_THE_LIMIT <= len(at_the_top) < len(values)
    if are_several and at_the_top.min() > _LIMIT_OVER_MEDIAN * np.median(values[~is_at_the_top]):
        return np.asarray(at_the_top)
    return values[:0]
