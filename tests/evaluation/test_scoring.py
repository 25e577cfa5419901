import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from jqsp_jax.core.schema import Schema, TimeColumn
from jqsp_jax.core.splits import split
from jqsp_jax.errors import InputError
from jqsp_jax.evaluation.benchmark.main import benchmark
from jqsp_jax.evaluation.scoring import evaluate
from jqsp_jax.models.baselines.means import UserMean
from jqsp_jax.models.interface import Forecast
from jqsp_jax.models.model import fit
from jqsp_jax.reading import read

TRAIN = pd.DataFrame(
    {"user": list("bbcc"), "service": list("xyxz"), "rt": [1, 3, 5, 7.0], "tp": [8, 8, 9, 9.0]}
)
# UMEAN predicts 2 for b and 6 for c. The unknown user sorts first, which shifts this table's own numbers.
TEST = pd.DataFrame({"user": list("abc"), "service": list("yzy"), "rt": [4, 4, 3.0], "count": [5, 1, 3.0]})


@dataclass(frozen=True)
class Banded(UserMean):
    def forecaster(self, state, data):
        score = self.scorer(state, data)
        return lambda user, service, level: Forecast(
            *(score(user, service) + 5 * level * np.array([0, 0, -1, 1])[:, None, None])
        )


@pytest.mark.parametrize("prepare", [lambda table: table, lambda table: read(table, weight="count")])
def test_pairs_are_matched_by_id_and_weighted(prepare):
    scores = evaluate(fit(read(TRAIN), "umean"), prepare(TEST), weight="count")
    assert list(scores.index) == ["rt"]
    assert scores.loc["rt", ["pairs", "mae", "cold", "unknown"]].tolist() == [2, (2 + 3 * 3) / 4, 0, 1]


def test_a_described_newcomer_is_cold_and_scored():
    scores = evaluate(
        fit(read(TRAIN), "umean"), TEST, users=pd.DataFrame({"user": ["a"], "country": ["Peru"]})
    )
    assert scores.loc["rt", ["pairs", "mae", "cold", "unknown"]].tolist() == [3, (1 + 2 + 3) / 3, 1, 0]


def test_intervals_have_coverage_and_width():
    scores = evaluate(fit(read(TRAIN), Banded), TEST, level=0.5)
    assert scores.loc["rt", ["coverage", "width"]].tolist() == [0.5, 5]


def test_testing_on_training_pairs_is_flagged(monkeypatch):
    notes = []
    monkeypatch.setattr("jqsp_jax.evaluation.scoring.logger.warning", notes.append)
    evaluate(fit(read(TRAIN), "umean"), TRAIN)
    assert notes == ["4 test pairs were also trained on, so the errors are too low."]


def test_nothing_to_score_is_an_error():
    model = fit(read(TRAIN), "umean")
    with pytest.raises(InputError, match="no test pair"):
        evaluate(model, TEST[:1])
    with pytest.raises(InputError, match="attribute in common"):
        evaluate(model, read(TEST.rename(columns={"rt": "reliability"})))


def benchmark_runs(train, test, folder):
    return benchmark(train, folder, test=test, models=["umean"], runs=1, report=False).runs.set_index(
        "attribute"
    )


def test_evaluate_and_the_benchmark_agree_on_warm_and_cold_pairs(tmp_path):
    # The service z has no throughput, so it is cold for that attribute alone. The user d has no value at all.
    users = pd.DataFrame({"user": list("bcd"), "country": ["Peru", "Chad", "Fiji"]})
    train = read(TRAIN.assign(tp=[8, 8, 11, np.nan]), users=users)
    test = pd.DataFrame({"user": list("bcd"), "service": list("zyx"), "rt": [4, 3, 9.0], "tp": [7, 8, 16.0]})
    scores = evaluate(fit(train, "umean"), test)
    # The absolute errors are 2, 3 and 6 for rt, and 1, 3 and 6.5 for tp.
    assert scores["cold"].tolist() == [1, 2]
    assert scores["mae"].tolist() == pytest.approx([11 / 3, 3.5])
    assert scores["warm_mae"].tolist() == pytest.approx([2.5, 3])
    assert scores["cold_mae"].tolist() == pytest.approx([6, 3.75])
    ours = scores[["warm_mae", "warm_rmse", "cold_mae", "cold_rmse", "cold"]]
    theirs = benchmark_runs(train, test, tmp_path)[["mae", "rmse", "cold_mae", "cold_rmse", "cold_pairs"]]
    np.testing.assert_array_equal(ours, theirs)


def test_without_cold_pairs_there_are_no_columns_for_them():
    columns = ["pairs", "mae", "rmse", "nmae", "mre", "npre", "cold", "unknown"]
    assert list(evaluate(fit(read(TRAIN), "umean"), TEST)) == columns


def test_later_calls_of_training_pairs_are_a_fair_test(notes):
    log = read(pd.concat([TRAIN.assign(time=f"2024-05-0{day}") for day in (1, 2, 3)]))
    train, test = split(log, before="2024-05-02")
    model = fit(train, "umean")
    for later in (test, TRAIN.assign(time="2024-05-04")):
        assert evaluate(model, later)["pairs"].tolist() == [4, 4]
    assert "also trained on" not in notes.text
    evaluate(model, log)
    assert "4 test pairs were also trained on" in notes.text


@pytest.mark.parametrize("prepare", [lambda file: file, read])
def test_availability_that_the_model_lacks_is_ignored(prepare, tmp_path):
    train = read(TRAIN[["user", "service", "rt"]])
    # One call of a test pair failed, and so did the only call of a further pair.
    calls = pd.DataFrame({"user": list("bbc"), "service": list("zzy"), "rt": [4, 30, 30.0]})
    calls["success"] = [True, False, False]
    calls.to_csv(tmp_path / "test.csv", index=False)
    test = prepare(tmp_path / "test.csv")
    assert read(tmp_path / "test.csv").attribute_names == ("rt", "availability")
    model = fit(train, "umean")
    for scores in (evaluate(model, test), benchmark_runs(train, test, tmp_path)):
        assert scores[["pairs", "mae"]].to_dict("index") == {"rt": {"pairs": 1, "mae": 2}}
    with pytest.raises(InputError, match="no measured value of rt"):
        evaluate(model, calls[1:])


def test_one_log_is_fitted_until_a_time_and_scored_since_then(jqsp, tmp_path):
    log = tmp_path / "log.csv"
    log.write_text("time,user,service,rt_ms\n2026-03-01,a,x,10\n2026-03-02,a,x,13\n2026-03-09,a,x,90\n")
    model = fit(read(log, until="2026-03-02"), "imean")
    assert evaluate(model, log, since="2026-03-02", until="2026-03-03")["mae"].item() == pytest.approx(3)
    model.save(tmp_path / "model.jqsp")
    printed = jqsp("evaluate", tmp_path / "model.jqsp", log, "--since", "2026-03-09", "--json")
    assert json.loads(printed.stdout)["rt_ms"]["mae"] == pytest.approx(80)
    with pytest.raises(InputError, match="no test call lies within"):
        evaluate(model, log, since="2027-01-01")
    with pytest.raises(InputError, match="has not been read yet"):
        evaluate(model, read(log), since="2026-03-02")


def test_a_schema_says_how_the_test_log_writes_its_dates():
    train = pd.DataFrame({"time": ["2026-03-01"], "user": "a", "service": "x", "rt_ms": 10})
    test = pd.DataFrame(
        {"time": ["02/03/2026", "02/04/2026"], "user": "a", "service": "x", "rt_ms": [11, 15]}
    )
    model = fit(read(train), "imean")
    with pytest.raises(InputError, match="day-first"):
        evaluate(model, test)
    scores = evaluate(
        model, test, schema=Schema(time=TimeColumn(column="time", format="day-first")), since="2026-04-01"
    )
    assert scores["mae"].item() == pytest.approx(5)
