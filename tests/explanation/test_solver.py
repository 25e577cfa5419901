"""The numerical core, against worked examples and optima that CVXPY found."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jqsp_jax.explanation.fuzzy.antecedents import Antecedents
from jqsp_jax.explanation.fuzzy.clustering import cluster, memberships, starting_centres
from jqsp_jax.explanation.fuzzy.config import RuleConfig
from jqsp_jax.explanation.fuzzy.solver import shrink_columns, shrink_singular_values, solve, squared_loss

TWO_RULES = Antecedents(np.array([[-1.0], [1.0]]), np.ones((2, 1)))
POINTS = np.array([[-2, -1, -0.5, 0, 0.5, 1, 2]]).T
TARGETS = np.column_stack([abs(POINTS), 2 * abs(POINTS), [-2, -1, 0, 1, 0, 1, 2]])
OPTIMUM = 2.846908


def solved(targets=TARGETS, seed=0, **settings):
    config = RuleConfig(**{"alpha": 0.5, "beta": 0.45, "tolerance": 1e-9, "iterations": 50_000} | settings)
    return solve(squared_loss(TWO_RULES, POINTS, targets), config, seed)


def test_c_means_on_six_points():
    points = np.arange(6.0)[:, None]
    found = cluster(points, np.array([[0.0], [5.0]]), 2.0, tolerance=1e-9)
    assert_allclose(found.centres[:, 0], [0.929233, 4.070767], atol=1e-5)
    assert_allclose(found.widths(1.0), 1.153580, atol=1e-5)
    expected = [0.950474, 0.999469, 0.789030, 0.210970, 0.000531, 0.049526]
    assert_allclose(jax.jit(memberships)(points, found.centres, 2.0)[:, 0], expected, atol=1e-5)


def test_c_means_survives_points_on_the_centres_and_a_fuzzifier_near_one():
    points = np.array([[0.0], [0.0], [5.0]])
    found = cluster(points, points[1:], 1.001)
    assert_allclose(found.centres[:, 0], [0, 5])
    assert_allclose(found.widths(4.0), 1e-6)


def test_starting_centres_are_distinct_rows():
    points = np.repeat([[0.0], [1.0], [9.0]], [500, 1, 1], axis=0)
    assert sorted(starting_centres(points, 3, seed=0)[:, 0]) == [0, 1, 9]


def test_design_matrix_near_and_far():
    expected = [[0.268941, 0.134471, 0.731059, 0.365529], [0, 0, 1, 1000]]
    assert_allclose(TWO_RULES.design_matrix(np.array([[0.5], [1000]])), expected, atol=1e-5)


def test_proximal_steps():
    singular, columns = jax.jit(shrink_singular_values), jax.jit(shrink_columns)
    matrix = np.array([[3.0, 1], [1, 3]])
    assert_allclose(singular(matrix, 1.0), [[2, 1], [1, 2]], atol=1e-5)
    assert_allclose(singular(matrix, 3.0), 0.5, atol=1e-5)
    assert_allclose(columns(np.array([[3, 0.3], [4, 0.4]]), 1.0), [[2.4, 0], [3.2, 0]], atol=1e-5)
    assert not np.any(columns(np.zeros((2, 2)), 0.0))


def test_two_alike_tasks_share_and_the_third_departs():
    solution = solved()
    first = np.array([0.243303, -0.889816, 0.251467, 0.884017])
    third = [0.090304, 0.966232, 0.402778, 0.652047]
    assert solution.converged
    assert solution.objective == pytest.approx(OPTIMUM, abs=1e-5)
    assert_allclose((solution.shared + solution.specific).T, [first, 2 * first, third], atol=1e-5)
    assert_allclose(solution.specific[:, 2], [0.105935, 0.909067, 0.418933, 0.708839], atol=1e-5)
    assert not solution.specific[:, :2].any()
    assert_allclose(np.linalg.svdvals(solution.shared), [2.912979, 0, 0], atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "optimum", "zero"),
    [
        ({"beta": 0.6}, 2.907929, ["specific"]),
        ({"beta": 0.2}, 1.835180, ["shared"]),
        ({"alpha": 20, "beta": 20}, 31.75, ["shared", "specific"]),
    ],
)
def test_penalties_switch_parts_off(settings, optimum, zero):
    solution = solved(**settings)
    assert solution.objective == pytest.approx(optimum, abs=1e-5)
    assert [part for part in ("shared", "specific") if not getattr(solution, part).any()] == zero


def test_tasks_with_their_own_rows():
    targets = TARGETS.copy()
    targets[5:, 1] = targets[:2, 2] = np.nan
    assert solved(targets).objective == pytest.approx(2.217035, abs=1e-5)


def test_no_penalty_is_least_squares():
    solution = solved(alpha=0, beta=0)
    expected = np.linalg.lstsq(TWO_RULES.design_matrix(POINTS), TARGETS)[0]
    assert_allclose(solution.shared + solution.specific, expected, atol=1e-6)


def test_the_papers_schedule_stalls_above_the_optimum_unless_given_long():
    slow, fast = (solved(schedule="paper", growth=growth, iterations=200) for growth in (1.1, 1.5))
    assert OPTIMUM < slow.objective < fast.objective < 1.2 * OPTIMUM
    assert (slow.iterations, slow.converged) == (200, False)
    assert solved(schedule="paper", iterations=200, seed=1).objective != slow.objective
    assert solved(schedule="paper", growth=1.0001).objective == pytest.approx(OPTIMUM, abs=1e-5)


def test_float64_stays_inside():
    assert solved().shared.dtype == np.float64
    assert jnp.asarray(np.ones(1)).dtype == jnp.float32
