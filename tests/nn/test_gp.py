import jax
import numpy as np
import pytest
from gradients import check_gradients
from scipy.stats import multivariate_normal

from jqsp_jax.models.gp.solver import Block, objective
from jqsp_jax.nn import KernelPairs, NodeContext, PairKernel
from jqsp_jax.nn.gp import inference

REAL = 9  # the last two pairs are padding
USER = np.array([0, 1, 0, 2, 3, 4, 1, 4, 2, 0, 0])
SERVICE = np.array([1, 0, 2, 3, 2, 0, 3, 1, 4, 0, 0])


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(params=[False, True], ids=["two sides", "mesh"])
def case(request):
    random = np.random.default_rng(0)
    position = random.normal(size=(5, 3))
    position /= np.linalg.norm(position, axis=1, keepdims=True)
    position[4] = 0
    nodes = NodeContext(np.arange(5), np.array([[0], [0], [1], [-1], [-1]]), random.random((5, 1)), position)
    reverse = np.array([1, 0, 2, 4, 3, 5, 6, 7, 8, 9, 10]) if request.param else np.arange(11)
    noise_scale = random.uniform(1, 3, 11)
    features = {"a": random.normal(size=(11, 2)), "b": np.ones((11, 1))}
    pairs = KernelPairs(
        nodes, nodes, USER, SERVICE, features, random.normal(size=(11, 2)), noise_scale + noise_scale[reverse]
    )
    is_real = np.arange(11) < REAL
    block = Block(pairs, inference.Observations(random.normal(size=11) * is_real, is_real, reverse))
    kernel = PairKernel(mesh=request.param)
    shapes = jax.eval_shape(kernel.init, jax.random.key(0), pairs, pairs)["params"]
    params = {name: random.normal(0, 0.5, leaf.shape) for name, leaf in shapes.items()}
    covariance = jax.device_get(jax.jit(kernel.apply)({"params": params}, pairs, pairs))
    noise = (covariance.link_noise + np.diag(covariance.own_noise))[:REAL, :REAL]
    return kernel, params, block, covariance, covariance.signal[:REAL, :REAL] + noise, noise


def test_the_gradient_matches_finite_differences(case):
    kernel, params, block, *_ = case
    check_gradients(lambda params: objective(params, kernel, block, 3.0)[0], params)


def test_the_loss_is_that_of_a_multivariate_normal(case):
    _, _, block, covariance, total, _ = case
    loss, _ = jax.jit(inference.condition)(covariance, block.observed)
    expected = -multivariate_normal(cov=total).logpdf(block.observed.value[:REAL])
    np.testing.assert_allclose(total, total.T)
    assert loss + REAL * np.log(2 * np.pi) / 2 == pytest.approx(expected)


def test_the_closed_forms_equal_conditioning_from_scratch(case):
    kernel, params, block, _, total, noise = case
    value, _, reverse = (column[:REAL] for column in block.observed)
    scale = block.pairs.noise_scale[:REAL]
    solution = jax.device_get(jax.jit(objective, static_argnums=1)(params, kernel, block, 3.0)[1])
    for pair in range(REAL):
        others = np.setdiff1d(np.arange(REAL), [pair, reverse[pair]])
        weights = np.linalg.solve(total[np.ix_(others, others)], total[others, pair])
        variance = (
            total[pair, pair] - weights @ total[others, pair] + noise[pair, pair] * (1 / scale[pair] - 1)
        )
        assert solution.held_out.mean[pair] == pytest.approx(weights @ value[others])
        assert solution.held_out.variance[pair] == pytest.approx(variance)

    gain = noise @ np.linalg.inv(total)
    relative_square = ((gain @ value) ** 2 + np.diag(noise - gain @ noise)) * scale / np.diag(noise)
    expected = (3 + (relative_square + relative_square[reverse]) / 2) / 4
    np.testing.assert_allclose(solution.noise_scale[:REAL], expected)


def test_a_held_out_prediction_has_no_gradient_in_its_own_link(case):
    kernel, params, block, *_ = case

    def held_out(value):
        observed = block.observed._replace(value=value)
        return objective(params, kernel, block._replace(observed=observed), 3.0)[1].held_out.mean

    slopes = np.asarray(jax.jit(jax.jacobian(held_out))(block.observed.value))[:REAL, :REAL]
    own = np.arange(REAL)
    np.testing.assert_allclose([slopes[own, own], slopes[own, block.observed.reverse[:REAL]]], 0, atol=1e-10)
    assert (np.abs(slopes) > 1e-4).sum() > 60
