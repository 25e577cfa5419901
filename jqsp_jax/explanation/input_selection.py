"""Choosing the few inputs that the rules use, by greedy forward selection."""

import numpy as np
from jaxtyping import Float

from jqsp_jax.core.scale import Scale

# Both limits are tuned choices. They keep the rules short, and exact Shapley values (2⁸ predictions) cheap.
_MAX_INPUTS = 8
_MIN_R2_GAIN = 0.005
# These keep a division finite for a column that is constant, or that the chosen columns already explain.
_GAIN_GUARD = 1e-9
_PROJECTION_GUARD = 1e-12

Residuals = Float[np.ndarray, "pair input+1"]
"""One attribute's inputs and, in the last column, its target, less all that the chosen inputs explain."""


def forward_select(
    inputs: Float[np.ndarray, "pair input"], targets: Float[np.ndarray, "pair attribute"]
) -> list[int]:
    """Returns the numbers of the chosen input columns, in the order of choice. There is at least one.

    Each step adds the input that most increases the R² of linear regression, summed over the attributes.
    Selection stops when no input adds enough to any one attribute.
    """
    tables = [_unit_columns(inputs, target) for target in targets.T]
    chosen: list[int] = []
    while len(chosen) < _MAX_INPUTS:
        gains = np.array([_r2_gains(table) for table in tables])
        total = gains.sum(axis=0)
        adds_enough = gains.max(axis=0) >= _MIN_R2_GAIN
        if not adds_enough.any():
            return chosen or [int(total.argmax())]
        best = int(np.where(adds_enough, total, 0.0).argmax())
        chosen.append(best)
        tables = [_project_out(table, best) for table in tables]
    return chosen


def _unit_columns(inputs: Float[np.ndarray, "pair input"], target: Float[np.ndarray, " pair"]) -> Residuals:
    """Keeps the rows with a target, and gives each column a mean of 0 and a length of 1."""
    table = np.column_stack([inputs, target])[~np.isnan(target)]
    return np.asarray(Scale.of(table).standardising(table).transform(table) / np.sqrt(len(table)))


def _r2_gains(table: Residuals) -> Float[np.ndarray, " input"]:
    inputs = table[:, :-1]
    target = table[:, -1]
    return np.asarray((target @ inputs) ** 2 / (np.square(inputs).sum(axis=0) + _GAIN_GUARD))


def _project_out(table: Residuals, column: int) -> Residuals:
    chosen = table[:, column]
    return np.asarray(table - np.outer(chosen, chosen @ table) / (chosen @ chosen + _PROJECTION_GUARD))
