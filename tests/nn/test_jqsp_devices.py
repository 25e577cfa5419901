"""Several devices divide a step of JQSP, and get the gradient that one device gets."""

import time
from functools import partial

import jax
import numpy as np
import pytest
from devices import assert_same_gradients, compiled
from jqsp_cases import random_variables

from jqsp_jax.datasets.simulator import simulate
from jqsp_jax.models.jqsp.predictor import Jqsp
from jqsp_jax.training.steps import gradient

KEY = jax.random.PRNGKey(0)


def steps_on_one_and_two(predictor, data, scale):
    task = predictor.task(data)
    prepared = predictor.prepare(data, seed=0)
    # An odd number of targets, which does not divide evenly.
    batch = np.arange(0, len(data), 5)[: (len(data) // 5 - 1) | 1]
    variables = random_variables(task.network, prepared.graph, *jax.device_put((batch, batch)), scale=scale)
    return [compiled(partial(gradient, task), count, variables, prepared, batch, KEY) for count in (1, 2)]


@pytest.fixture(scope="module")
def steps():
    if jax.device_count() < 2:
        pytest.skip("needs two devices")
    with jax.default_matmul_precision("highest"):
        predictor = Jqsp(components=2, width=4, attention_width=2, hidden=(4,))
        return steps_on_one_and_two(predictor, simulate(101, 150, 0.9), scale=0.5)


def test_two_devices_give_the_raw_gradient_of_one(steps):
    assert_same_gradients(steps)


def test_each_of_two_devices_does_about_half_the_work(steps):
    one, two = (step.cost_analysis() for step, _ in steps)
    # Only the encoder's edges call `exp` this often: the decoder has a fifth of the pairs, and 4 elements.
    for cost in ("flops", "transcendentals"):
        assert two[cost] / one[cost] < 0.6, cost


@pytest.mark.gpus
def test_two_gpus_give_the_raw_gradient_of_one(capsys):
    with jax.default_matmul_precision("highest"):
        steps = steps_on_one_and_two(Jqsp(), simulate(339, 5825, 0.3), scale=0.1)
    assert_same_gradients(steps)
    seconds = []
    for step, arguments in steps:
        start = time.perf_counter()
        jax.block_until_ready([step(*arguments)[0] for _ in range(50)])
        seconds.append((time.perf_counter() - start) / 50)
    with capsys.disabled():
        print(f"\none GPU {seconds[0]:.2g} s a step, two {seconds[1]:.2g} s: {seconds[0] / seconds[1]:.2f}x")


@pytest.mark.slow
@pytest.mark.usefixtures("quick_compiler")
def test_two_devices_agree_with_one_under_the_other_settings():
    with jax.default_matmul_precision("highest"):
        sizes = {"components": 2, "width": 4, "attention_width": 2, "hidden": (4,)}
        predictor = Jqsp(**sizes, layers=2, loss="huber", scale="log", sum_keys=True, context=True)
        assert_same_gradients(steps_on_one_and_two(predictor, simulate(21, 30, 0.9), scale=0.5))
