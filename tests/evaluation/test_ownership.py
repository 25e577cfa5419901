"""The benchmark replaces and deletes only what it wrote."""

import shutil
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.figure import Figure

from jqsp_jax.errors import InputError
from jqsp_jax.evaluation.benchmark import job_runner
from jqsp_jax.evaluation.benchmark.main import benchmark
from jqsp_jax.reading import read

DATA = Path(__file__).parent / "saved/data.csv"
# Never rewrite this folder: the first release wrote it, from the `rt` of DATA and with RELEASED_GRID.
RELEASED = Path(__file__).parent / "saved_with_report"
RELEASED_GRID = {
    "models": ["umean", "Near=upcc"],
    "runs": 2,
    "sweep": {"neighbours": [2, 5]},
    "export_splits": True,
    "gains_over": "umean",
}
SPLIT = "splits/density-0.5-seed-0-test.csv"


@pytest.fixture
def bench(tmp_path, monkeypatch):
    """Its plots are blank, since drawing is most of a report's time."""
    monkeypatch.setattr(Figure, "savefig", lambda figure, path, metadata: path.write_text(str(id(figure))))
    return partial(benchmark, read(DATA, attributes=["rt"]), tmp_path, models=["upcc"], densities=0.5, runs=1)


def put(file, text="mine"):
    file.parent.mkdir(exist_ok=True)
    file.write_text(text)
    return file


def files_of(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    "name",
    [
        *["summary.csv", "runs.csv", "sweeps.csv", "report.md", "report.tex", SPLIT],
        *["plots/errors.pdf", "plots/sweep-rank.png", "plots/training.png", "plots/calibration.pdf"],
    ],
)
def test_a_file_in_the_way_is_refused_before_any_training(bench, tmp_path, name, monkeypatch):
    monkeypatch.delattr(job_runner, "fit_and_score")
    file = put(tmp_path / name)
    with pytest.raises(InputError, match=f"{file.name}, which .* another output folder"):
        bench(models=["pmf", "jqsp-plus"], sweep={"rank": [1, 2]}, export_splits=True)
    assert file.read_text() == "mine"


def test_files_that_are_not_in_the_way_are_left_alone(bench, tmp_path):
    names = ["sweeps.csv", "plots/training.png", "plots/sweep-rank.pdf", "runs/notes.json", SPLIT]
    files = [put(tmp_path / name) for name in names]
    bench()
    files.append(put(tmp_path / "report.tex"))
    bench(runs=2, report=False)
    assert [file.read_text() for file in files] == ["mine"] * 6


def test_its_own_files_are_replaced_or_removed_until_they_are_edited(bench, tmp_path):
    bench(sweep={"neighbours": [2, 5]})
    put(tmp_path / "plots/sweep-neighbours.pdf")
    shutil.copy(tmp_path / "plots/errors.png", tmp_path / "plots/copy.png")
    bench(runs=2)
    assert len(pd.read_csv(tmp_path / "runs.csv")) == 2
    assert not (tmp_path / "sweeps.csv").exists()
    plots = {file.name for file in tmp_path.glob("plots/*")}
    assert plots == {"errors.png", "errors.pdf", "copy.png", "sweep-neighbours.pdf"}

    edited = (tmp_path / "report.tex").read_text("utf-8").replace("upcc", "UPCC")
    (tmp_path / "report.tex").write_text(edited, "utf-8")
    with pytest.raises(InputError, match=r"report\.tex"):
        bench(runs=3)
    assert (tmp_path / "report.tex").read_text("utf-8") == edited


def test_a_file_that_appears_during_training_is_kept(bench, tmp_path, monkeypatch):
    fit_and_score = job_runner.fit_and_score

    def interfering(*arguments, **options):
        put(tmp_path / "report.tex")
        return fit_and_score(*arguments, **options)

    monkeypatch.setattr(job_runner, "fit_and_score", interfering)
    with pytest.raises(InputError, match=r"report\.tex"):
        bench()
    assert (tmp_path / "report.tex").read_text() == "mine"


@pytest.mark.parametrize("renamed", [False, True])
def test_it_recovers_from_a_stop_around_any_rename(bench, tmp_path, monkeypatch, renamed):
    """Each attempt is stopped at the first file that no earlier attempt was stopped at."""
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    replace, stopped = Path.replace, set()

    def stopping(draft, target):
        if target in stopped or target.name.startswith(".draft") or target.parent.name == "runs":
            return replace(draft, target)
        stopped.add(target)
        if renamed:
            replace(draft, target)
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", stopping)
    while True:
        try:
            bench(export_splits=True)
            break
        except KeyboardInterrupt:
            pass
    assert {tmp_path / name for name in ("report.tex", "earlier-report/report.tex", SPLIT)} <= stopped
    assert pd.read_csv(tmp_path / "runs.csv")["model"].tolist() == ["upcc"]


def test_shards_share_the_report_and_the_splits(bench, tmp_path):
    for runs in (2, 4):
        for index in (1, 2):
            bench(runs=runs, shard=(index, 2), export_splits=True)
        assert len(pd.read_csv(tmp_path / "runs.csv")) == runs


@pytest.mark.parametrize("reuse_stale", [False, True])
def test_a_folder_of_the_first_release_takes_the_same_command(bench, tmp_path, reuse_stale):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    bench(**RELEASED_GRID, reuse_stale=reuse_stale)
    before, after = (pd.read_csv(folder / "summary.csv")["mae"].tolist() for folder in (RELEASED, tmp_path))
    assert after == pytest.approx(before)
    report = {
        name: data for name, data in files_of(RELEASED).items() if name.parts[0] not in ("runs", "splits")
    }
    assert files_of(tmp_path / "earlier-report") == report
    assert files_of(RELEASED / "runs").items() <= files_of(tmp_path / "runs").items()


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("report.tex", lambda content: content.replace(b"rt: errors.", b"Our errors.")),
        ("report.tex", lambda content: content + b"% checked\n"),
        ("report.md", lambda content: content + b"\nMy notes.\n"),
        ("summary.csv", lambda content: content + b"total,3\n"),
        ("plots/errors.png", lambda content: b"mine"),
        (SPLIT, lambda content: content.replace(b"probe-00", b"mine")),
    ],
)
def test_an_edit_in_a_folder_of_the_first_release_is_kept(bench, tmp_path, name, edit):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    edited = edit((tmp_path / name).read_bytes())
    (tmp_path / name).write_bytes(edited)
    with pytest.raises(InputError, match=Path(name).name):
        bench(**RELEASED_GRID)
    assert (tmp_path / name).read_bytes() == edited


@pytest.mark.parametrize("private", ["train.csv", "test.csv"])
def test_exported_splits_are_as_private_as_the_measurements(tmp_path, private):
    log = pd.read_csv(DATA).sample(frac=1, random_state=0)
    log[50:].to_csv(tmp_path / "train.csv", index=False)
    log[:50].to_csv(tmp_path / "test.csv", index=False)
    (tmp_path / private).chmod(0o600)
    options = {"models": ["umean"], "runs": 1, "export_splits": True, "report": False}
    benchmark(read(tmp_path / "train.csv"), tmp_path, test=tmp_path / "test.csv", **options)
    assert [file.stat().st_mode & 0o777 for file in tmp_path.glob("splits/*")] == [0o600] * 2
