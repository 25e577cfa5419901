from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jqsp_jax import InputError, Run
from jqsp_jax.training.loop import train
from jqsp_jax.training.schedule import TrainingSchedule, cosine

X = np.random.default_rng(0).normal(size=(30, 3)).astype(np.float32)
Y = (X @ [1.0, -2.0, 0.5] + np.random.default_rng(1).normal(size=30)).astype(np.float32)
LEAST_SQUARES = np.linalg.lstsq(X, Y)[0]


@dataclass(frozen=True)
class Regression:
    """Two batches of 15 rows a round, which two devices divide unevenly. It counts its steps."""

    rate: float = 0.2

    def initialise(self, key, data):
        return {"params": jnp.zeros(3), "count": jnp.zeros(())}

    def sample(self, key, data, shard):
        return data, jax.random.permutation(key, 30).reshape(2, 15)

    def loss(self, variables, data, rows, key, shard):
        x, y = shard.take((data["x"][rows], data["y"][rows]))
        return shard.sum(jnp.sum((x @ variables["params"] - y) ** 2)) / 15, {"count": variables["count"] + 1}

    def validate(self, variables, data):
        return jnp.linalg.norm(variables["params"] - data["best"])

    def optimiser(self, steps):
        return optax.sgd(cosine(self.rate, steps))


def fitted(schedule, task=Regression(), best=LEAST_SQUARES, **run):
    return train(task, {"x": X, "y": Y, "best": best}, schedule, Run(**run))


def test_it_finds_the_least_squares_solution_and_carries_mutable_state():
    reports = []
    fit = fitted(
        TrainingSchedule(200, validations=4, keep_best=False),
        progress=lambda done, entry: reports.append(done),
    )
    np.testing.assert_allclose(fit.state["params"], LEAST_SQUARES, atol=0.01)
    assert fit.state["count"] == 400
    assert [entry["step"] for entry in fit.history] == [100, 200, 300, 400]
    assert reports == [0.25, 0.5, 0.75, 1]


def test_it_stops_early_and_keeps_the_best_weights():
    fit = fitted(TrainingSchedule(100, validations=100, patience=3), Regression(0.02), best=LEAST_SQUARES / 2)
    errors = [entry["validation"] for entry in fit.history]
    assert len(errors) == np.argmin(errors) + 4 < 100
    assert np.linalg.norm(fit.state["params"] - LEAST_SQUARES / 2) == pytest.approx(min(errors), rel=1e-5)


def test_the_number_of_validations_does_not_change_the_steps():
    few, many = (
        fitted(TrainingSchedule(12, validations, keep_best=False, averaging=0.5)).state
        for validations in (1, 5)
    )
    np.testing.assert_array_equal(few["params"], many["params"])


def test_the_tests_have_two_cpu_devices_on_any_machine():
    assert [device.platform for device in jax.devices()] == ["cpu", "cpu"]


def test_two_devices_take_the_steps_of_one():
    # Plain gradient descent shows a gradient of the wrong scale, which Adam would hide.
    one, two = (
        fitted(TrainingSchedule(2, keep_best=False), Regression(0.02), devices=n).state for n in (1, 2)
    )
    np.testing.assert_allclose(one["params"], two["params"], rtol=1e-5)


def test_too_many_devices_and_a_diverging_loss_are_named():
    with pytest.raises(InputError, match="64 devices"):
        fitted(TrainingSchedule(1), devices=64)
    with pytest.raises(InputError, match="stopped being finite"):
        fitted(TrainingSchedule(50), Regression(1e6))


def test_the_schedule_matches_optax():
    steps = np.arange(120)
    np.testing.assert_allclose(
        cosine(0.1, 100, floor=0.2)(steps), optax.cosine_decay_schedule(0.1, 100, 0.2)(steps), 1e-5
    )


@pytest.mark.parametrize(("rate", "steps"), [(0.002, 240), (0.3, 80)])
def test_a_fit_goes_on_only_while_its_validation_error_still_falls_fast(rate, steps):
    reports = []
    schedule = TrainingSchedule(40, validations=8, stretch=3, least_gain=0.05)
    fit = fitted(schedule, Regression(rate), progress=lambda done, entry: reports.append(done))
    assert fit.history[-1]["step"] == steps
    assert reports == sorted(reports)
    assert reports[-1] == 1
