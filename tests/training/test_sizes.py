"""Settings that are too large are refused before they take the memory."""

import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from small_models import small_split

import jqsp_jax as jq
from jqsp_jax import memory
from jqsp_jax.training.limits import require_training_memory
from jqsp_jax.training.loop import train
from jqsp_jax.training.schedule import TrainingSchedule

PROBES = Path(__file__).parents[2] / "data" / "probes.csv"
MIB = 2**20
HUGE = 10**9
linux = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's limits")


@dataclass(frozen=True)
class Square:
    """2,048 weights, whose loss sorts a matrix of 16 MiB."""

    def initialise(self, key, data):
        return {"params": jnp.ones(2048)}

    def sample(self, key, data, shard):
        return data, jnp.zeros(1)

    def loss(self, variables, data, batch, key, shard):
        return jnp.sort(jnp.outer(variables["params"], data))[:, 0].sum(), {}

    def validate(self, variables, data):
        return variables["params"].sum()

    def optimiser(self, steps):
        return optax.sgd(0.1)


def test_the_arrays_inside_a_step_count_and_set_how_many_fits_run_at_once(monkeypatch):
    data = jnp.ones(2048)
    monkeypatch.setattr("jqsp_jax.training.devices.free_memory", lambda: 15 * MIB)
    with pytest.raises(jq.InputError, match=r"needs at least \d+\.\d MiB of memory, and 15.0 MiB is free"):
        train(Square(), data, TrainingSchedule(1), jq.Run())
    monkeypatch.setattr("jqsp_jax.training.devices.free_memory", lambda: 400 * MIB)
    assert 1 <= require_training_memory(Square(), data, TrainingSchedule(1), 1, fits=50) <= 400 // 16


@pytest.mark.parametrize(
    ("model", "setting", "value", "message"),
    [
        ("jqsp-plus", "width", 10**7, "PiB of memory"),
        ("jqsp-plus", "width", 10**30, "less than or equal to 2147483647"),
        ("jqsp-plus", "layers", HUGE, "the most is 64"),
        ("jqsp-plus", "raters", HUGE, "iB of memory"),
        ("jqsp-plus", "siblings", HUGE, "iB of memory"),
        ("jqsp-plus", "mixture", HUGE, "the most is 512"),
        ("jqsp-plus", "members", HUGE, "the most is 512"),
        ("jqsp-plus", "passes", HUGE, "steps, and the most is"),
        ("jqsp", "components", HUGE, "iB of memory"),
        ("jqsp", "hidden", [4] * 65, "the most is 64"),
        ("jqsp", "hidden", HUGE, "a layer 1,000,000,000 wide needs"),
        ("jqsp", "steps", 2**31, "less than or equal to 2147483647"),
        ("dnm", "head", HUGE, "iB of memory"),
        ("dnm", "epochs", HUGE, "steps, and the most is"),
        ("two-tower", "width", HUGE, "iB of memory"),
        ("two-tower", "epochs", HUGE, "steps, and the most is"),
    ],
)
def test_a_size_that_cannot_work_is_refused(model, setting, value, message):
    with pytest.raises(jq.InputError, match=message):
        jq.fit(small_split()[0], model, **{setting: value})


@linux
@pytest.mark.slow
def test_a_cap_on_the_address_space_counts(tmp_path):
    capped = "import resource as r; r.setrlimit(r.RLIMIT_AS, (2**32, 2**32)); import jqsp_jax.__main__"
    arguments = ["fit", PROBES, "-o", tmp_path / "m.jqsp", "--model", "dnm", "--set", "width=1000000"]
    command = [sys.executable, "-c", capped, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 2
    assert re.search(r"GiB of memory, and ([0-3]\.\d GiB|\S+ MiB) is free", result.stderr.splitlines()[-1])


@linux
@pytest.mark.parametrize(
    ("membership", "limit", "free"),
    [
        ("0::/job/step", "sys/fs/cgroup/job/memory.max", 200),
        ("4:memory:/job/step\n0::/", "sys/fs/cgroup/memory/job/step/memory.limit_in_bytes", 200),
        ("0::/job/step", "sys/fs/cgroup/other/memory.max", 1000),
    ],
)
def test_the_limit_of_a_container_or_a_job_counts(membership, limit, free, tmp_path, monkeypatch):
    files = {
        "proc/meminfo": "MemAvailable:  1024000 kB\nSwapFree:  0 kB",
        "proc/self/status": "VmSize:\t0 kB\nVmData:\t0 kB\nVmRSS:\t102400 kB",
        "proc/self/cgroup": membership,
        "sys/fs/cgroup/job/step/memory.max": "max\n",
        limit: f"{300 * MIB}\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "_ROOT", tmp_path)
    assert memory.free_memory() == free * MIB


@linux
@pytest.mark.parametrize("library", [np, jnp])
def test_an_allocation_that_fails_anyway_gets_one_message(library, jqsp, monkeypatch):
    monkeypatch.setattr(jq, "load", lambda *_: jax.block_until_ready(library.ones((2**24, 2**24))))
    result = jqsp("predict", "m.jqsp", code=2)
    assert result.stderr.startswith("Error: out of memory")
    assert result.stderr.count("\n") == 1
