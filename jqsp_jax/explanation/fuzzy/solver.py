"""The THEN parts, by an augmented Lagrangian method. With a column per task, it solves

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
from jqsp_jax.explanation.fuzzy.float64 import in_float64

Matrix = Float[Array, "term task"]
_PENALTY_RANGE = 1e-6, 1e3
_BLOCK = 8192


class Loss(NamedTuple):
    """All that the solver needs of the data, whose number of rows then no longer matters.

    One eigendecomposition of each ΦᵀΦ inverts ΦᵀΦ + μI for every μ.
    """

    eigenvalues: Float[np.ndarray, "task term"]
    eigenvectors: Float[np.ndarray, "task term term"]
    correlation: Float[np.ndarray, "term task"]  # Φᵀy
    energy: float  # Σ y²


class Solution(NamedTuple):
    """The two parts of the consequents, in standard units, and how the solver ended."""

    shared: Float[np.ndarray, "term task"]
    specific: Float[np.ndarray, "term task"]
    objective: float
    iterations: int
    converged: bool


class _State(NamedTuple):
    shared: Matrix
    specific: Matrix
    multipliers: Matrix
    penalty: Array
    iteration: Array
    residual: Array


def squared_loss(
    antecedents: Antecedents, points: Float[np.ndarray, "row input"], targets: Float[np.ndarray, "row task"]
) -> Loss:
    """The loss over the rows where each task's target is not NaN."""
    terms, tasks = antecedents.centres.size + len(antecedents.centres), targets.shape[1]
    gram, correlation = np.zeros((tasks, terms, terms)), np.zeros((terms, tasks))
    for start in range(0, len(points), _BLOCK):  # the whole dictionary may not fit in memory
        dictionary, wanted = (
            antecedents.dictionary(points[start : start + _BLOCK]),
            targets[start : start + _BLOCK],
        )
        correlation += dictionary.T @ np.nan_to_num(wanted)
        for task, observed in enumerate(~np.isnan(wanted.T)):
            rows = dictionary[observed]
            gram[task] += rows.T @ rows
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    # Rounding leaves the null space slightly negative, which a small μ would not outweigh.
    return Loss(np.maximum(eigenvalues, 0.0), eigenvectors, correlation, float(np.nansum(targets**2)))


def solve(loss: Loss, config: RuleConfig, seed: int = 0) -> Solution:
    """Only the paper's schedule uses `seed`."""
    zeros, balanced = np.zeros_like(loss.correlation), config.schedule == "balanced"
    shared = zeros if balanced else np.random.default_rng(seed).standard_normal(zeros.shape)
    multipliers = zeros if balanced else shared / np.linalg.norm(shared, 2)
    weights = float(config.alpha), float(config.beta_for(zeros.shape[1]))
    limits = float(config.tolerance), config.iterations
    end, objective = _iterate(loss, shared, multipliers, weights, limits, config.growth, balanced=balanced)
    converged = bool(end.residual <= config.tolerance)
    return Solution(
        np.asarray(end.shared), np.asarray(end.specific), float(objective), int(end.iteration), converged
    )


def shrink_singular_values(matrix: Matrix, amount: float | Array) -> Matrix:
    """The proximal step of the nuclear norm."""
    left, singular, right = jnp.linalg.svd(matrix, full_matrices=False)
    return (left * jnp.maximum(singular - amount, 0.0)) @ right


def shrink_columns(matrix: Matrix, amount: float | Array) -> Matrix:
    """The proximal step of the sum of column norms. A zero column stays zero."""
    norms = jnp.linalg.norm(matrix, axis=0)
    return matrix * jnp.where(norms > amount, 1 - amount / norms, 0.0)


@in_float64
@partial(jax.jit, static_argnames="balanced")
def _iterate(
    loss: Loss,
    shared: Matrix,
    multipliers: Matrix,
    weights: tuple[float, float],
    limits: tuple[float, int],
    growth: float,
    *,
    balanced: bool,
) -> tuple[_State, Array]:
    (alpha, beta), (tolerance, iterations), norm = weights, limits, jnp.linalg.norm

    def rotated(matrix: Matrix) -> Float[Array, "task term"]:
        return jnp.einsum("tij,it->tj", loss.eigenvectors, matrix)

    def step(old: _State) -> _State:
        penalty, iteration = old.penalty, old.iteration + 1
        pull = loss.correlation + penalty * (old.shared + old.specific) - old.multipliers
        whole = jnp.einsum("tij,tj->it", loss.eigenvectors, rotated(pull) / (loss.eigenvalues + penalty))
        aim = whole + old.multipliers / penalty
        shared = shrink_singular_values(aim - old.specific, alpha / penalty)
        specific = shrink_columns(aim - shared, beta / penalty)
        gap = whole - shared - specific
        multipliers = old.multipliers + penalty * gap

        primal = norm(gap) / jnp.maximum(1.0, norm(whole))
        change = jnp.maximum(norm(shared - old.shared), norm(specific - old.specific))
        dual = penalty * change / jnp.maximum(1.0, norm(multipliers))
        factor = _balance(primal, dual, iteration) if balanced else growth
        penalty = jnp.clip(penalty * factor, *_PENALTY_RANGE)
        return _State(shared, specific, multipliers, penalty, iteration, jnp.maximum(primal, dual))

    start = _State(
        shared, jnp.zeros_like(shared), multipliers, jnp.ones(()), jnp.array(0), jnp.full((), jnp.inf)
    )
    end = jax.lax.while_loop(lambda at: (at.residual > tolerance) & (at.iteration < iterations), step, start)

    whole = end.shared + end.specific
    error = (
        (loss.eigenvalues * rotated(whole) ** 2).sum() - 2 * (loss.correlation * whole).sum() + loss.energy
    )
    return end, error / 2 + alpha * norm(end.shared, "nuc") + beta * norm(end.specific, axis=0).sum()


def _balance(primal: Array, dual: Array, iteration: Array) -> Array:
    """The factor on μ that keeps both residuals alike. It ends at 1, as convergence needs a fixed μ."""
    factor = jnp.where(primal > 10 * dual, 2.0, jnp.where(dual > 10 * primal, 0.5, 1.0))
    return jnp.where((iteration % 10 == 0) & (iteration <= 1000), factor, 1.0)
