"""Medians and means by group, which leave out the measurement of the pair that they are for."""

from typing import Literal

import numpy as np
from jaxtyping import Float, Int

Statistic = Literal["median", "mean"]
Keys = Int[np.ndarray, " measurement"]


def typical(
    statistic: Statistic,
    keys: Keys,
    values: Float[np.ndarray, " measurement"],
    wanted: Int[np.ndarray, " pair"],
    own: Int[np.ndarray, " pair"],
) -> Float[np.ndarray, " pair"]:
    """The statistic of the values under each wanted key, or NaN where there is none.

    Args:
        keys: Each measurement's group. A negative key is no group.
        values: NaN is no value.
        own: For each wanted key, a measurement under that key to leave out, or -1.
    """
    usable = np.flatnonzero(np.isin(keys, wanted[wanted >= 0]) & ~np.isnan(values))
    order = usable[np.lexsort([values[usable], keys[usable]])]
    first, end = (np.searchsorted(keys[order], wanted, side) for side in ("left", "right"))
    place = np.full(len(keys) + 1, -1)  # the spare entry answers for own = -1
    place[order] = np.arange(len(order))
    found = np.flatnonzero(end - first > (place[own] >= 0))

    ranked, first, end, skipped = values[order], first[found], end[found], place[own[found]]
    count = end - first - (skipped >= 0)
    result = np.full(len(wanted), np.nan)
    if statistic == "mean":
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        totals = np.add.reduceat(ranked, starts)[np.searchsorted(starts, first)]
        result[found] = (totals - np.where(skipped >= 0, ranked[skipped], 0.0)) / count
    else:
        middle = first + np.stack([(count - 1) // 2, count // 2])
        result[found] = ranked[middle + ((skipped >= 0) & (middle >= skipped))].mean(axis=0)
    return result
