"""Fitting the THEN parts of the rules, by an augmented Lagrangian method (ADMM).

The consequents W have a column for each task t, and Φ is the design matrix. The problem is

    minimise  ½ Σₜ ‖Φₜwₜ - yₜ‖² + alpha ‖V‖_* + beta Σₜ ‖eₜ‖   subject to  W = V + E.

The nuclear norm gives the shared part V a low rank. The column norms make the specific part E zero for
any task that the shared part serves well enough.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jqsp_jax.explanation.fuzzy.antecedents import Antecedents
from jqsp_jax.explanation.fuzzy.config import RuleConfig
from jqsp_jax.training.float64 import in_float64

Matrix = Float[Array, "term task"]
_PENALTY_RANGE = (1e-6, 1e3)  # of μ
_ROWS_PER_BLOCK = 8192  # the whole design matrix may not fit in memory
# Residual balancing: at intervals, μ is doubled or halved if one residual is much larger than the other.
_BALANCE_RATIO = 10
_BALANCE_INTERVAL = 10
_LAST_BALANCED_ITERATION = 1000  # convergence needs a fixed μ in the end


class QuadraticLoss(NamedTuple):
    """The squared error as a quadratic function of W. Its size does not depend on the number of rows.

    One eigendecomposition of each ΦᵀΦ inverts ΦᵀΦ + μI for every μ.
    """

    eigenvalues: Float[np.ndarray, "task term"]
    eigenvectors: Float[np.ndarray, "task term term"]
    correlation: Float[np.ndarray, "term task"]  # Φᵀy
    sum_of_squares: float  # Σ y²


class Solution(NamedTuple):
    """The consequents, for standardised inputs and targets, and how the solver ended.

    Attributes:
        shared: V, the low-rank part that the tasks share.
        specific: E, each task's own part.
        objective: The value of the objective at V and E.
        iterations: How many iterations the solver took.
        converged: Whether it reached its tolerance.
    """

    shared: Float[np.ndarray, "term task"]
    specific: Float[np.ndarray, "term task"]
    objective: float
    iterations: int
    converged: bool


class _AdmmState(NamedTuple):
    shared: Matrix
    specific: Matrix
    multipliers: Matrix  # of the constraint W = V + E
    penalty: Array  # μ
    iteration: Array
    residual: Array


def squared_loss(
    antecedents: Antecedents, points: Float[np.ndarray, "row input"], targets: Float[np.ndarray, "row task"]
) -> QuadraticLoss:
    """Builds each task's loss from the rows where its target is not NaN."""
    rule_count, input_count = antecedents.centres.shape
    term_count = rule_count * (1 + input_count)
    task_count = targets.shape[1]
    gram = np.zeros((task_count, term_count, term_count))
    correlation = np.zeros((term_count, task_count))
    for start in range(0, len(points), _ROWS_PER_BLOCK):
        block = slice(start, start + _ROWS_PER_BLOCK)
        design = antecedents.design_matrix(points[block])
        correlation += design.T @ np.nan_to_num(targets[block])
        for task, observed in enumerate(~np.isnan(targets[block].T)):
            rows = design[observed]
            gram[task] += rows.T @ rows
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    # Rounding leaves the null space slightly negative, which a small μ would not outweigh.
    return QuadraticLoss(
        np.maximum(eigenvalues, 0.0), eigenvectors, correlation, float(np.nansum(targets**2))
    )


def solve(loss: QuadraticLoss, config: RuleConfig, seed: int = 0) -> Solution:
    """Finds the consequents. Only the paper's schedule, which starts at random, uses `seed`."""
    shape = loss.correlation.shape
    if config.schedule == "balanced":
        shared = np.zeros(shape)
        multipliers = np.zeros(shape)
    else:
        shared = np.random.default_rng(seed).standard_normal(shape)
        multipliers = shared / np.linalg.norm(shared, 2)
    end, objective = _iterate(
        loss,
        shared,
        multipliers,
        alpha=float(config.alpha),
        beta=float(config.beta_for(task_count=shape[1])),
        tolerance=float(config.tolerance),
        iterations=config.iterations,
        growth=config.growth,
        balanced=config.schedule == "balanced",
    )
    converged = bool(end.residual <= config.tolerance)
    return Solution(
        np.asarray(end.shared), np.asarray(end.specific), float(objective), int(end.iteration), converged
    )


def shrink_singular_values(matrix: Matrix, amount: float | Array) -> Matrix:
    """Applies singular value thresholding, the proximal operator of the nuclear norm."""
    left, singular, right = jnp.linalg.svd(matrix, full_matrices=False)
    return (left * jnp.maximum(singular - amount, 0.0)) @ right


def shrink_columns(matrix: Matrix, amount: float | Array) -> Matrix:
    """Applies group soft thresholding, the proximal operator of the sum of column norms."""
    norms = jnp.linalg.norm(matrix, axis=0)
    return matrix * jnp.where(norms > amount, 1 - amount / norms, 0.0)


@in_float64
@partial(jax.jit, static_argnames="balanced")
def _iterate(
    loss: QuadraticLoss,
    shared: Matrix,
    multipliers: Matrix,
    *,
    alpha: float,
    beta: float,
    tolerance: float,
    iterations: int,
    growth: float,
    balanced: bool,
) -> tuple[_AdmmState, Array]:
    """Runs ADMM from this start, and returns its last state and the objective there."""
    norm = jnp.linalg.norm

    def in_eigenbasis(matrix: Matrix) -> Float[Array, "task term"]:
        return jnp.einsum("tij,it->tj", loss.eigenvectors, matrix)

    def step(old: _AdmmState) -> _AdmmState:
        penalty = old.penalty
        iteration = old.iteration + 1

        # W solves (ΦᵀΦ + μI) W = right_side, for each task.
        right_side = loss.correlation + penalty * (old.shared + old.specific) - old.multipliers
        solved = in_eigenbasis(right_side) / (loss.eigenvalues + penalty)
        consequents = jnp.einsum("tij,tj->it", loss.eigenvectors, solved)

        # V and E each take a proximal step towards W = V + E.
        wanted_sum = consequents + old.multipliers / penalty
        shared = shrink_singular_values(wanted_sum - old.specific, alpha / penalty)
        specific = shrink_columns(wanted_sum - shared, beta / penalty)
        violation = consequents - shared - specific
        multipliers = old.multipliers + penalty * violation

        # The relative residuals decide the next μ, and when to stop.
        primal = norm(violation) / jnp.maximum(1.0, norm(consequents))
        change = jnp.maximum(norm(shared - old.shared), norm(specific - old.specific))
        dual = penalty * change / jnp.maximum(1.0, norm(multipliers))
        factor = _balancing_factor(primal, dual, iteration) if balanced else growth
        penalty = jnp.clip(penalty * factor, *_PENALTY_RANGE)
        return _AdmmState(shared, specific, multipliers, penalty, iteration, jnp.maximum(primal, dual))

    def is_unfinished(state: _AdmmState) -> Array:
        return (state.residual > tolerance) & (state.iteration < iterations)

    start = _AdmmState(
        shared=shared,
        specific=jnp.zeros_like(shared),
        multipliers=multipliers,
        penalty=jnp.ones(()),
        iteration=jnp.array(0),
        residual=jnp.full((), jnp.inf),
    )
    end = jax.lax.while_loop(is_unfinished, step, start)

    consequents = end.shared + end.specific
    squared_error = (
        (loss.eigenvalues * in_eigenbasis(consequents) ** 2).sum()
        - 2 * (loss.correlation * consequents).sum()
        + loss.sum_of_squares
    )
    return end, squared_error / 2 + alpha * norm(end.shared, "nuc") + beta * norm(end.specific, axis=0).sum()


def _balancing_factor(primal: Array, dual: Array, iteration: Array) -> Array:
    """Returns the factor on μ that keeps the primal and the dual residual of similar size."""
    factor = jnp.where(
        primal > _BALANCE_RATIO * dual, 2.0, jnp.where(dual > _BALANCE_RATIO * primal, 0.5, 1.0)
    )
    is_due = (iteration % _BALANCE_INTERVAL == 0) & (iteration <= _LAST_BALANCED_ITERATION)
    return jnp.where(is_due, factor, 1.0)
