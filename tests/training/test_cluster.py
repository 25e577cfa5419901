import os
import socket
import subprocess
import sys

import numpy as np
import pytest
from small_models import SETTINGS, small_split

import jqsp_jax as jq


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
