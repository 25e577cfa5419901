"""Cold start, false training values, outliers, a user's own metrics and kept predictions."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

import jqsp_jax as jq
from jqsp_jax.evaluation.benchmark.report.tables import outlier_table, report_tables
from jqsp_jax.models.baselines.means import ServiceMean

SEEN = []


@dataclass(frozen=True)
class Watched(ServiceMean):
    """Notes what it was trained on."""

    unused: int = 0

    def fit(self, data, run):
        SEEN.append(data)
        return super().fit(data, run)


def bias(truth, predicted, sample_weight=None):
    return np.average(predicted - truth, weights=sample_weight)


def worst(truth, predicted):
    return abs(predicted - truth).max()


@pytest.fixture(scope="module")
def data():
    return jq.simulate(10, 30, attributes=["rt"])


@pytest.fixture
def bench(data, tmp_path):
    SEEN.clear()
    options = {"models": {"watched": Watched}, "densities": [0.5], "runs": 1, "report": False}
    return partial(jq.benchmark, data=data, folder=tmp_path, **options)


@pytest.mark.parametrize(("side", "count"), [("user", 2), ("service", 6)])
def test_cold_nodes_are_held_out_whole_and_scored(data, bench, side, count):
    results = bench(**{f"cold_{side}s": 0.2})
    everything, train = data.frame(), SEEN[0].frame()
    cold = everything[~everything[side].isin(train[side])]
    plain = jq.split(data, density=0.5)[0].frame()
    assert cold[side].nunique() == count
    assert train.equals(plain[~plain[side].isin(cold[side])].reset_index(drop=True))
    expected = jq.evaluate(jq.fit(SEEN[0], "imean"), cold).loc["rt", ["pairs", "mae"]]
    assert results.runs.loc[0, ["pairs", "mae"]].tolist() == pytest.approx(expected.tolist())
    assert f"20% of the {side}s are held out" in report_tables(results)[0].note


def test_the_output_of_split_cold_is_accepted(data, bench, tmp_path):
    train, test = jq.split_cold(data, "service", 0.2, seed=0)
    results = bench(data=train, test=test, densities=None)
    user_means = train.frame().groupby("user")["rt"].mean()  # what stands in for a new service
    errors = test.frame()["rt"] - test.frame()["user"].map(user_means)
    assert results.runs["mae"].item() == pytest.approx(errors.abs().mean())
    assert results.cold_start
    assert jq.report(tmp_path, all_runs=True).cold_start


def test_a_mesh_node_is_warm_or_cold_on_both_sides():
    log = pd.DataFrame(
        [(a, b, 1.0) for a in "abcd" for b in "abcd" if a != b], columns=["user", "service", "rt"]
    )
    data = jq.read(log)
    mesh = replace(data, schema=replace(data.schema, mesh=True))
    never_called = mesh.service != 0
    for measured, cold in [(mesh, 0), (replace(data, schema=replace(data.schema, mesh=False)), 3)]:
        model = jq.fit(measured.take(never_called), "imean")
        assert jq.evaluate(model, measured.take(~never_called))["cold"].item() == cold
    train, test = (part.frame() for part in jq.split_cold(mesh, "user", 0.25, seed=0))
    assert (len({*train["user"], *train["service"]}), len(test)) == (3, 6)


def test_false_values_are_in_training_only(data, bench):
    train, test = jq.split(data, density=0.5)
    for option in ("lying_users", "corrupted"):
        mae = bench(**{option: 0.2}).runs["mae"].item()
        assert mae == pytest.approx(jq.evaluate(jq.fit(SEEN[-1], "imean"), test)["mae"].item())
        assert train.values.min() <= SEEN[-1].values.min() <= SEEN[-1].values.max() <= train.values.max()
    by_liars, corrupted = ((seen.values != train.values)[:, 0] for seen in SEEN)
    assert sorted(pd.Series(by_liars).groupby(train.user).mean()) == [0] * 8 + [1] * 2
    assert corrupted.sum() == 0.2 * len(train)


def test_the_single_calls_are_false_too(bench):
    bench(
        data=jq.simulate_log(5, 6, days=2, calls_per_day=2, incidents=0).data,
        densities=[0.3],
        lying_users=0.4,
    )
    (seen,) = SEEN
    assert jq.Measurements.of(seen.calls, seen.attributes, seen.schema).values == pytest.approx(seen.values)


def test_a_split_by_pairs_learns_no_time_rules(bench, monkeypatch):
    log = jq.simulate_log(5, 6, days=2, calls_per_day=2, incidents=0).data
    train, test = jq.split(log, density=0.3)
    scores = jq.evaluate(jq.fit(train, "imean"), test)
    expected = scores.get("warm_mae", scores["mae"]).tolist()
    monkeypatch.setattr("jqsp_jax.models.model.time_rules_for", lambda *_: pytest.fail("time was spent"))
    assert bench(data=log, densities=[0.3]).runs["mae"].tolist() == pytest.approx(expected)


def test_protocols_share_no_run_and_no_table(bench, tmp_path):
    protocols = [{}, {"corrupted": 0.1}, {"corrupted": 0.2}, {"lying_users": 0.1}, {"cold_users": 0.1}]
    maes = [bench(reuse_stale=True, **options).runs["mae"].item() for options in protocols]
    assert len(set(maes)) == len(SEEN) == 5
    assert bench(corrupted=0.2).runs["mae"].item() == maes[2]
    assert (len(SEEN), jq.report(tmp_path).conditions) == (5, {"corrupted": 0.2})
    with pytest.raises(jq.InputError, match="different protocols"):
        jq.report(tmp_path, all_runs=True)


@pytest.mark.slow
def test_outliers_are_those_of_an_isolation_forest_on_all_values(data, bench):
    from sklearn.ensemble import IsolationForest

    data = replace(data, values=data.values.round(2) + 0.01)  # equal values, as in real logs
    forest = IsolationForest(max_samples=len(data), contamination=0.1, random_state=42).fit(data.values)
    train, test = jq.split(data, density=0.5)
    inliers = test.take(forest.predict(test.values) == 1)
    plain = bench(data=data).runs["mae"].item()
    results = bench(data=data, outliers=0.1, reuse_stale=True)
    row = results.summary.iloc[0]
    expected = jq.evaluate(jq.fit(train, "imean"), inliers).loc["rt", ["pairs", "mae", "rmse"]]
    assert row[["inlier_pairs", "inlier_mae", "inlier_rmse"]].tolist() == pytest.approx(expected.tolist())
    assert row["inlier_mae"] < row["mae"] == plain
    assert len(SEEN[-1]) == len(train)
    assert outlier_table(results, "rt").header[4:6] == ["MAE", "MAE without outliers"]


def test_own_metrics_and_kept_predictions(data, bench, tmp_path):
    train, test = jq.split(data, density=0.5)
    error = (jq.fit(train, "imean").score(test.user, test.service) - test.values)[:, 0]
    bench(metrics={"Bias": bias, "worst": worst})
    again = partial(bench, metrics={"Bias": bias, "worst": worst}, keep_predictions=True)
    row = again().runs.iloc[0]
    assert (row["Bias"], row["worst"]) == pytest.approx((error.mean(), abs(error).max()))
    kept = pd.read_parquet(tmp_path / row["predictions"]).query("scored")
    assert kept[["user", "service", "measured"]].to_numpy().tolist() == test.frame().to_numpy().tolist()
    assert (kept["predicted"] - kept["measured"]).tolist() == pytest.approx(error)
    assert again().summary["Bias"].item() == jq.report(tmp_path).summary["Bias"].item() == row["Bias"]
    assert len(SEEN) == 2  # the first run kept no predictions
    assert bench(metrics={"Bias": worst, "worst": worst}).runs["Bias"].item() == row["worst"]


def test_a_metric_gets_the_weights_or_is_refused(data, bench):
    train, test = jq.split(data, density=0.5)
    test = replace(test, weight=1.0 + test.user)
    weighted = partial(bench, data=train, test=test, densities=None)
    error = (jq.fit(train, "imean").score(test.user, test.service) - test.values)[:, 0]
    assert weighted(metrics=bias).runs["bias"].item() == pytest.approx(
        error @ test.weight / test.weight.sum()
    )
    with pytest.raises(jq.InputError, match="worst needs `sample_weight`"):
        weighted(metrics=worst)


def test_a_sweep_given_as_a_generator_serves_every_model(bench):
    results = bench(models={"a": Watched, "b": Watched}, sweep={"unused": (value for value in (1, 2))})
    assert (results.sweeps["model"] + results.sweeps["value"]).tolist() == ["a1", "a2", "b1", "b2"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cold_users": 20}, "between 0 and 1"),
        ({"outliers": True}, "between 0 and 1"),
        ({"cold_users": 0.2, "cold_services": 0.2}, "not both"),
        ({"cold_users": 0.2, "densities": None, "test": "test.csv"}, "draws the test pairs"),
        ({"lying_users": 0.01}, "none of the 10 training users"),
        ({"metrics": "r2"}, "as package:name"),
        ({"metrics": "math:nothing"}, "cannot import the metric"),
        ({"metrics": "math:pi"}, "no function"),
        ({"metrics": "numpy:subtract"}, "return one number"),
        ({"metrics": {"mae": bias}}, "already have a column mae"),
        ({"against": "wached"}, "did you mean 'watched'"),
    ],
)
def test_mistakes_show_before_any_training(bench, options, message):
    with pytest.raises(jq.InputError, match=message):
        bench(**options)
    assert not SEEN


@pytest.mark.slow
def test_the_command_gives_the_same_in_shards_and_processes(data, jqsp, tmp_path):
    data.frame().to_parquet(tmp_path / "data.parquet")
    command = ["benchmark", tmp_path / "data.parquet", "--models=umean,imean", "--densities=0.5", "--runs=2"]
    command += ["--cold-users=0.2", "--corrupted=0.1", "--outliers=0.1", "--keep-predictions"]
    command += ["--metrics=R2=sklearn.metrics:r2_score", "--against=umean"]
    jqsp(*command, "-o", tmp_path / "one")
    jqsp(*command, "-o", tmp_path / "parts", "--shard=1/2", "--jobs=2")
    shown = jqsp(*command, "-o", tmp_path / "parts", "--shard=2/2").stdout
    one, parts = (
        pd.read_csv(tmp_path / name / "runs.csv").filter(regex="^(?!.*seconds)") for name in ("one", "parts")
    )
    pd.testing.assert_frame_equal(one, parts)
    assert all((tmp_path / "parts" / file).is_file() for file in parts["predictions"])
    assert all(text in shown for text in ("R2", "MAE without outliers", "t-test against umean"))
