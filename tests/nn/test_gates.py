import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from gradients import check_gradients

from jqsp_jax.datasets.simulator import simulate
from jqsp_jax.models.jqsp.predictor import Jqsp
from jqsp_jax.nn.jqsp.gates import HardConcrete, closed_share, gate, l0_penalty, open_probability

# log alpha, uniform draw, training gate, prediction gate, chance of being open
TABLE = jnp.array(
    [
        [0, 0.5, 0.5, 0.5, 0.831822],
        [0, 0.1, 0.0, 0.5, 0.831822],
        [0, 0.9, 1.0, 0.5, 0.831822],
        [1, 0.3, 0.568417, 0.777270, 0.930771],
        [-1, 0.7, 0.431583, 0.222730, 0.645335],
        [-3, 0.9, 0.176883, 0.0, 0.197594],
        [3, 0.05, 0.524988, 1.0, 0.990034],
    ]
)
KEY = jax.random.key(0, impl="unsafe_rbg")


def test_known_values():
    found = jax.jit(lambda log_alpha, u: (gate(log_alpha, u), gate(log_alpha), open_probability(log_alpha)))
    columns = np.asarray(TABLE).T
    np.testing.assert_allclose(found(*columns[:2]), columns[2:], atol=1e-5)


def draw(variables, weights):
    return HardConcrete().apply(variables, weights, train=True, rngs={"noise": KEY})


def test_the_penalty_is_the_share_of_draws_that_are_open():
    params = {"log_alpha": np.full(20_000, -1, np.float32)}
    gated = np.asarray(jax.jit(draw)({"params": params}, np.ones((20_000, 2), np.float32)))
    np.testing.assert_array_equal(gated[:, 0], gated[:, 1])
    assert (gated > 0).mean() == pytest.approx(float(jax.jit(l0_penalty)(params)), abs=0.015)


def test_shares_count_gates_and_nothing_else():
    shares = jax.jit(lambda params: (closed_share(params), l0_penalty(params)))
    others = {"kernel": np.full(5, -9.0)}
    gates = {"a": {"log_alpha": np.array([-2.40, -2.39, 1])}, "b": {"log_alpha": np.array([[-4.0]])}}
    assert shares(others | gates)[0] == 0.5
    assert shares(others) == (0, 0)


def test_gradients():
    def outputs(inputs):
        return draw(*inputs), HardConcrete().apply(*inputs), l0_penalty(inputs[0]["params"])

    check_gradients(outputs, ({"params": {"log_alpha": np.linspace(-2, 2, 9)}}, np.ones((9, 2))))


def test_gates_have_their_own_rate_and_stay_within_their_limit():
    optimiser = Jqsp(rate=1e-3, gate_rate=0.5).task(simulate(4, 5)).optimiser(1)

    @jax.jit
    def step(params):
        return optax.apply_updates(params, optimiser.update(params, optimiser.init(params), params)[0])

    moved = step({"log_alpha": np.array([1.0, -9, 9]), "kernel": np.array([9.0])})
    np.testing.assert_allclose(moved["log_alpha"], [0.5, np.log(0.01), np.log(100)], rtol=1e-4)
    assert float(moved["kernel"][0]) == pytest.approx(9, abs=2e-3)
