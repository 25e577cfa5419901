import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from small_models import SETTINGS

import jqsp_jax as jq

DATA = Path(__file__).parents[2] / "data"
CONTEXT = ["--users", DATA / "users.csv", "--services", DATA / "services.csv"]


@pytest.fixture(scope="module")
def plus(jqsp, tmp_path_factory):
    path = tmp_path_factory.mktemp("commands") / "plus.jqsp"
    settings = [f"--set={key}={value}" for key, value in SETTINGS["jqsp-plus"].items()]
    result = jqsp("fit", DATA / "probes.csv", *CONTEXT, "--effort", "quick", "-o", path, *settings)
    assert not result.stdout
    assert "Device: " in result.stderr
    return path


@pytest.fixture
def means(jqsp, tmp_path):
    (tmp_path / "log.csv").write_text("user,service,rt\n007,=1+1,1\nNA,=1+1,3\n007,[b]München,5\n", "utf-8")
    jqsp("fit", tmp_path / "log.csv", "--model", "imean", "-o", tmp_path / "m.jqsp")
    return tmp_path / "m.jqsp"


def test_predict_writes_csv_and_parquet_with_the_values_of_the_api(jqsp, plus, tmp_path):
    expected = jq.load(plus).predict(DATA / "pairs.csv", level=0.5)
    printed = pd.read_csv(io.StringIO(jqsp("predict", plus, DATA / "pairs.csv", "--level", 0.5).stdout))
    jqsp("predict", plus, DATA / "pairs.csv", "--level", 0.5, "-o", tmp_path / "out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), expected)
    np.testing.assert_allclose(printed.rt_high, expected.rt_high)


def test_a_context_table_at_prediction_time_adds_cold_services(jqsp, plus):
    printed = pd.read_csv(io.StringIO(jqsp("predict", plus, "--services", DATA / "newcomers.csv").stdout))
    assert set(printed.service[printed.cold == "service"]) == set(pd.read_csv(DATA / "newcomers.csv").service)


def test_update_adds_a_call_and_may_overwrite_its_model(jqsp, plus, tmp_path):
    (copy := tmp_path / "m.jqsp").write_bytes(plus.read_bytes())
    (more := tmp_path / "more.csv").write_text("user,service,rt\nprobe-05,api-15,9.5\nnew,api-15,2\n")
    jqsp("update", copy, more, "-o", copy)
    earlier = pd.read_csv(DATA / "probes.csv").query("user == 'probe-05' and service == 'api-15' and success")
    assert list(jq.load(copy).predict(more).rt_measured) == pytest.approx([np.median([*earlier.rt, 9.5]), 2])


def test_awkward_ids_survive_the_model_file_and_the_output(jqsp, means, tmp_path):
    jqsp("predict", means, "-o", tmp_path / "all.csv")
    again = jq.load(means).predict(tmp_path / "all.csv")
    assert dict(zip(again.user + again.service, again.rt, strict=True)) == {
        "007=1+1": 2,
        "007[b]München": 5,
        "NA=1+1": 2,
        "NA[b]München": 5,
    }


def test_evaluate_weighs_errors_and_counts_unknown_ids(jqsp, means, tmp_path):
    (tmp_path / "test.csv").write_text(
        "user,service,rt,w\nNA,[b]München,4,3\nNA,=1+1,5,1\nwho,=1+1,1,1\n", "utf-8"
    )
    scores = json.loads(jqsp("evaluate", means, tmp_path / "test.csv", "--weight", "w", "--json").stdout)[
        "rt"
    ]
    assert (scores["mae"], scores["pairs"], scores["unknown"]) == (1.5, 2, 1)


def test_effort_reaches_the_models_that_have_it(jqsp, means, plus):
    assert jq.load(plus).predictor.effort == "quick"
    result = jqsp("fit", means.with_name("log.csv"), "--model", "imean", "--effort", "best", "-o", means)
    assert "--effort changes nothing" in result.stderr


def test_a_newcomer_that_the_test_table_describes_is_cold_and_one_it_does_not_is_unknown():
    rows = {"user": ["a", "b"], "service": "x", "rt": [1.0, 3.0], "user_country": ["Peru", "Fiji"]}
    model = jq.fit(jq.read(pd.DataFrame(rows)), "imean")
    scores = jq.evaluate(model, pd.DataFrame(rows | {"user": ["c", "d"], "user_country": ["Peru", None]}))
    assert scores.loc["rt", ["mae", "pairs", "cold", "unknown"]].tolist() == [1, 1, 1, 1]


def test_info_describes_the_model(jqsp, means, plus):
    summary = json.loads(jqsp("info", means, "--json").stdout)
    assert summary["attributes"] == {"rt": {"kind": "time", "values": 3, "least": 1, "median": 3, "most": 5}}
    assert "intervals, vectors, update" in jqsp("info", plus).stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("fit log.csv -o x --model jqsp-pluss", "did you mean 'jqsp-plus'"),
        ("fit log.csv -o x --set widht=3", "did you mean 'width'"),
        ("fit log.csv -o x --set width", "not KEY=VALUE"),
        ("fit log.csv -o x --set seed=3", "unknown setting 'seed'"),
        ("fit log.csv -o x --model imean --devices 64", "64 devices"),
        ("fit log.csv -o x --model builtins:range", "not a predictor"),
        ("fit ~$log.xlsx -o x --model imean", "no such file"),
        ("fit log.csv -o x --set parts=network", "too few"),
        ("fit log.csv -o log.csv", "is an input"),
        ("fit log.csv -o no/x", "cannot write"),
        ("fit absent.csv -o x", "absent.csv"),
        ("predict log.csv", "not a jqsp model"),
        ("predict m.jqsp -o m.jqsp", "is an input"),
        ("predict m.jqsp -o all.jsonl", "tables are written as"),
        ("select absent.toml log.csv -o best.xlsx", "tables are written as"),
        ("explain m.jqsp --predictor umean", "holds the model imean, not umean"),
        ("predict m.jqsp --level 90", "between 0 and 1"),
        ("similar m.jqsp --user 007", "these models can: jqsp-plus"),
    ],
)
def test_a_mistake_exits_with_2_and_names_its_cause(jqsp, means, monkeypatch, arguments, cause):
    monkeypatch.chdir(means.parent)
    assert cause in jqsp(*arguments.split(), code=2).stderr
    assert not Path("x").exists()


def test_a_dash_is_standard_output(jqsp, means, monkeypatch):
    monkeypatch.chdir(means.parent)
    assert jqsp("predict", means, "-o", "-").stdout == jqsp("predict", means).stdout
    assert not Path("-").exists()


def test_notes_and_errors_spell_out_control_characters(jqsp, tmp_path):
    (log := tmp_path / "log.csv").write_text("user,service,rt,\x1b[2Jx\x07\na,x,1,\n")
    for options, code in ([], 0), (["--attributes", "tp"], 2):
        shown = jqsp("fit", log, "--model", "imean", "-o", tmp_path / "m", *options, code=code).stderr
        assert r"\x1b[2Jx\x07" in shown


def test_info_gives_the_last_step_of_a_fit_with_no_validation(jqsp, means):
    jqsp("fit", means.parent / "log.csv", "--model", "pmf", "--set", "iterations=40", "-o", means)
    assert json.loads(jqsp("info", means, "--json").stdout)["training"]["best"]["step"] == 40


def test_help_and_importing_the_package_load_nothing_heavy():
    code = (
        "import sys, jqsp_jax.cli.main as m; m.jqsp(['--help'], standalone_mode=False); print(*sys.modules)"
    )
    words = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "reweight" in words
    assert not {"jax", "numpy", "pandas"} & set(words)


@pytest.mark.slow
def test_the_demo_beats_its_baseline(jqsp):
    rows = [line.split() for line in jqsp("demo").stdout.splitlines()]
    mae = {row[1]: float(row[2]) for row in rows if row[:1] == ["rt"]}
    assert mae["jqsp-plus"] < mae["jqsp"] < mae["imean"]


def test_an_error_names_the_option_and_not_the_argument(jqsp, tmp_path):
    log = tmp_path / "log.csv"
    log.write_text("probe,client,service,rt\np,c,b,2\n")
    assert "--user-column" in jqsp("fit", log, "--model=imean", "-o", tmp_path / "m.jqsp", code=2).stderr


def test_a_result_does_not_replace_a_list_of_one_column(jqsp, tmp_path):
    log = tmp_path / "log.csv"
    log.write_text("user,service,rt\na,x,2\n")
    shortlist = tmp_path / "shortlist.csv"
    shortlist.write_text("service\nx\n")
    jqsp("fit", log, "--model=imean", "-o", tmp_path / "m.jqsp")
    jqsp("predict", tmp_path / "m.jqsp", "-o", shortlist, code=2)
    assert shortlist.read_text() == "service\nx\n"
