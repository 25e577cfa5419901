"""Training several members: their seeds, their progress, and what stops them."""

import itertools
import threading
from concurrent.futures import CancelledError
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jqsp_jax import InputError, Run
from jqsp_jax.training import ensemble
from jqsp_jax.training.ensemble import train_members
from jqsp_jax.training.loop import run_schedule, train
from jqsp_jax.training.schedule import TrainingSchedule

SHORT = TrainingSchedule(4, validations=2)
ENDLESS = TrainingSchedule(10**5, validations=10**5)


@dataclass(frozen=True)
class Shrink:
    """One random weight, which each step multiplies by `1 - data`."""

    def initialise(self, key, data):
        return {"params": jax.random.normal(key)}

    def sample(self, key, data, shard):
        return data, jnp.zeros(1)

    def loss(self, variables, data, batch, key, shard):
        return data * variables["params"] ** 2 / 2, {}

    def validate(self, variables, data):
        return jnp.abs(variables["params"])

    def optimiser(self, steps):
        return optax.sgd(1.0)


def weights(seed, count, **options):
    fits = train_members(Shrink(), np.float32(0.5), SHORT, Run(seed, **options), count)
    return [float(fit.state["params"]) for fit in fits]


def test_the_first_member_is_a_plain_fit_and_no_two_members_share_a_seed():
    members = weights(seed=0, count=3)
    assert members[0] == pytest.approx(float(jax.random.normal(jax.random.PRNGKey(0))) / 2**4)
    assert members[0] == train(Shrink(), np.float32(0.5), SHORT, Run(0)).state["params"]
    assert len({*members, *weights(seed=1, count=3), *weights(seed=2**31 - 1, count=3)}) == 9


def test_threads_change_no_member_and_progress_covers_them_all(monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    in_threads = weights(seed=0, count=2)
    monkeypatch.setattr("os.cpu_count", lambda: 1)
    reports = []
    assert weights(seed=0, count=2, progress=lambda done, entry: reports.append(done)) == in_threads
    assert reports == [0.25, 0.5, 0.75, 1]


def test_a_member_that_diverges_raises_its_own_error():
    with pytest.raises(InputError, match="stopped being finite"):
        train_members(Shrink(), np.float32(1e30), SHORT, Run(), 3)


@pytest.mark.parametrize("failing", [0, 1])
@pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError])
def test_a_failure_cancels_the_other_members_and_leaves_no_thread(failing, error, monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    both_started = threading.Barrier(2, timeout=60)
    arrivals = itertools.count()
    endings = []

    def fail_once(task, data, schedule, run):
        if next(arrivals) < 2:
            both_started.wait()
        if run.seed == failing * ensemble._SEED_STRIDE:
            raise error
        try:
            run_schedule(task, data, schedule, run)
            endings.append("finished")
        except CancelledError:
            endings.append("cancelled")
            raise

    monkeypatch.setattr(ensemble, "run_schedule", fail_once)
    threads = set(threading.enumerate())
    with pytest.raises(error):
        train_members(Shrink(), np.float32(0.5), ENDLESS, Run(), 20)
    assert set(endings) == {"cancelled"}
    assert len(endings) < 19  # the members that were still waiting never started
    assert set(threading.enumerate()) <= threads
