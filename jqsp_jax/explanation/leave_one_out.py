"""Leave-one-out medians and means by group: a pair's own measurement never counts towards its inputs."""

from typing import Literal

import numpy as np
from jaxtyping import Float, Int

Statistic = Literal["median", "mean"]


def group_statistic(
    statistic: Statistic,
    keys: Int[np.ndarray, " measurement"],
    values: Float[np.ndarray, " measurement"],
    wanted: Int[np.ndarray, " pair"],
    own: Int[np.ndarray, " pair"],
) -> Float[np.ndarray, " pair"]:
    """Computes the median or mean of each wanted group, or NaN if the group has no value.

    Args:
        statistic: "median" or "mean".
        keys: Each measurement's group. A negative key means that it is in no group.
        values: Each measurement's value. NaN is left out.
        wanted: The group to summarise for each pair.
        own: For each pair, a measurement of that group to leave out, or -1.
    """
    # Sort by group and then by value, so that each group is one slice with its median in the middle.
    usable = np.flatnonzero(np.isin(keys, wanted[wanted >= 0]) & ~np.isnan(values))
    order = usable[np.lexsort([values[usable], keys[usable]])]
    sorted_keys = keys[order]
    sorted_values = values[order]
    position = np.full(len(keys) + 1, -1)  # the extra last entry answers for own = -1
    position[order] = np.arange(len(order))

    first = np.searchsorted(sorted_keys, wanted, "left")
    count = np.searchsorted(sorted_keys, wanted, "right") - first - (position[own] >= 0)
    found = count > 0
    first = first[found]
    count = count[found]
    left_out = position[own[found]]

    result = np.full(len(wanted), np.nan)
    if statistic == "mean":
        starts = np.flatnonzero(np.diff(sorted_keys, prepend=-1))
        totals = np.add.reduceat(sorted_values, starts)[np.searchsorted(starts, first)]
        result[found] = (totals - np.where(left_out >= 0, sorted_values[left_out], 0.0)) / count
    else:
        middle = first + np.stack([(count - 1) // 2, count // 2])
        is_past_left_out = (left_out >= 0) & (middle >= left_out)
        result[found] = sorted_values[middle + is_past_left_out].mean(axis=0)
    return result
