"""What surrounds every command, in real processes: Ctrl-C, imports, standard output, home and the cache."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from jqsp_jax import InputError
from jqsp_jax.models.registry import find_predictor

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals, devices and folders")
PROBES = Path(__file__).parents[2] / "data" / "probes.csv"
SAVED = Path(__file__).parents[1] / "models" / "saved"
FIT = ["fit", PROBES, "--model", "imean", "-o", "m.jqsp"]
# Each defines what happens in place of the `fsync` of a finished draft.
INTERRUPTIONS = {
    "in a collector's callback": """
def interrupt(_):
    gc.callbacks.append(lambda *_: signal.raise_signal(signal.SIGINT))
    gc.collect()
    gc.callbacks.pop()
""",
    "where everything is caught": """
def interrupt(_):
    with contextlib.suppress(BaseException):
        signal.raise_signal(signal.SIGINT)
""",
    "in compiled code": """
def interrupt(_):
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)  # for many minutes
""",
}
OWN_MODEL = """
from jqsp_jax.models.baselines.means import ServiceMean
import beside

class Own(ServiceMean):
    def fit(self, data, run):
        import later
        return super().fit(data, run)
"""


@pytest.fixture
def run(tmp_path, tmp_path_factory):
    """Runs the command in `tmp_path`, after any code in `before`. A variable given as None is unset."""
    usual = {"XDG_CACHE_HOME": str(tmp_path_factory.mktemp("cache")), "JAX_COMPILATION_CACHE_DIR": None}

    def run(*arguments, before="", stdout=subprocess.PIPE, **variables):
        start = ["-c", f"{before}\nimport jqsp_jax.__main__"] if before else ["-m", "jqsp_jax"]
        environment = os.environ | usual | {"PYTHONUNBUFFERED": None} | variables
        return subprocess.run(
            [sys.executable, *start, *map(str, arguments)],
            cwd=tmp_path,
            env={name: value for name, value in environment.items() if value is not None},
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
            timeout=120,
        )

    return run


@pytest.mark.parametrize("moment", INTERRUPTIONS)
def test_ctrl_c_ends_the_command_wherever_it_lands(moment, run, tmp_path):
    earlier = (SAVED / "umean.jqsp").read_bytes()
    (tmp_path / "m.jqsp").write_bytes(earlier)
    code = f"import contextlib, gc, hashlib, os, signal, threading{INTERRUPTIONS[moment]}os.fsync = interrupt"
    result = run(*FIT, before=code)
    assert result.returncode == 130
    assert result.stderr.endswith("Aborted!\n")
    assert "Traceback" not in result.stderr
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [earlier]


def test_a_background_job_still_ignores_ctrl_c(run):
    ignoring = "import os, signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"
    result = run(*FIT, before=f"{ignoring}; os.fsync = lambda _: signal.raise_signal(signal.SIGINT)")
    assert result.returncode == 0


def test_nothing_is_imported_from_the_working_folder(run, tmp_path):
    # The first is a library in use, and the others are absent ones that Python and pandas try to import.
    for name in ("click", "msvcrt", "_winapi", "numexpr", "bottleneck"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('imported from the working folder')")
    result = run(*FIT)
    assert result.returncode == 0, result.stderr


def test_only_a_model_in_the_working_folder_puts_it_on_the_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    earlier = [entry for entry in sys.path if entry]
    monkeypatch.setattr(sys, "path", earlier.copy())
    find_predictor("jqsp_jax.models.baselines.means:UserMean")
    with pytest.raises(InputError, match="cannot import"):
        find_predictor("absent:Model")
    assert sys.path == earlier


@pytest.mark.slow
def test_an_own_model_and_its_neighbours_reach_the_workers(run, tmp_path):
    (tmp_path / "own.py").write_text(OWN_MODEL)
    (tmp_path / "beside.py").touch()
    (tmp_path / "later.py").touch()
    (tmp_path / "struct.py").write_text("raise SystemExit('imported from the working folder')")
    grid = ["--models", "own:Own", "--densities", "0.2", "--runs", 2, "--jobs", 2]
    result = run("benchmark", PROBES, "-o", "results", *grid, PYTHONSAFEPATH=None)
    assert result.returncode == 0, result.stderr
    assert "own:Own" in result.stdout


OUTPUTS = {
    "help": ["--help"],
    "long": ["predict", SAVED / "imean.jqsp"],
    "short": ["predict", SAVED / "imean.jqsp", SAVED / "imean.csv"],
}


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_full_disk_gets_one_message(output, run):
    with Path("/dev/full").open("w") as full:
        result = run(*OUTPUTS[output], stdout=full)
    assert result.returncode == 2
    assert result.stderr.startswith("Error: cannot write the output: No space left on device")
    assert result.stderr.count("\n") == 1


@pytest.mark.parametrize("output", ["help", "short"])
def test_a_closed_pipe_is_quiet(output, run):
    reader, writer = os.pipe()
    os.close(reader)
    result = run(*OUTPUTS[output], stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, "")


@pytest.mark.slow
@pytest.mark.parametrize("home", [None, "/dev/null/home"])
def test_commands_work_quietly_with_no_home(home, run, tmp_path):
    no_account = "import pwd; pwd.getpwuid = {}.__getitem__"
    unset = dict.fromkeys(["XDG_CACHE_HOME", "XDG_CONFIG_HOME", "MPLCONFIGDIR"])
    with_plots = f"{no_account}; import atexit; atexit.register(__import__, 'matplotlib.figure')"
    result = run("predict", SAVED / "dnm.jqsp", before=with_plots, HOME=home, **unset)
    assert (result.returncode, result.stderr) == (0, "")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("damage", ["cut short", "garbage", "no times"])
def test_a_damaged_cache_heals_in_silence(damage, run, tmp_path):
    def predict(**variables):
        return run("predict", SAVED / "dnm.jqsp", XDG_CACHE_HOME=str(tmp_path), **variables)

    expected = predict().stdout
    folder = tmp_path / "jqsp_jax" / "compiled"
    for entry in list(folder.glob("*-cache")):
        if damage == "no times":  # the next write then fails
            entry.rename(folder / f"other{entry.name}")
        else:
            entry.write_bytes(entry.read_bytes()[:50] if damage == "cut short" else b"garbage")
    for _ in range(2):
        result = predict()
        assert (result.stdout, result.stderr) == (expected, "")
    strict = predict(JAX_LOG_COMPILES="1", JAX_RAISE_PERSISTENT_CACHE_ERRORS="1")
    assert "cache hit for 'jit__apply_network'" in strict.stderr


@pytest.mark.slow
def test_a_cache_folder_of_the_users_is_never_emptied(run, tmp_path):
    run("predict", SAVED / "dnm.jqsp", JAX_COMPILATION_CACHE_DIR=str(tmp_path))
    (tmp_path / "notes.txt").touch()
    for entry in tmp_path.glob("*-cache"):
        entry.write_bytes(b"garbage")
    result = run("predict", SAVED / "dnm.jqsp", JAX_COMPILATION_CACHE_DIR=str(tmp_path))
    assert "Error reading persistent compilation cache" in result.stderr
    assert (tmp_path / "notes.txt").exists()
