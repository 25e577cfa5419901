"""The linear (Lagrangian) adjustment: the least change of the weights that fits the evidence."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float
from scipy.optimize import LinearConstraint, linprog, minimize

from jqsp_jax.selection.preferences.net import Weights

MARGIN = 0.01
"""By how much a preferred service should score lower."""
_LEAST_WEIGHT = 0.001
_PENALTY = 500.0

Differences = Float[np.ndarray, "pair attribute"]
"""The other service's violations minus the preferred one's."""


def is_feasible(differences: Differences) -> bool:
    """Whether some weights give every pair its margin."""
    pairs, size = differences.shape
    program = linprog(
        np.zeros(size), -differences, np.full(pairs, -MARGIN), np.ones((1, size)), [1], (_LEAST_WEIGHT, 1)
    )
    return bool(program.success)


def nearest_weights(stated: Weights, differences: Differences) -> tuple[Weights, bool]:
    """Minimises ½‖w - stated‖² subject to Σw = 1, w ≥ 0.001 and w·d ≥ 0.01 for each difference d.

    Returns:
        The weights, and whether the last constraint could be met. If it could not, its place is taken
        by the penalty 500 Σ max(0, 0.01 - w·d)².
    """
    if stated.min() >= _LEAST_WEIGHT and (differences @ stated >= MARGIN).all():
        return stated, True

    def change(weights: Weights) -> tuple[float, Weights]:
        return float(np.sum((weights - stated) ** 2) / 2), weights - stated

    if is_feasible(differences):
        return _minimise(change, stated, [LinearConstraint(differences, lb=MARGIN)]), True

    # SLSQP starts from a curvature of 1, and stalls at once on a function that is far steeper.
    curvature = 1 + 2 * _PENALTY * np.mean(np.sum(differences**2, axis=0))

    def penalised(weights: Weights) -> tuple[float, Weights]:
        value, slope = change(weights)
        shortfall = np.maximum(0, MARGIN - differences @ weights)
        value, slope = (
            value + _PENALTY * shortfall @ shortfall,
            slope - 2 * _PENALTY * shortfall @ differences,
        )
        return value / curvature, slope / curvature

    return _minimise(penalised, stated, []), False


def _minimise(
    objective: Callable[[Weights], tuple[float, Weights]], start: Weights, constraints: list[LinearConstraint]
) -> Weights:
    solution = minimize(
        objective,
        start,
        jac=True,
        method="SLSQP",
        bounds=[(_LEAST_WEIGHT, 1)] * len(start),
        constraints=[LinearConstraint(np.ones(len(start)), 1, 1), *constraints],
        options={"ftol": 1e-18, "maxiter": 1000},
    )
    return np.asarray(solution.x / solution.x.sum())
