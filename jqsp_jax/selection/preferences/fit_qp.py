"""The `linear` method: a quadratic program finds the least change of weights that fits the feedback."""

from collections.abc import Callable
from functools import partial

import numpy as np
from jaxtyping import Float
from scipy.optimize import LinearConstraint, linprog, minimize

from jqsp_jax.selection.preferences.net import WeightVector
from jqsp_jax.selection.preferences.pattern_pairs import PatternPairs

MARGIN = 0.01
"""By how much a preferred service should score lower. It is a tuned choice, for gaps of about 1 to 10."""
# A floor, so that no attribute stops counting.
_MIN_WEIGHT = 0.001
# The weight of missed margins against the change of weights, if no weights fit. It is a tuned choice.
_PENALTY = 500.0
# Each round passes over every pair, and SLSQP is quick on a few hundred constraints.
_CUTS_PER_ROUND = 200

Differences = Float[np.ndarray, "pair attribute"]
"""The other service's violations minus the preferred one's."""


def is_feasible(differences: Differences) -> bool:
    """Whether some weights give every pair its margin."""
    pairs, size = differences.shape
    program = linprog(
        c=np.zeros(size),
        A_ub=-differences,
        b_ub=np.full(pairs, -MARGIN),
        A_eq=np.ones((1, size)),
        b_eq=[1],
        bounds=(_MIN_WEIGHT, 1),
    )
    return bool(program.success)


def nearest_weights(stated: WeightVector, pairs: PatternPairs) -> tuple[WeightVector, bool]:
    """Minimises ½‖w - stated‖² subject to Σw = 1, w ≥ 0.001 and w·d ≥ 0.01 for each pair's difference d.

    Few pairs bind at the optimum, so it solves for those that fall furthest short, and adds more until
    none does (a cutting-plane method).

    Returns:
        The weights, and whether the last constraint could be met. If it could not, its place is taken
        by the penalty 500 Σ max(0, 0.01 - w·d)² over the distinct differences.
    """
    distance = partial(_squared_distance, stated)
    weights = stated if stated.min() >= _MIN_WEIGHT else _minimise(distance, stated, [])
    cuts = np.empty((0, len(stated)))
    while True:
        violated = pairs.most_violated(pairs.violations @ weights, MARGIN, _CUTS_PER_ROUND)
        more = np.unique(np.concatenate([cuts, violated.round(12)]), axis=0)
        if len(more) == len(cuts):
            return weights, True
        cuts = more
        if not is_feasible(cuts):
            return _penalised_weights(stated, pairs.distinct()), False
        weights = _minimise(distance, stated, [LinearConstraint(cuts, lb=MARGIN)])


def _squared_distance(stated: WeightVector, weights: WeightVector) -> tuple[float, WeightVector]:
    """Half the squared distance from the stated weights, and its gradient."""
    return float(np.sum((weights - stated) ** 2) / 2), weights - stated


def _penalised_weights(stated: WeightVector, pairs: PatternPairs) -> WeightVector:
    """Minimises the distance from the stated weights, plus a penalty for each margin that is missed."""
    # SLSQP starts from a curvature of 1, and stalls at once on a function that is far steeper.
    curvature = 1 + 2 * _PENALTY * pairs.sum_of_squares() / len(stated)

    def penalised(weights: WeightVector) -> tuple[float, WeightVector]:
        distance, gradient = _squared_distance(stated, weights)
        shortfall, score_gradient = pairs.squared_hinge_loss(pairs.violations @ weights, MARGIN)
        gradient = gradient + _PENALTY * score_gradient @ pairs.violations
        return (distance + _PENALTY * shortfall) / curvature, gradient / curvature

    return _minimise(penalised, stated, [])


def _minimise(
    objective: Callable[[WeightVector], tuple[float, WeightVector]],
    start: WeightVector,
    constraints: list[LinearConstraint],
) -> WeightVector:
    """Minimises by SLSQP over weights that sum to 1. `objective` returns its value and its gradient."""
    solution = minimize(
        objective,
        start,
        jac=True,
        method="SLSQP",
        bounds=[(_MIN_WEIGHT, 1)] * len(start),
        constraints=[LinearConstraint(np.ones(len(start)), 1, 1), *constraints],
        options={"ftol": 1e-18, "maxiter": 1000},
    )
    return np.asarray(solution.x / solution.x.sum())
