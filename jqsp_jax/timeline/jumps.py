"""Lasting shifts in series of logarithms (change-point detection by runs)."""

import numpy as np
from jaxtyping import Float

from jqsp_jax.timeline.cells import Window, row_quantiles

# A value is unusual if it is this many deviations from the level, and this far in any case.
_UNUSUAL_DEVIATIONS = 3.0
_LEAST_JUMP = np.log(1.3)
_DEVIATION_PER_MEDIAN_STEP = 1.05  # for normal noise
# A run of unusual values is a shift once lone spikes would make such a run with less than this chance.
_CHANCE_OF_A_FALSE_SHIFT = 1e-3
_PRIOR_SPIKE_RATE = 0.02
_PRIOR_VALUES = 10
_MEMORY = 10  # values; the level follows a slow drift, and a jump's size is settled after this many
_FIRST_VALUES = 5


def find_jumps(window: Window) -> Float[np.ndarray, "owner slot"]:
    """The size of each lasting shift, in the slot where it began, and 0 in all other slots.

    Two unusual values in a row make a shift in a calm series. One with many lone spikes needs more.
    """
    owners, length = window.shape
    jumps = np.zeros(window.shape)
    if length < 3:
        return jumps
    steps = np.abs(np.diff(window, axis=1))
    margin = np.fmax(_UNUSUAL_DEVIATIONS * _DEVIATION_PER_MEDIAN_STEP * row_quantiles(steps), _LEAST_JUMP)
    first = np.isnan(window).sum(axis=1, keepdims=True) + np.arange(_FIRST_VALUES)
    level = row_quantiles(
        np.take_along_axis(
            np.pad(window, [(0, 0), (0, _FIRST_VALUES)], constant_values=np.nan), first, axis=1
        )
    )

    seen, spikes, in_level, run_length, run_sum, level_before = np.zeros((6, owners))
    start = np.full(owners, -1)
    for slot, value in enumerate(np.ascontiguousarray(window.T)):
        deviation = np.nan_to_num(value - level)
        is_unusual = np.abs(deviation) > margin
        continues = is_unusual & (deviation * run_sum > 0)
        spikes += run_length * ~continues
        run_length = (run_length * continues + 1) * is_unusual
        run_sum = (run_sum * continues + deviation) * is_unusual
        is_usual = ~is_unusual & ~np.isnan(value)
        in_level += is_usual
        level = level + is_usual * deviation / np.clip(in_level, 1, _MEMORY)
        seen += ~np.isnan(value)

        if (running := np.flatnonzero(run_length > 1)).size:
            spike_rate = (spikes[running] + _PRIOR_SPIKE_RATE * _PRIOR_VALUES) / (
                seen[running] + _PRIOR_VALUES
            )
            shifted = running[spike_rate ** run_length[running] < _CHANCE_OF_A_FALSE_SHIFT]
            # A run from the very first value only shows that the first level was a poor guess.
            start[shifted] = np.where(run_length[shifted] < seen[shifted], slot + 1 - run_length[shifted], -1)
            level_before[shifted] = level[shifted]
            level[shifted] += run_sum[shifted] / run_length[shifted]
            in_level[shifted] = run_length[shifted]
            run_length[shifted] = run_sum[shifted] = 0
        settling = np.flatnonzero((start >= 0) & (in_level <= _MEMORY))
        jumps[settling, start[settling]] = level[settling] - level_before[settling]
    return jumps


def later_jumps(jumps: Float[np.ndarray, "owner slot"]) -> Float[np.ndarray, "owner slot"]:
    """The sum of the jumps after each slot. Adding it brings a value to the present level."""
    return np.asarray(jumps.sum(axis=1, keepdims=True) - np.cumsum(jumps, axis=1))
