import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import Mock

import jax
import numpy as np
import pytest
from small_models import SETTINGS, small_split

import jqsp_jax as jq
from jqsp_jax.training.cluster import join_cluster, listening_address

JOIN = """
import sys
from jqsp_jax.training.cluster import join_cluster
index = int(sys.argv[2])
join_cluster(sys.argv[1], 2, index)
"""
# By its own figures, process 0 stops at the third validation and keeps the first weights; process 1 runs on.
DISAGREE = f"""{JOIN}
sys.path.append({str(Path(__file__).parent)!r})
from test_loop import TrainingSchedule, Regression, fitted

class Disagreeing(Regression):
    def validate(self, variables, data):
        return variables["count"] * (-1 if index else 1)

fit = fitted(TrainingSchedule(10, validations=10, patience=2), Disagreeing(), devices=2)
print(len(fit.history), fit.state["count"])
"""


@contextmanager
def two_processes(code):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    options = {"env": os.environ | {"JAX_NUM_CPU_DEVICES": "1"}, "stdout": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([sys.executable, "-c", code, address, index], **options) for index in "01"]
    try:
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.mark.slow
def test_the_first_process_decides_when_to_stop_and_what_to_keep():
    with two_processes(DISAGREE) as processes:
        assert [process.communicate(timeout=120)[0].splitlines()[-1] for process in processes] == [
            "3 2.0"
        ] * 2


@pytest.mark.slow
def test_sigterm_ends_a_process():
    with two_processes(f"{JOIN}print('joined', flush=True); import time; time.sleep(600)") as processes:
        assert [process.stdout.readline() for process in processes] == ["joined\n"] * 2
        processes[1].terminate()
        assert processes[1].wait(timeout=60) == -signal.SIGTERM


@pytest.mark.parametrize(
    ("host", "resolved", "expected"),
    [
        ("node1", "127.0.1.1", "[::]"),
        ("node1", "10.0.0.7", "node1"),
        ("localhost", "127.0.0.1", "localhost"),
        ("127.0.0.1", "127.0.0.1", "127.0.0.1"),
        ("[::1]", "::1", "[::1]"),
        ("10.0.0.7", "10.0.0.7", "10.0.0.7"),
    ],
)
def test_only_a_machine_name_that_resolves_to_loopback_listens_widely(host, resolved, expected, monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: [(None, None, None, "", (resolved, 0))])
    assert listening_address(host) == expected


def test_slurm_does_not_narrow_a_process_to_one_gpu(monkeypatch):
    for name in ("JOB_ID", "STEP_NODELIST", "NTASKS", "PROCID", "LOCALID"):
        monkeypatch.setenv(f"SLURM_{name}", "0")
    # JAX's own choice of devices runs, and nothing that would open a port.
    monkeypatch.setattr("jax._src.distributed._jax", Mock())
    monkeypatch.setattr("jax._src.distributed.global_state", jax._src.distributed.State())
    monkeypatch.setattr("jax._src.xla_bridge.backends_are_initialized", lambda: False)
    monkeypatch.setattr("jax.device_count", lambda: 8)
    assert join_cluster("127.0.0.1:29500", 2, 0) == 8
    assert jax.config.values["jax_cuda_visible_devices"] == "all"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["jqsp", "jqsp-plus"])
def test_two_processes_on_loopback_fit_the_model_of_one_and_only_the_first_writes(name, tmp_path):
    small_split()[0].frame().to_parquet(tmp_path / "train.parquet")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = [sys.executable, "-m", "jqsp_jax", "fit", "train.parquet", "--model", name]
    command += [f"--set={key}={value}" for key, value in SETTINGS[name].items()]
    options = {"cwd": tmp_path, "env": os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "1"}}
    processes = [
        subprocess.Popen([*command, "-o", f"{index}.jqsp", "--cluster", address, "2", str(index)], **options)
        for index in range(2)
    ]
    try:
        assert [process.wait(timeout=300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()

    assert [path.name for path in tmp_path.glob("*.jqsp")] == ["0.jqsp"]
    alone = jq.fit(jq.read(tmp_path / "train.parquet"), name, **SETTINGS[name])
    np.testing.assert_allclose(jq.load(tmp_path / "0.jqsp").predict().rt, alone.predict().rt, rtol=0.01)
