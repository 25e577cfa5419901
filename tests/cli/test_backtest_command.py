import json
from math import log

import pytest

LOG = """who,service,time,rt
ann,x,2026-03-02,10
ann,y,2026-03-02,20
ann,x,2026-03-03,40
ann,y,2026-03-03,20
ann,x,2026-03-04,40
ann,y,2026-03-04,20
"""
BACKTEST = ["backtest", "log.csv", "--user-column", "who", "--model", "imean"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.csv").write_text(LOG)


def test_the_table_shows_the_model_beside_the_rules(jqsp, tmp_path):
    result = jqsp(*BACKTEST, "--periods", 2, "--plot", "plot.png")
    rows = [line.split() for line in result.stdout.splitlines() if line.startswith("measured")]
    assert [row[1] for row in rows] == ["model", "last", "pair's", "service's"]
    assert rows[1][3:] == ["4", f"{log(4) / 4:.4g}", "2", f"{log(2) / 2:.4g}"]
    assert "--hide 0.2" in result.stderr
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_json_has_the_summary_and_every_period(jqsp):
    found = json.loads(jqsp(*BACKTEST, "--json", "--hide", 0.5, "--level", 0.8).stdout)
    assert (found["model"], found["periods"], found["hide"], found["level"]) == ("imean", 1, 0.5, 0.8)
    assert {row["pairs"] for row in found["summary"]} == {"measured", "unmeasured", "all"}
    assert found["summary"][0]["coverage"] is None
    assert found["by_period"][0]["start"].startswith("2026-03-04T00:00")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--periods", 3], "--periods 3 leaves none to train on"),
        (["--ignore", "time"], "--time-column"),
        (["--plot", "plot.txt"], "cannot plot to plot.txt"),
        (["--plot", "absent/plot.png"], "cannot write"),
        (["--set", "depth=2"], "depth"),
    ],
)
def test_a_mistake_is_named_before_the_fit(jqsp, options, message):
    result = jqsp(*BACKTEST, *options, code=2)
    assert message in result.stderr
    assert "Fitting" not in result.stderr


def test_benchmark_splits_by_time(jqsp, tmp_path):
    command = "benchmark log.csv --user-column who -o out --models imean --runs 1 --before 2026-03-04"
    assert "seeds on the split by time" in jqsp(*command.split()).stdout
    assert "split by time" in (tmp_path / "out" / "report.md").read_text("utf-8")
