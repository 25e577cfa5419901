import pandas as pd
import pytest

import jqsp_jax as jq
from jqsp_jax.evaluation.benchmark import job_runner
from jqsp_jax.evaluation.benchmark.extra_scores import ExtraScores
from jqsp_jax.evaluation.benchmark.fitting import fit_and_score
from jqsp_jax.evaluation.benchmark.model_specs import resolve_models
from jqsp_jax.evaluation.benchmark.report.tables import errors_table
from jqsp_jax.evaluation.benchmark.splits import cut_by_time, later_split

CUT = "2026-03-04"
LOG = pd.DataFrame(
    [
        ("a", "x", "2026-03-02", 10.0, 1),
        ("a", "x", "2026-03-03", 30.0, 1),
        ("b", "y", "2026-03-03", 50.0, 3),
        ("a", "x", "2026-03-04", 24.0, 1),
        ("a", "y", "2026-03-04", 40.0, 3),
        ("c", "y", "2026-03-04", 70.0, 1),
    ],
    columns=["user", "service", "time", "rt", "importance"],
)


def run(folder, log=LOG, weight=None, **arguments):
    data = jq.read(log, attributes="rt", weight=weight)
    defaults = {"models": ["imean"], "before": CUT, "runs": 1, "report": False}
    return jq.benchmark(data, folder, **defaults | arguments)


@pytest.fixture
def followed(monkeypatch):
    """Makes a model that follows the calls' course predict 1,000 more than the plain predictor."""

    def score(model, user, service):
        plain = model.predictor.scorer({}, model.data)(user, service)
        return plain if model.time_rules is None else plain + 1000

    monkeypatch.setattr(jq.Model, "score", score)


def test_pairs_that_were_trained_on_are_scored_by_the_model_as_it_is(tmp_path, followed):
    (row,) = run(tmp_path).runs.itertuples()
    assert (row.pairs, row.mae, row.cold_pairs) == (2, (996 + 1010) / 2, 1)
    assert run(tmp_path, weight="importance").runs["mae"].item() == (996 + 3 * 1010) / 4


def test_a_split_by_pairs_sets_the_history_aside(tmp_path, followed):
    assert run(tmp_path, LOG[:3], before=None, test=LOG[4:5]).runs["mae"].item() == 10
    drawn = jq.benchmark(
        jq.simulate(6, 9, attributes=["rt"]),
        tmp_path,
        models=["imean"],
        densities=[0.5],
        runs=1,
        report=False,
    )
    assert drawn.runs["mae"].item() < 100


def test_a_sweep_validates_without_the_history(followed):
    train, test = cut_by_time(jq.simulate_log(6, 9, days=3, calls_per_day=2, incidents=0).data, CUT)
    (model,) = resolve_models(["imean"], train, {}, {}, context=True, separate=False)
    result, _ = fit_and_score(model.spec, later_split(train, test, seed=0), ExtraScores(), validate=True)
    assert result["validation"]["rt"] < 100 < result["scores"]["rt"]["mae"]


def test_evaluate_follows_the_history_only_for_later_calls(followed):
    model = jq.fit(jq.read(LOG[:3], attributes="rt"), "imean")
    assert jq.evaluate(model, LOG[4:5])["mae"].item() == 1010
    assert jq.evaluate(model, LOG[4:5].assign(time="2026-03-02"))["mae"].item() == 10


def test_runs_resume_unless_a_training_call_has_changed(tmp_path, monkeypatch):
    first = run(tmp_path, runs=2)
    with monkeypatch.context() as patched:
        patched.delattr(job_runner, "fit_and_score")
        assert run(tmp_path, LOG[::-1], runs=2).runs.equals(first.runs)
    # The pair's median stays the same, but its course does not.
    run(tmp_path, LOG.assign(rt=[30.0, 10, *LOG["rt"][2:]]))
    assert len(list(tmp_path.glob("runs/later-seed-0-*.json"))) == 2


@pytest.mark.parametrize("all_runs", [False, True])
def test_the_folder_reports_the_split(tmp_path, all_runs):
    results = run(tmp_path, runs=2)
    stored = jq.report(tmp_path, all_runs=all_runs)
    assert stored.runs.equals(results.runs)
    assert "seeds on the split by time" in errors_table(stored, "rt").note


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"densities": [0.5]}, "decides the split"),
        ({"test": LOG}, "decides the split"),
        ({"before": "2027-01-01"}, "no call is at or after"),
        ({"log": LOG.drop(columns="time")}, "no column of times"),
        ({"log": LOG.iloc[[0, 5]]}, "choose a later time"),
    ],
)
def test_an_impossible_split_is_refused(tmp_path, arguments, message):
    with pytest.raises(jq.InputError, match=message):
        run(tmp_path, **arguments)
