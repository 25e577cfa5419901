"""Values that lie so far above all others that they are more likely a mark than a measurement."""

import numpy as np
from jaxtyping import Float

_WILD_GAP = 100  # times the next lower value
_MOST_WILD = 0.1  # of all values; more of them are a group of slow pairs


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
