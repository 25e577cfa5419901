"""Stored runs: what is reused, what never is, and what a kill leaves behind."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module, invalidate_caches
from pathlib import Path

import pandas as pd
import pytest

from jqsp_jax.datasets.simulator import simulate
from jqsp_jax.errors import InputError
from jqsp_jax.evaluation.benchmark import job_runner
from jqsp_jax.evaluation.benchmark.main import benchmark
from jqsp_jax.evaluation.benchmark.store import run_store
from jqsp_jax.evaluation.benchmark.store.fingerprints import fingerprint
from jqsp_jax.models.baselines.means import UserMean
from jqsp_jax.models.jqsp.predictor import Jqsp
from jqsp_jax.models.registry import MODELS, REVISIONS, find_predictor
from jqsp_jax.nn import Anfm, Mgcn
from jqsp_jax.reading import read
from jqsp_jax.training.run import Fit

SAVED = Path(__file__).parent / "saved"
OWN_MODEL = """
import os
from dataclasses import dataclass

from jqsp_jax.models.baselines.means import UserMean

import own_part


@dataclass(frozen=True)
class Own(UserMean):
    def fit(self, data, run):
        if run.seed == 2 and "SIGNAL" in os.environ:
            os.kill(os.getpid(), int(os.environ["SIGNAL"]))
        return super().fit(data, run)
"""


@pytest.fixture(scope="module")
def data():
    return simulate(12, 30)


@pytest.fixture
def trials(monkeypatch):
    """The seeds of the runs that were really done."""
    seeds, fit_and_score = [], job_runner.fit_and_score

    def noted(spec, split, extra, **options):
        seeds.append(split.seed)
        return fit_and_score(spec, split, extra, **options)

    monkeypatch.setattr(job_runner, "fit_and_score", noted)
    return seeds


@pytest.fixture
def bench(data, tmp_path):
    return partial(
        benchmark, folder=tmp_path, data=data, models=["upcc"], densities=[0.4], runs=1, report=False
    )


@pytest.fixture
def own_model(tmp_path, monkeypatch):
    (tmp_path / "own.py").write_text(OWN_MODEL)
    (tmp_path / "own_part.py").write_text("FACTOR = 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    invalidate_caches()
    yield "own:Own"
    for module in ("own", "own_part"):
        sys.modules.pop(module, None)


def test_a_larger_grid_does_only_what_is_new(bench, trials, tmp_path):
    first = bench(runs=2)
    pd.testing.assert_frame_equal(bench(runs=3).runs.query("seed < 2").reset_index(drop=True), first.runs)
    assert trials == [0, 1, 2]
    record = json.loads(next(tmp_path.glob("runs/*seed-1-*.json")).read_text())
    assert (record["format"], record["model"], record["seed"]) == (2, "upcc", 1)
    assert (record["settings"]["neighbours"], record["versions"]["pandas"]) == (10, pd.__version__)


def test_changed_data_or_settings_are_never_reused(data, bench, trials):
    bench()
    bench(data=data.without_context(), settings={"neighbours": "10"})
    assert len(trials) == 1
    values = data.values.copy()
    values[-1] *= 1.001
    bench(data=replace(data, values=values))
    bench(settings={"neighbours": 2})
    assert len(trials) == 3


def test_changed_code_is_never_reused(bench, trials, own_model, tmp_path):
    counts = []
    for file in (None, "unrelated.py", "own.py", "own_part.py"):
        if file:
            with (tmp_path / file).open("a") as source:
                source.write("FACTOR = 2\n")
        bench(models=[own_model])
        counts.append(len(trials))
    assert counts == [1, 1, 2, 3]


def test_stale_runs_are_announced_and_kept_on_request(bench, trials, own_model, tmp_path, caplog):
    first = bench(models=[own_model]).runs
    (tmp_path / "own_part.py").write_text("FACTOR = 2\n")
    pd.testing.assert_frame_equal(
        bench(models=[own_model], runs=2, reuse_stale=True).runs[::2].reset_index(drop=True), first
    )
    assert (trials, caplog.text) == ([0, 1], "")
    bench(models=[own_model], runs=2)
    assert trials == [0, 1, 0]
    assert "1 stored results date from other code" in caplog.text
    assert "`reuse_stale=True` keeps them" in caplog.text


def test_a_run_of_other_data_or_settings_is_not_merely_stale(data, bench, trials):
    @dataclass(frozen=True)
    class Joint(UserMean):
        joint = True
        uses_context = True

    bench(models=["upcc", Joint])
    for change in [
        {"data": replace(data, values=data.values * 1.001)},
        {"data": data.select(["rt"])},
        {"settings": {"neighbours": 2}},
        {"sweep": {"neighbours": [10]}},
        {"models": ["ipcc"]},
        {"models": [Joint], "separate": True},
        {"models": [Joint], "context": False},
    ]:
        trials.clear()
        bench(**change, reuse_stale=True)
        assert trials == [0], change


def test_a_folder_of_the_first_release_gives_its_results(trials, tmp_path):
    """Never rewrite `saved/`: what a release stored must open in every later one."""
    shutil.copytree(SAVED / "runs", tmp_path / "runs")
    records = [json.loads(file.read_bytes()) for file in SAVED.glob("runs/*.json")]
    settings = {f"{run['model']}.{key}": value for run in records for key, value in run["settings"].items()}
    grid = {"models": ["uipcc", "pmf", "jqsp-plus"], "densities": [0.5], "sweep": {"pmf.penalty": [1, 10]}}
    options = {"runs": 2, "settings": settings, "gains_over": "uipcc", "reuse_stale": True, "report": False}
    results = benchmark(read(SAVED / "data.csv"), tmp_path, **grid, **options)
    assert not trials
    for name in ("summary", "sweeps"):
        expected = pd.read_csv(SAVED / f"{name}.csv", dtype={"value": str})
        pd.testing.assert_frame_equal(getattr(results, name)[expected.columns], expected, check_dtype=False)
    assert set(results.curves["model"]) == {"pmf", "jqsp-plus"}
    assert set(results.calibration["model"]) == {"jqsp-plus"}


def test_code_that_cannot_be_identified_is_never_reused(bench, trials):
    @dataclass(frozen=True)
    class Local(UserMean):
        pass

    bench(models=[Local])
    bench(models=[Local])
    assert len(trials) == 2


def test_every_built_in_model_is_its_name_settings_and_revision():
    assert REVISIONS.keys() == MODELS.keys()
    for name in MODELS:
        found = fingerprint(find_predictor(name))
        assert (found.model, found.code) == (name, {"revisions": {name: REVISIONS[name]}, "own": None})
        assert "jqsp_jax" not in json.dumps(found.settings)


def test_the_name_of_a_run_never_changes(tmp_path):
    """Moving or renaming code must leave this name alone, or every user's stored runs become stale."""
    train = pd.DataFrame({"user": list("bbcc"), "service": list("xyxz"), "rt": [1, 3, 5, 7.0]})
    test = pd.DataFrame({"user": ["c"], "service": ["y"], "rt": [3.0]})
    benchmark(read(train), tmp_path, test=test, models=["umean"], runs=1, report=False)
    assert [file.name for file in tmp_path.glob("runs/*")] == ["given-seed-0-6603eeff72e6d643f4d9309f.json"]


def test_a_built_in_flax_module_may_move(monkeypatch, request):
    def predictor():
        return Jqsp(decoder=Anfm(outputs=2))

    before = fingerprint(predictor())
    for module in (Mgcn, Anfm):
        monkeypatch.setattr(module, "__module__", "jqsp_jax.nn.elsewhere")
        request.addfinalizer(partial(setattr, module, "__qualname__", module.__qualname__))
        module.__qualname__ = "Renamed"
    assert fingerprint(predictor()) == before
    assert before.code["own"] is None
    assert fingerprint(Jqsp(decoder=Anfm(outputs=3))) != before


def test_a_revision_makes_a_model_and_its_subclasses_stale(bench, trials, own_model, monkeypatch):
    models = ["umean", "imean", own_model]
    bench(models=models)
    monkeypatch.setitem(REVISIONS, "umean", 2)
    bench(models=models)
    assert len(trials) == 3 + 2
    monkeypatch.setattr(run_store, "PROTOCOL_REVISION", 2)
    bench(models=models)
    assert len(trials) == 3 + 2 + 3


def test_an_edit_to_an_own_flax_module_changes_the_fingerprint(own_model, tmp_path):
    source = "import flax.linen as nn\n\nclass Part(nn.Module):\n    width: int = 1\n"
    (tmp_path / "own_part.py").write_text(source)
    part = import_module("own_part").Part
    before = [fingerprint(Jqsp(fusion=slot)) for slot in (part, part())]
    assert [fingerprint(Jqsp(fusion=slot)) for slot in (part, part())] == before
    (tmp_path / "own_part.py").write_text(source + "# edited\n")
    assert all(fingerprint(Jqsp(fusion=slot)) not in before for slot in (part, part()))


def with_changed_digit(text, measure="rmse"):
    """Changes the first decimal of the first such score."""
    at = text.index(".", text.index(f'"{measure}"')) + 1
    return text[:at] + str((int(text[at]) + 1) % 10) + text[at + 1 :]


@pytest.mark.parametrize("reuse_stale", [False, True])
@pytest.mark.parametrize(
    "damage",
    [
        with_changed_digit,
        lambda text: text[:40],
        lambda text: "[]",
        lambda text: text.replace('"format": 2', '"format": 1'),
    ],
)
def test_a_damaged_run_is_named_kept_and_redone(bench, trials, tmp_path, damage, reuse_stale, caplog):
    rmse = bench().runs["rmse"].tolist()
    (file,) = tmp_path.glob("runs/*.json")
    damaged = damage(file.read_text())
    file.write_text(damaged)
    assert (bench(reuse_stale=reuse_stale).runs["rmse"].tolist(), len(trials)) == (rmse, 2)
    assert caplog.text.count(f"{file.name} is damaged") == 1
    assert [kept.read_text() for kept in tmp_path.glob("runs/*.damaged-*")] == [damaged]


@pytest.mark.parametrize("measure", ["mae", "nmae"])
def test_a_format_1_run_with_a_changed_error_is_named_and_redone(trials, tmp_path, caplog, measure):
    shutil.copytree(SAVED / "runs", tmp_path / "runs")
    (file,) = tmp_path.glob("runs/*-fd6a*.json")
    true_mae = json.loads(file.read_text())["result"]["scores"]["rt"]["mae"]
    file.write_text(with_changed_digit(file.read_text(), measure))
    options = {"models": ["uipcc"], "densities": [0.5], "runs": 2, "reuse_stale": True, "report": False}
    results = benchmark(read(SAVED / "data.csv"), tmp_path, **options)
    assert (trials, results.runs["mae"][0]) == ([0], pytest.approx(true_mae))
    assert f"{file.name} is damaged" in caplog.text


@pytest.mark.parametrize("pattern", ["runs/*.json", ".benchmark/contents.json"])
def test_a_newer_format_is_never_overwritten(bench, trials, tmp_path, pattern):
    bench(seed=1)
    (file,) = tmp_path.glob(pattern)
    file.write_text('{"format": 3}')
    with pytest.raises(InputError, match=f"{file.name} has format 3, from a newer"):
        bench(runs=2)
    assert (file.read_text(), trials) == ('{"format": 3}', [1])


@pytest.mark.parametrize("indices", [(0, 1, 2), (1, 2, 3)])
def test_shards_do_each_run_once(bench, trials, tmp_path, indices):
    grid = partial(bench, models=["umean", "imean"], runs=2)
    parts = [grid(shard=(index, 3)) for index in indices]
    assert (sorted(trials), [part.missing > 0 for part in parts]) == ([0, 0, 1, 1], [True, True, False])
    assert parts[-1].runs["mae"].tolist() == grid(folder=tmp_path / "whole").runs["mae"].tolist()


@pytest.mark.parametrize("kill", ["SIGKILL", pytest.param("SIGINT", marks=pytest.mark.slow)])
def test_a_killed_benchmark_resumes(data, jqsp, trials, own_model, tmp_path, kill, monkeypatch):
    monkeypatch.setattr("jqsp_jax.evaluation.benchmark.main.write_report", lambda results, folder: None)
    data.frame().to_parquet(tmp_path / "data.parquet")
    arguments = ["benchmark", tmp_path / "data.parquet", "-o", tmp_path, "--models", own_model]
    arguments += ["--densities", "0.4", "--runs", "4"]
    environment = os.environ | {"SIGNAL": str(int(getattr(signal, kill)))}
    killed = subprocess.run([sys.executable, "-m", "jqsp_jax", *arguments], cwd=tmp_path, env=environment)
    assert killed.returncode != 0
    assert "2 of 4 results are stored" in jqsp(*arguments).stderr
    assert trials == [2, 3]


@pytest.mark.slow
def test_jobs_give_what_one_process_gives(bench, trials, tmp_path, caplog):
    with caplog.at_level("INFO", "jqsp_jax"):
        together = bench(runs=3, jobs=2).runs["mae"].tolist()
    assert "for 2 jobs" in caplog.text
    assert not trials
    assert together == bench(runs=3, folder=tmp_path / "alone").runs["mae"].tolist()


@pytest.mark.slow
def test_jobs_find_a_model_in_the_working_folder(data, own_model, tmp_path):
    data.frame().to_parquet(tmp_path / "data.parquet")
    arguments = f"benchmark data.parquet -o out --models {own_model},umean --densities 0.4 --runs 2 --jobs 2"
    # -P keeps Python itself from searching the working folder, as with the installed command.
    subprocess.run([sys.executable, "-P", "-m", "jqsp_jax", *arguments.split()], cwd=tmp_path, check=True)
    maes = pd.read_csv(tmp_path / "out/runs.csv").groupby("model")["mae"].agg(list)
    assert maes[own_model] == maes["umean"]


SCRIPT = """
import os, time
from dataclasses import dataclass
from pathlib import Path

import jqsp_jax as jq
from jqsp_jax.cli.interrupt import end_on_interrupt
from jqsp_jax.models.baselines.means import UserMean


@dataclass(frozen=True)
class Endless(UserMean):
    def fit(self, data, run):
        Path(f"{run.seed}.started").touch()
        time.sleep(600)


end_on_interrupt()
jq.benchmark(jq.simulate(12, 30), "out", models=[Endless], densities=[0.4], runs=2, jobs=2, report=False)
"""


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["kill of the parent", "Ctrl-C"])
def test_workers_run_a_scripts_model_and_end_with_the_parent(tmp_path, ending):
    (tmp_path / "script.py").write_text(SCRIPT)
    parent = subprocess.Popen(
        [sys.executable, "script.py"], cwd=tmp_path, stderr=subprocess.PIPE, text=True, start_new_session=True
    )
    try:
        deadline = time.monotonic() + 120
        while len(list(tmp_path.glob("*.started"))) < 2:
            assert parent.poll() is None and time.monotonic() < deadline
            time.sleep(0.1)
        if ending == "Ctrl-C":
            os.killpg(parent.pid, signal.SIGINT)
        else:
            parent.kill()
        # The workers share this pipe, so it closes only when they have all ended.
        _, messages = parent.communicate(timeout=30)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(parent.pid, signal.SIGKILL)
    assert "Traceback" not in messages


@pytest.mark.slow
def test_each_worker_sees_only_its_own_gpu(bench, monkeypatch):
    @dataclass(frozen=True)
    class GpuNumber(UserMean):
        def fit(self, data, run):
            return Fit({}, [{"gpu": float(os.environ["CUDA_VISIBLE_DEVICES"])}])

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    monkeypatch.setattr("jqsp_jax.evaluation.benchmark.workers._find_gpus", lambda: ("a pretend GPU", 2))
    assert bench(models=[GpuNumber], runs=2, jobs=2).curves["gpu"].tolist() == [4, 6]


@pytest.mark.slow
def test_a_model_that_cannot_be_copied_gets_a_message(bench):
    lock = threading.Lock()

    @dataclass(frozen=True)
    class Locked(UserMean):
        def fit(self, data, run):
            with lock:
                return Fit({})

    with pytest.raises(InputError, match="move it into a module"):
        bench(models=[Locked], runs=2, jobs=2)


@pytest.mark.slow
def test_a_killed_worker_gets_a_message(bench):
    @dataclass(frozen=True)
    class Killed(UserMean):
        def fit(self, data, run):
            os.kill(os.getpid(), signal.SIGKILL)

    with pytest.raises(InputError, match="worker process was killed"):
        bench(models=[Killed], runs=2, jobs=2)
