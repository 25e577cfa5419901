"""Reporting on a folder as it is."""

import shutil
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

import jqsp_jax as jq
from jqsp_jax.evaluation.benchmark.report.tables import report_tables
from jqsp_jax.evaluation.benchmark.store.fingerprints import fingerprint
from jqsp_jax.evaluation.benchmark.store.records import read_record, write_record
from jqsp_jax.evaluation.benchmark.store.stale_runs import _matches_settings
from jqsp_jax.models.registry import REVISIONS

SAVED = Path(__file__).parent / "saved"


@pytest.fixture(scope="module")
def data():
    return jq.simulate(12, 30)


@pytest.fixture
def bench(data, tmp_path):
    options = {"models": ["upcc"], "densities": [0.4], "runs": 2, "report": False}
    return partial(jq.benchmark, data=data, folder=tmp_path, **options)


def maes(results):
    return results.runs.query("attribute == 'rt'").groupby("model", sort=False)["mae"].agg(list).to_dict()


def test_it_gives_the_tables_that_the_benchmark_gave(bench, tmp_path, monkeypatch):
    official = {"attribute": "rt", "density": 0.4, "model": ["pmf"], "mae": 7.0, "rmse": 8.0, "source": "x"}
    monkeypatch.setattr(
        "jqsp_jax.evaluation.benchmark.main.published_figures", lambda *_: pd.DataFrame(official)
    )
    bench(models=["imean"], export_splits=True)
    for seed in (0, 1):
        test = pd.read_csv(tmp_path / f"splits/density-0.4-seed-{seed}-test.csv")
        test.assign(rt=1.0).drop(columns="tp").to_csv(tmp_path / f"density-0.4-seed-{seed}.csv", index=False)
    options = {"sweep": {"rank": [1, 2]}, "outside": {"ones": tmp_path}, "gains_over": "Near"}
    given = bench(models=["Near=upcc", "Factors=pmf"], settings={"iterations": 5}, **options)
    for file in tmp_path.glob("*.csv"):
        file.unlink()
    monkeypatch.setitem(REVISIONS, "upcc", 2)

    stored = jq.report(tmp_path)
    for name in ("summary", "runs", "sweeps", "curves", "calibration", "published"):
        pd.testing.assert_frame_equal(getattr(stored, name), getattr(given, name))
    assert report_tables(stored) == report_tables(given)
    assert list(maes(stored)) == ["Near", "Factors", "ones"]
    assert stored.summary["published_mae"].tolist()[1] == 7


def test_the_command_prints_the_same_and_writes_only_when_asked(jqsp, tmp_path):
    options = ["--models", "umean,imean", "--densities", 0.5, "--runs", 2, "--attributes", "rt"]
    shown = jqsp("benchmark", SAVED / "data.csv", "-o", tmp_path / "runs", *options).stdout
    before = {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*")}
    assert jqsp("report", tmp_path / "runs").stdout == shown
    assert {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*")} == before
    jqsp("report", tmp_path / "runs", "-o", tmp_path / "paper")
    for name in ("report.tex", "summary.csv", "plots/errors.pdf"):
        assert (tmp_path / "paper" / name).read_bytes() == (tmp_path / "runs" / name).read_bytes()
    assert "holds no finished run" in jqsp("report", tmp_path / "paper", code=2).stderr
    assert "did you mean 'umean'" in jqsp("report", tmp_path / "runs", "--gains-over", "umaen", code=2).stderr


def test_a_folder_of_the_first_release_gives_its_results(caplog):
    results = jq.report(SAVED, gains_over="uipcc")
    for name in ("summary", "sweeps"):
        expected = pd.read_csv(SAVED / f"{name}.csv", dtype={"value": str})
        pd.testing.assert_frame_equal(getattr(results, name)[expected.columns], expected, check_dtype=False)
    assert "no checksum" in caplog.text


@pytest.mark.parametrize(("old", "new"), [('"rmse": 0.9', '"rmse": 0.1'), ('"seed": 0', '"seed": 1')])
def test_an_impossible_format_1_run_is_named_and_left_out(tmp_path, caplog, old, new):
    shutil.copytree(SAVED / "runs", tmp_path / "runs")
    (file,) = tmp_path.glob("runs/*-fd6a*.json")
    file.write_text(file.read_text().replace(old, new))
    assert len(maes(jq.report(tmp_path))["uipcc"]) == 1
    assert f"{file.name} is damaged" in caplog.text


def test_a_format_1_run_that_disagrees_on_the_test_values_is_refused(tmp_path):
    shutil.copytree(SAVED / "runs", tmp_path / "runs")
    (file,) = tmp_path.glob("runs/*-fd6a*.json")
    file.write_text(file.read_text().replace('"mae": 0.356', '"mae": 0.256'))
    with pytest.raises(jq.InputError, match=file.name):
        jq.report(tmp_path)


def test_a_format_1_run_that_was_redone_is_not_mixed_with_earlier_ones(tmp_path, caplog):
    shutil.copytree(SAVED / "runs", tmp_path / "runs")
    (file,) = tmp_path.glob("runs/*-fd6a*.json")
    redone = (
        file.read_text()
        .replace('"finished": "2027', '"finished": "2028')
        .replace('"rmse": 0.9', '"rmse": 0.8')
    )
    file.with_name(file.name.replace("fd6a", "0000")).write_text(redone)
    rmse = jq.report(tmp_path).runs.query("model == 'uipcc' and attribute == 'rt'")["rmse"]
    assert rmse.tolist() == pytest.approx([0.8777489243488556])
    assert "Leaving out 2 runs" in caplog.text


@pytest.mark.parametrize("change", [('"seed": 1', '"seed": 7'), ('"format": 2', '"format": 3')])
def test_an_unusable_run_is_named_and_counted(bench, tmp_path, caplog, change):
    given = maes(bench(models=["umean", "imean"]))
    file = next(file for file in tmp_path.glob("runs/*seed-1-*") if "umean" in file.read_text())
    file.write_text(file.read_text().replace(*change))
    results = jq.report(tmp_path)
    assert (maes(results), results.missing) == (given | {"umean": given["umean"][:1]}, 1)
    assert file.name in caplog.text
    assert "Runs per cell: 1 to 2." in report_tables(results)[0].note


def test_a_folder_from_before_the_protocols_is_reported_and_resumed(bench, tmp_path):
    given = maes(bench())
    later_keys = {
        "conditions",
        "cold_start",
        "extra_scores",
        "units",
        "against",
        "metrics",
        "keeps_predictions",
    }
    for file in tmp_path.rglob("*.json"):
        write_record(file, {key: value for key, value in read_record(file).items() if key not in later_keys})
    stored = {file: file.read_bytes() for file in tmp_path.glob("runs/*")}
    assert maes(jq.report(tmp_path)) == maes(jq.report(tmp_path, all_runs=True)) == maes(bench()) == given
    assert {file: file.read_bytes() for file in tmp_path.glob("runs/*")} == stored


def test_stale_runs_that_were_kept_are_pointed_out(bench, tmp_path, monkeypatch, caplog):
    bench(runs=1)
    monkeypatch.setitem(REVISIONS, "upcc", 2)
    given = bench(reuse_stale=True)
    assert maes(jq.report(tmp_path)) == maes(given)
    assert "1 of these results were stale" in caplog.text


def test_runs_of_other_settings_or_revisions_get_rows_of_their_own(bench, tmp_path, monkeypatch):
    ten = maes(bench())["upcc"]
    one = maes(bench(settings={"neighbours": 1}, seed=2))["upcc"]
    assert maes(jq.report(tmp_path)) == {"upcc": one}
    assert maes(jq.report(tmp_path, all_runs=True)) == {
        "upcc (neighbours=10)": ten,
        "upcc (neighbours=1)": one,
    }
    monkeypatch.setitem(REVISIONS, "upcc", 2)
    later = maes(bench(seed=4))["upcc"]
    assert list(maes(jq.report(tmp_path, all_runs=True)).values()) == [ten, one, later]


def test_runs_of_other_data_are_never_mixed(data, bench, tmp_path):
    bench()
    latest = bench(data=replace(data, values=2 * data.values), seed=2)
    assert maes(jq.report(tmp_path)) == maes(latest)
    with pytest.raises(jq.InputError, match="different data"):
        jq.report(tmp_path, all_runs=True)


def test_sweeps_are_rebuilt_from_the_runs_alone(bench, tmp_path, caplog):
    given = bench(models=["pmf"], sweep={"iterations": [2, 5], "rank": [2, 10]}, settings={"iterations": 5})
    (tmp_path / ".benchmark/contents.json").write_text("{")
    pd.testing.assert_frame_equal(jq.report(tmp_path).sweeps, given.sweeps)
    assert "contents.json is damaged" in caplog.text


def test_a_stale_run_with_a_setting_that_the_model_has_lost_is_not_reused():
    @dataclass(frozen=True)
    class Mine:
        widths: tuple = field(default_factory=tuple)

    spec = SimpleNamespace(predictor=Mine(), fingerprint=fingerprint(Mine()))
    assert _matches_settings({"format": 2, "settings": {}}, spec)
    assert not _matches_settings({"format": 2, "settings": {"sizes": [9]}}, spec)
