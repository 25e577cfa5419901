"""Series over the periods of a log. Each belongs to an owner, which is a pair or a node."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

PerCell = Float[np.ndarray, " cell"]
Window = Float[np.ndarray, "owner slot"]
"""The latest values of each owner, with the newest last, and NaN before its first."""


class Cells(NamedTuple):
    """A value for each owner and each period in which it has one, sorted by owner and then by period.

    Attributes:
        owner: The number of the pair or the node.
        period: The number of the period.
        value: What the period's calls gave.
        count: How many calls, or how many pairs of a node, stand behind the value.
    """

    owner: Int[np.ndarray, " cell"]
    period: Int[np.ndarray, " cell"]
    value: PerCell
    count: PerCell  # type: ignore[assignment]  # named as in `Calls`; nothing needs `tuple.count`

    def take(self, rows: np.ndarray) -> "Cells":
        """Keeps the cells under a mask."""
        return Cells(*(column[rows] for column in self))

    def latest(self, owners: int, length: int) -> Int[np.ndarray, "owner slot"]:
        """The rows of each owner's latest cells, with the newest last. A slot with no cell has -1."""
        sizes = np.bincount(self.owner, minlength=owners)
        back = np.arange(max(1, min(length, sizes.max(initial=0))), 0, -1)
        return np.where(back <= sizes[:, None], np.cumsum(sizes)[:, None] - back, -1)

    @property
    def is_first(self) -> Bool[np.ndarray, " cell"]:
        """Marks each owner's first cell."""
        return np.asarray(np.diff(self.owner, prepend=-1) != 0)


def group_into_cells(
    owner: Int[np.ndarray, " row"], period: Int[np.ndarray, " row"]
) -> tuple[Int[np.ndarray, " cell"], Int[np.ndarray, " cell"], Int[np.ndarray, " row"]]:
    """The owner and the period of each distinct cell, in order, and each row's cell."""
    span = period.max(initial=0) + 1
    keys, cell = np.unique(owner.astype(np.int64) * span + period, return_inverse=True)
    return keys // span, keys % span, cell


def gather(values: PerCell, rows: Int[np.ndarray, "*slot"], fill: float = np.nan) -> np.ndarray:
    """Looks up the result of `Cells.latest`."""
    return np.asarray(np.append(values, fill)[rows])


def row_quantiles(window: Window, level: float = 0.5) -> Float[np.ndarray, " owner"]:
    """As `numpy.nanquantile` along the rows, which is far slower. An empty row gives NaN."""
    ordered = np.sort(window, axis=1)
    place = level * (np.count_nonzero(~np.isnan(window), axis=1) - 1).clip(min=0)
    rows = np.arange(len(window))
    below = ordered[rows, np.floor(place).astype(int)]
    return np.asarray(below + place % 1 * (ordered[rows, np.ceil(place).astype(int)] - below))


def decayed_sums(
    window: Window, half_life: float
) -> tuple[Float[np.ndarray, " owner"], Float[np.ndarray, " owner"]]:
    """Each row's sum, and its number of values, in which a value's weight halves every `half_life` slots."""
    weights = 0.5 ** (np.arange(window.shape[1])[::-1] / half_life)
    return np.nan_to_num(window) @ weights, ~np.isnan(window) @ weights


def majority_values(
    group: Int[np.ndarray, " row"], groups: int, values: PerCell
) -> Float[np.ndarray, " group"]:
    """The value furthest from 0 that more than half of each group's values reach; 0 if there is none.

    It is the median, except that one of two values cannot move it.
    """
    if not len(values):
        return np.zeros(groups)
    order = np.argsort(values)
    ordered = values[order[np.argsort(group[order].astype(np.min_scalar_type(groups)), kind="stable")]]
    sizes = np.bincount(group, minlength=groups)
    starts = np.cumsum(sizes) - sizes
    lower = ordered.take(starts + (sizes - 1) // 2, mode="clip")
    upper = ordered.take(starts + sizes // 2, mode="clip")
    return np.where(sizes > 0, np.clip(0, lower, upper), 0)
