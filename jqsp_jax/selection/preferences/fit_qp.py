"""The linear (Lagrangian) adjustment: the least change of the weights that fits the evidence."""

from collections.abc import Callable
from functools import partial

import numpy as np
from jaxtyping import Float
from scipy.optimize import LinearConstraint, linprog, minimize

from jqsp_jax.selection.preferences.net import Weights
from jqsp_jax.selection.preferences.pairs import Pairs

MARGIN = 0.01
"""By how much a preferred service should score lower."""
_LEAST_WEIGHT = 0.001
_PENALTY = 500.0
# Each round passes over every pair, and SLSQP is quick on a few hundred constraints.
_CUTS_AT_ONCE = 200

Differences = Float[np.ndarray, "pair attribute"]
"""The other service's violations minus the preferred one's."""


def is_feasible(differences: Differences) -> bool:
    """Whether some weights give every pair its margin."""
    pairs, size = differences.shape
    program = linprog(
        np.zeros(size), -differences, np.full(pairs, -MARGIN), np.ones((1, size)), [1], (_LEAST_WEIGHT, 1)
    )
    return bool(program.success)


def nearest_weights(stated: Weights, pairs: Pairs) -> tuple[Weights, bool]:
    """Minimises ½‖w - stated‖² subject to Σw = 1, w ≥ 0.001 and w·d ≥ 0.01 for each pair's difference d.

    Few pairs bind at the optimum, so it solves for those that fall furthest short, and adds more until
    none does (a cutting-plane method).

    Returns:
        The weights, and whether the last constraint could be met. If it could not, its place is taken
        by the penalty 500 Σ max(0, 0.01 - w·d)² over the distinct differences.
    """
    change = partial(_change, stated)
    weights = stated if stated.min() >= _LEAST_WEIGHT else _minimise(change, stated, [])
    cuts = np.empty((0, len(stated)))
    while True:
        short = pairs.narrowest(pairs.violations @ weights, MARGIN, _CUTS_AT_ONCE)
        more = np.unique(np.concatenate([cuts, short.round(12)]), axis=0)
        if len(more) == len(cuts):
            return weights, True
        cuts = more
        if not is_feasible(cuts):
            return _compromise(stated, pairs.distinct()), False
        weights = _minimise(change, stated, [LinearConstraint(cuts, lb=MARGIN)])


def _change(stated: Weights, weights: Weights) -> tuple[float, Weights]:
    return float(np.sum((weights - stated) ** 2) / 2), weights - stated


def _compromise(stated: Weights, pairs: Pairs) -> Weights:
    # SLSQP starts from a curvature of 1, and stalls at once on a function that is far steeper.
    curvature = 1 + 2 * _PENALTY * pairs.sum_of_squares() / len(stated)

    def penalised(weights: Weights) -> tuple[float, Weights]:
        change, slope = _change(stated, weights)
        shortfall, by_score = pairs.shortfall(pairs.violations @ weights, MARGIN)
        slope = slope + _PENALTY * by_score @ pairs.violations
        return (change + _PENALTY * shortfall) / curvature, slope / curvature

    return _minimise(penalised, stated, [])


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
