"""Kills and full disks, in real processes."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("resource")
DATA = Path(__file__).parents[2] / "data"
SAVED = Path(__file__).parents[1] / "models" / "saved"
COMMANDS = {
    "fit": ["fit", DATA / "probes.csv", "--model", "imean"],
    "update": ["update", SAVED / "jqsp-plus.jqsp", DATA / "probes.csv"],
}
SIGNAL_AT = """
import os, sys
from pkgutil import resolve_name
from jqsp_jax.cli.main import main
owner, name, number = sys.argv.pop(1), sys.argv.pop(1), int(sys.argv.pop(1))
setattr(resolve_name(owner), name, lambda *_, **__: os.kill(os.getpid(), number))
main()
"""
MOMENTS = {
    "reading": ("pandas", "factorize"),
    "writing": ("os", "fsync"),
    "renaming": ("pathlib:Path", "replace"),
}


EARLIER = (SAVED / "imean.jqsp").read_bytes()


@pytest.fixture
def earlier(tmp_path):
    (tmp_path / "m.jqsp").write_bytes(EARLIER)
    return tmp_path / "m.jqsp"


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("moment", MOMENTS)
def test_a_kill_leaves_the_earlier_file(command, moment, earlier):
    arguments = [*MOMENTS[moment], str(int(signal.SIGKILL)), *COMMANDS[command], "-o", earlier]
    assert subprocess.run([sys.executable, "-c", SIGNAL_AT, *arguments]).returncode == -signal.SIGKILL
    assert earlier.read_bytes() == EARLIER


def test_ctrl_c_during_a_save_leaves_the_earlier_file_and_no_traceback(earlier):
    arguments = [*MOMENTS["writing"], str(int(signal.SIGINT)), *COMMANDS["fit"], "-o", earlier]
    result = subprocess.run([sys.executable, "-c", SIGNAL_AT, *arguments], capture_output=True, text=True)
    assert result.stderr.endswith("Aborted!\n")
    assert [path.read_bytes() for path in earlier.parent.iterdir()] == [EARLIER]


def test_running_out_of_room_leaves_the_earlier_file(earlier):
    limited = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (999, 999)); import jqsp_jax.__main__"
    arguments = [*COMMANDS["fit"], "-o", earlier]
    result = subprocess.run([sys.executable, "-c", limited, *arguments], capture_output=True, text=True)
    assert result.returncode == 2
    assert f"cannot write {earlier}" in result.stderr
    assert [path.read_bytes() for path in earlier.parent.iterdir()] == [EARLIER]
