from dataclasses import dataclass
from math import log

import numpy as np
import pandas as pd
import pytest

import jqsp_jax as jq
from jqsp_jax.models.baselines.means import ServiceMean

NAN = np.nan


def log_of(**rounds):
    """Reads one list of times per pair, such as `ax=[1, 2]`. NaN is a failure, and None is no call."""
    rows = [
        (pair[0], pair[1], pd.Timestamp("2026-03-02") + pd.Timedelta(days=day), rt, int(rt == rt))
        for pair, times in rounds.items()
        for day, rt in enumerate(times)
        if rt is not None
    ]
    return jq.read(pd.DataFrame(rows, columns=["user", "service", "time", "rt", "success"]))


def figures(result, attribute="rt", pairs="measured"):
    return result.summary.query("attribute == @attribute and pairs == @pairs").set_index("method")


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([range(10), list("abcd"), list("vwxyz")])
    calls = index.to_frame(index=False, name=["day", "user", "service"]).sample(frac=0.7, random_state=0)
    calls = calls.query("day > 7 or (service != 'z' and user != 'd')")
    success = random.random(len(calls)) < 0.8
    values = {name: np.where(success, random.lognormal(3, 1, len(calls)), NAN) for name in ("rt", "tp")}
    time = pd.Timestamp("2026-03-02") + pd.to_timedelta(calls["day"], unit="D")
    return calls.assign(time=time, success=success.astype(int), **values)


@pytest.fixture(scope="module")
def data(table):
    return jq.read(table.drop(columns="day"))


@pytest.fixture(scope="module")
def result(data):
    return jq.backtest(data, "imean", periods=3)


@pytest.fixture
def seen(monkeypatch):
    """The calls that the model held at each prediction."""
    held = []
    score = jq.Model.score

    def noted(model, user, service):
        held.append(model.data.calls.frame())
        return score(model, user, service)

    monkeypatch.setattr(jq.Model, "score", noted)
    return held


@pytest.mark.parametrize("attribute", ["rt", "tp", "availability"])
def test_the_errors_are_those_of_a_plain_loop(table, data, result, attribute):
    column, typical = ("success", "mean") if attribute == "availability" else (attribute, "median")
    calls = table.dropna(subset=column).sort_values("day")
    model = jq.fit(jq.split(data, before="2026-03-09")[0], "imean")
    rows = []
    for day in (7, 8, 9):
        past = calls[calls["day"] < day]
        today = calls[calls["day"] == day]
        for call, predicted in zip(
            today.itertuples(), model.predict(today[["user", "service"]])[attribute], strict=True
        ):
            of_service = past[past["service"] == call.service]
            own = of_service[of_service["user"] == call.user][column]
            guesses = {"model": predicted}
            if len(own):
                guesses |= {"last value": own.iloc[-1], "pair's median": own.agg(typical)}
            guesses["service's median"] = (of_service if len(of_service) else past)[column].agg(typical)
            truth = getattr(call, column)
            for method, guess in guesses.items():
                error = (guess - truth) ** 2 if column == "success" else abs(log(guess / truth))
                rows.append((day - 6, "measured" if len(own) else "unmeasured", method, error))
        model = model.update(table[table["day"] == day].drop(columns="day"))
    expected = pd.DataFrame(rows, columns=["period", "pairs", "method", "error"])
    assert set(expected["pairs"]) == {"measured", "unmeasured"}
    for found, key in (
        (result.summary, ["pairs", "method"]),
        (result.by_period, ["period", "pairs", "method"]),
    ):
        found = found.query("attribute == @attribute and pairs != 'all'").set_index(key).sort_index()
        assert found["calls"].to_dict() == expected.groupby(key).size().to_dict()
        np.testing.assert_allclose(found["error"], expected.groupby(key)["error"].mean(), 1e-5, 1e-9)


def test_regret_is_the_logarithm_of_chosen_over_best():
    data = log_of(ax=[10, 10, 50, 40], ay=[20, 20, 20, 10], az=[90] * 4, bx=[5, 5, 5, 5])
    scores = figures(jq.backtest(data, "imean", periods=1))
    assert scores["choices"].tolist() == [1] * 4  # b has nothing to choose from
    assert scores.loc["last value", "regret"] == 0
    assert scores.loc["pair's median", "regret"] == pytest.approx(log(4))


def test_for_a_rate_the_best_is_the_highest():
    calls = pd.DataFrame({"user": "a", "service": list("xyxy"), "tp": [9.0, 1, 2, 6]})
    data = jq.read(calls.assign(time=["2026-03-02"] * 2 + ["2026-03-03"] * 2))
    assert figures(jq.backtest(data, "imean"), "tp").loc["last value", "regret"] == pytest.approx(log(3))


def test_a_failed_choice_has_no_regret_and_a_method_avoids_what_it_expects_to_fail():
    data = log_of(ax=[10, 10, 10, NAN, NAN], ay=[20, 20, 20, 20, 30], az=[40, 40, 40, 40, 15])
    scores = figures(jq.backtest(data, "imean", periods=2))
    assert scores.loc["last value", ["failed", "regret"]].tolist() == pytest.approx([0.5, log(2)])
    assert scores.loc["pair's median", "failed"] == 1
    assert np.isnan(scores.loc["pair's median", "regret"])


def test_a_tie_counts_as_a_random_choice():
    scores = figures(jq.backtest(log_of(ax=[10, 10], ay=[10, 40], az=[10, NAN]), "imean"))
    assert scores.loc["last value", ["failed", "regret"]].tolist() == pytest.approx([1 / 3, log(4) / 2])


def test_among_all_pairs_a_rule_falls_back_on_the_services_median():
    result = jq.backtest(log_of(ax=[10, 10], ay=[None, 30], by=[5, 5]), "imean")
    assert figures(result, pairs="unmeasured").index.tolist() == ["model", "service's median"]
    last = figures(result, pairs="all").loc["last value"]
    assert last[["calls", "error", "regret"]].tolist() == pytest.approx([3, log(6) / 3, log(3)])


def test_a_row_that_stands_for_several_calls_counts_as_them():
    calls = pd.DataFrame({"user": "a", "service": "x", "rt": [10.0, 20, 30, 10], "count": [5, 1, 1, 4]})
    data = jq.read(calls.assign(time=pd.date_range("2026-03-02", periods=4)), schema=jq.Schema(count="count"))
    scores = figures(jq.backtest(data, "imean", periods=1))
    assert scores.loc["pair's median", ["calls", "error"]].tolist() == [4, 0]


@dataclass(frozen=True)
class WithInterval(ServiceMean):
    def forecaster(self, state, data):
        def forecast(user, service, level):
            point = self.scorer(state, data)(user, service)
            return jq.Forecast(point, point, point * (1 - level), point * (1 + level))

        return forecast


def test_coverage_is_the_fraction_of_calls_inside_the_models_interval(monkeypatch):
    def plain_forecast(model, user, service, level):
        return model.predictor.forecaster(model.state, model.data)(user, service, level)

    monkeypatch.setattr(jq.Model, "forecast", plain_forecast)
    data = log_of(aw=[10, NAN], ax=[10, 11], ay=[10, 14], az=[10, 30])
    for level, coverage in ((0.2, 1 / 3), (0.5, 2 / 3)):
        result = jq.backtest(data, WithInterval, level=level)
        np.testing.assert_allclose(figures(result)["coverage"], [coverage, NAN, NAN, NAN])
    assert figures(result, "availability")["coverage"].isna().all()
    assert "Inside the 50% interval" in [axes.get_title() for axes in result.plot().axes]


def test_the_model_holds_exactly_the_earlier_periods(table, data, seen):
    jq.backtest(data, "imean", periods=3)
    assert [len(calls) for calls in seen] == [(table["day"] < day).sum() for day in (7, 8, 9)]


def test_hidden_pairs_reach_no_method_and_are_scored_as_unmeasured(seen):
    data = log_of(**{user + service: [10 + at] * 4 for user in "ab" for at, service in enumerate("vwxyz")})
    result = jq.backtest(data, "imean", periods=2, hide=0.2)
    assert [(len(calls), calls.groupby(["user", "service"]).ngroups) for calls in seen] == [(16, 8), (24, 8)]
    assert figures(result, pairs="unmeasured")["calls"].tolist() == [4, 4]
    for seed in (0, 1):
        jq.backtest(data, "imean", periods=2, hide=0.2, seed=seed)
    assert seen[2].equals(seen[0])
    assert not seen[4].equals(seen[0])


@pytest.mark.parametrize(("days", "replayed"), [(2, 1), (14, 2), (130, 20)])
def test_a_fifth_of_the_periods_is_replayed_by_default(days, replayed):
    assert jq.backtest(log_of(ax=[10] * days), "imean").periods == replayed


def test_a_period_without_calls_does_not_count():
    result = jq.backtest(log_of(ax=[1, 2, 3, 4, None, None, 5]), "imean", periods=2)
    assert [start.day for start in result.by_period["start"].unique()] == [5, 8]


def test_one_note_covers_the_whole_replay(data, notes):
    notes.clear()
    jq.backtest(data, "imean", periods=3)
    (note,) = notes.messages
    assert "in 3 periods from 2026-03-09" in note


def test_a_jump_of_all_values_is_not_taken_for_another_unit(seen):
    times = [10, 10, 10, 9000, 9000, 9000]
    jq.backtest(log_of(ax=times, ay=times), "imean", periods=4)
    assert [len(calls) for calls in seen] == [4, 6, 8, 10]


def test_a_log_that_was_read_apart_is_still_checked_for_its_unit():
    model = jq.fit(log_of(ax=[10], ay=[10]), "imean")
    with pytest.raises(jq.InputError, match="another unit"):
        model.update(log_of(ax=[None, 9000], ay=[None, 9000]))


def test_a_users_outage_is_not_announced_in_every_period(notes):
    times = {"a": [10] * 8 + [NAN] * 4, "b": [10] * 12, "c": [10] * 12}
    data = log_of(**{user + service: times[user] for user in times for service in "wxyz"})
    jq.backtest(data, "imean", periods=3)
    assert "own network" not in notes.text
    jq.fit(data, "imean")
    assert "own network" in notes.text


def test_a_percentile_is_said_to_be_scored_on_single_calls(table, notes):
    jq.backtest(jq.read(table.drop(columns="day"), aggregate="p95"), "imean", periods=1)
    assert "predicts each pair's p95" in notes.text


def test_a_small_fraction_hides_one_pair():
    result = jq.backtest(log_of(ax=[10, 10], ay=[20, 20]), "imean", hide=0.2)
    assert figures(result, pairs="unmeasured")["calls"].tolist() == [1, 1]


def test_the_plot_shows_failed_choices_if_there_are_any():
    for last, is_shown in ((NAN, True), (10, False)):
        figure = jq.backtest(log_of(ax=[10, last], ay=[20, 20]), "imean").plot()
        assert ("Choices that failed" in [axes.get_title() for axes in figure.axes]) == is_shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"periods": 10}, "has 10 periods.*at most 9"),
        ({"periods": 0}, "periods must be 1 or more"),
        ({"hide": 1}, "hide must be"),
        ({"hide": NAN}, "hide must be"),
        ({"hide": 0.999}, "leaves no call to train on"),
        ({"level": 90}, "level must"),
        ({"seed": -1}, "seed"),
        ({"model": "pmf"}, "pmf cannot be updated"),
    ],
)
def test_a_bad_argument_is_refused(data, arguments, message):
    with pytest.raises(jq.InputError, match=message):
        jq.backtest(data, **{"model": "imean"} | arguments)


def test_a_log_that_cannot_be_replayed_is_refused(table):
    logs = {
        "needs the time of each call": jq.simulate(4, 5),
        "lie in one period": log_of(ax=[1], ay=[2]),
        "no call before the replayed periods has a value of rt": log_of(ax=[NAN, 2]),
        "no replayed call has a value": log_of(ax=[2, NAN]).select("rt"),
        "takes measurements": table,
    }
    for message, data in logs.items():
        with pytest.raises(jq.InputError, match=message):
            jq.backtest(data, "imean")


def test_the_plot_shows_the_periods_and_replaces_only_a_plot(result, tmp_path):
    first_panel = result.plot(tmp_path / "plot.svg").axes[0]
    errors = result.by_period.query("attribute == 'rt' and pairs == 'measured' and method == 'model'")[
        "error"
    ]
    assert first_panel.lines[0].get_ydata().tolist() == errors.tolist()
    (tmp_path / "notes.png").write_text("mine")
    with pytest.raises(jq.InputError, match="would destroy"):
        result.plot(tmp_path / "notes.png")
    assert (tmp_path / "notes.png").read_text() == "mine"
