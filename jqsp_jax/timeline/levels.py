"""The next time or rate of each measured pair, from the logarithms of its own values and its neighbours'."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jqsp_jax.core.column_names import SIDES, Side
from jqsp_jax.timeline.cells import Cells, Window, decayed_sums, gather, majority_values, row_quantiles
from jqsp_jax.timeline.jumps import find_jumps, later_jumps
from jqsp_jax.timeline.node_shifts import Ends, find_node_shifts, present_shift

PerPair = Float[np.ndarray, " pair"]

# A saved rule depends on these tuned choices, so a change to one needs a new format of the model file.
_WINDOW = 48  # cells of a pair
_NODE_WINDOW = 96
_RECENT = 15
_SHORT_MEDIANS = (1, 3, 7)
_HALF_LIVES = (2, 8)
_NODE_HALF_LIVES = (0.5, 3)  # in periods
_NODE_CELLS = 4
_CLIPS = (1.0, 4.0)  # in spreads; they keep a lone spike from being followed
_DOUBTS = (7, _RECENT, _WINDOW)
_PRIOR_SPREAD = 0.1
_PRIOR_CELLS = 3
_LEAST_SPREAD = 0.005
_WILD = 5  # median deviations; a value beyond them counts as that far towards the spread


class Levels(NamedTuple):
    """What the cells up to some period say about each pair. All is NaN for a pair that has none.

    Attributes:
        usual: The median of all its cells.
        recent: The median of its latest cells, brought to the present level of all shifts.
        trends: Ways in which the next value may differ from `recent`. A rule weighs them.
        spread: The usual distance of a value from `recent`.
        cells: How many cells stand behind these.
        calls: How many calls do.
        age: The number of periods since its last cell; 1 if that is in the latest period.
        window: Its latest values at the present level, minus `recent`.
        shifts: For each side, how far lasting shifts have taken each node from its usual level.
    """

    usual: PerPair
    recent: PerPair
    trends: Float[np.ndarray, "pair trend"]
    spread: PerPair
    cells: PerPair
    calls: PerPair
    age: PerPair
    window: Window
    shifts: dict[Side, Float[np.ndarray, " node"]]


def residuals_of(cells: Cells, pairs: int) -> tuple[PerPair, Cells]:
    """Each pair's median, and the cells' distances from it. A pair with one cell shows no change."""
    sizes = np.bincount(cells.owner, minlength=pairs)
    lowest = cells.value.min(initial=0) - 1
    usual = np.where(sizes > 0, majority_values(cells.owner, pairs, cells.value - lowest) + lowest, np.nan)
    return usual, cells._replace(value=cells.value - usual[cells.owner])


def describe_levels(cells: Cells, ends: Ends, now: int) -> Levels:
    """Sums up the cells, which all lie before the period `now`."""
    pairs = len(ends["user"])
    usual, residuals = residuals_of(cells, pairs)
    shifts = find_node_shifts(residuals, ends, _NODE_WINDOW)
    rows = cells.latest(pairs, _WINDOW)
    at_node_levels = gather(cells.value + sum(shifts[side].of_pairs for side in SIDES), rows)
    jumps = find_jumps(at_node_levels)
    window = at_node_levels + later_jumps(jumps)

    recent = row_quantiles(window[:, -_RECENT:])
    window = window - recent[:, None]
    n_cells = np.count_nonzero(rows >= 0, axis=1)
    spread = _spreads(window, n_cells)
    unshifted = gather(cells.value, rows) - recent[:, None]
    trends = [
        row_quantiles(window),
        *(row_quantiles(window[:, -_RECENT:], level) for level in (0.25, 0.75)),
        *(row_quantiles(window[:, -size:]) for size in _SHORT_MEDIANS),
        *(_decayed_means(_clipped(window, _CLIPS[-1] * spread[:, None]), life) for life in _HALF_LIVES),
        *_node_trends(window, spread, now - gather(cells.period, rows[:, -_NODE_CELLS:]), ends),
        usual - recent - row_quantiles(unshifted - window),
    ]
    clipped = np.column_stack([_clipped(trend, limit * spread) for trend in trends for limit in _CLIPS])
    # With these, a log whose shifts often prove false learns to doubt them.
    doubts = [row_quantiles(unshifted[:, -size:]) - row_quantiles(window[:, -size:]) for size in _DOUBTS]
    doubts += [_clipped(doubt, _CLIPS[-1] * spread) for doubt in doubts]
    return Levels(
        usual,
        recent,
        np.column_stack([clipped, clipped * _smoothness(window, spread)[:, None], *doubts]),
        spread,
        n_cells.astype(float),
        np.bincount(cells.owner, cells.count, pairs),
        now - gather(cells.period, rows[:, -1]),
        window,
        {side: present_shift(shifts[side], ends[side].max() + 1) for side in SIDES},
    )


def _spreads(window: Window, n_cells: np.ndarray) -> PerPair:
    """Each pair's mean absolute deviation, shrunk towards that of all pairs."""
    distances = np.abs(window)
    distances = np.minimum(distances, _WILD * row_quantiles(distances)[:, None] + _LEAST_SPREAD)
    freedom = (n_cells - 1).clip(min=0)
    sums = np.nansum(distances, axis=1)
    typical = np.median(np.append(sums[freedom > 1] / freedom[freedom > 1], _PRIOR_SPREAD))
    return np.asarray(np.maximum((sums + _PRIOR_CELLS * typical) / (freedom + _PRIOR_CELLS), _LEAST_SPREAD))


def _smoothness(window: Window, spread: PerPair) -> PerPair:
    """From 0 for a pair whose values scatter, to 1 for one whose values drift (von Neumann's ratio)."""
    tamed = _clipped(window, _CLIPS[-1] * spread[:, None])
    steps = np.nansum(np.abs(np.diff(tamed, axis=1)), axis=1) + _PRIOR_CELLS * spread * np.sqrt(2)
    distances = np.nansum(np.abs(tamed), axis=1) + _PRIOR_CELLS * spread
    return np.asarray(np.clip(2 * (1 - steps / (distances * np.sqrt(2))), 0, 1))


def _node_trends(window: Window, spread: PerPair, age: Window, ends: Ends) -> Iterator[PerPair]:
    """Whether the other pairs of each pair's user, and of its service, have lately been high or low."""
    latest = window[:, -_NODE_CELLS:] - row_quantiles(window)[:, None]
    signs = np.nan_to_num(np.tanh(latest / spread[:, None]))
    for half_life in _NODE_HALF_LIVES:
        weights = np.nan_to_num(0.5 ** ((age - 1) / half_life))
        for node in ends.values():
            sums = np.bincount(node, (weights * signs).sum(axis=1))
            yield spread * (sums / (np.bincount(node, weights.sum(axis=1)) + _PRIOR_CELLS))[node]


def _decayed_means(window: Window, half_life: float) -> PerPair:
    sums, weights = decayed_sums(window, half_life)
    return np.asarray(sums / np.where(weights > 0, weights, np.nan))


def _clipped(values: np.ndarray, limit: np.ndarray) -> np.ndarray:
    return np.asarray(np.clip(values, -limit, limit))
