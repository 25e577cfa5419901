"""The value to expect in the next period. All logs are made up or simulated."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jqsp_jax as jq
from jqsp_jax.core.periods import number_periods
from jqsp_jax.models.baselines.means import ServiceMean
from jqsp_jax.timeline.cells import majority_values, row_quantiles

FAILED = np.nan


@dataclass(frozen=True)
class Banded(ServiceMean):
    """Each service's mean, with an interval, and with no JAX to wait for."""

    def forecaster(self, state, data):
        score = self.scorer(state, data)
        return lambda user, service, level: jq.Forecast(*(score(user, service) * f for f in (1, 1, 0.9, 1.1)))


def daily(**series):
    """A log from each pair's values on consecutive days, as in `berlin_a=[40, FAILED]`. None is no call."""
    rows = [
        (*name.split("_"), pd.Timestamp("2026-05-01") + pd.Timedelta(days=day), rt, int(not np.isnan(rt)))
        for name, values in series.items()
        for day, rt in enumerate(values)
        if rt is not None
    ]
    return pd.DataFrame(rows, columns=["user", "service", "time", "rt", "success"])


def fitted(log, model="imean", **reading):
    return jq.fit(jq.read(log, **reading), model)


def of_pair(model, user, service):
    return model.predict(pd.DataFrame({"user": [user], "service": [service]})).iloc[0]


def first_choice(model, user="berlin"):
    return jq.recommend(model, user).service[0]


def noisy_log(logs):
    """A log from a matrix of logarithms, with a row per pair. No two pairs share a node."""
    return daily(**{f"u{row}_s{row}": np.exp(values) for row, values in enumerate(logs)})


@pytest.mark.parametrize(
    ("calls", "expected", "first"),
    [
        ([40] * 10 + [900], 40, "a"),
        ([40] * 10 + [900, 40], 40, "a"),
        ([40] * 10 + [FAILED], 40, "a"),
        ([40] * 10 + [200] * 2, 200, "b"),
        ([40] * 60 + [200] * 3, 200, "b"),
        ([40] * 3 + [200] * 20 + [40] * 3, 40, "a"),
        ([900] + [40] * 4, 40, "a"),
        ([40] * 3 + [FAILED] * 2, 40, "b"),
        ([40] * 60 + [FAILED] * 3, 40, "b"),
        ([FAILED, 40] * 3, 40, "b"),
        ([40] * 3 + [FAILED] * 20 + [40] * 8, 40, "a"),
    ],
)
def test_a_lasting_change_is_followed_and_a_lone_one_is_not(calls, expected, first):
    model = fitted(daily(berlin_a=calls, berlin_b=[80] * len(calls)))
    assert of_pair(model, "berlin", "a").rt == pytest.approx(expected, rel=0.05)
    assert first_choice(model) == first


def test_predict_recommend_and_explain_give_one_estimate():
    model = jq.fit(jq.simulate_log(8, 20, days=2, incidents=2).data, "imean")
    predicted = model.predict().set_index(["user", "service"])
    ranked = jq.recommend(model, k=20).set_index(["user", "service"])
    columns = ["rt", "calls", "last_call"]
    pd.testing.assert_frame_equal(ranked[columns], predicted.loc[ranked.index, columns])
    pair = predicted.calls.idxmax()
    assert jq.explain(model, rules=1).pair(*pair).predicted["rt"] == predicted.rt[pair]


def test_results_show_the_plain_aggregate_the_calls_and_the_last_of_them():
    model = fitted(daily(berlin_a=[40, 40, 40, 200, 200, FAILED], berlin_b=[80] * 6, paris_b=[90]))
    row = of_pair(model, "berlin", "a")
    assert (row.rt_measured, row.calls, row.last_call) == (40, 6, pd.Timestamp("2026-05-06", tz="UTC"))
    row = of_pair(model, "paris", "a")
    assert row.calls == 0
    assert pd.isna(row.last_call)


def test_own_calls_count_by_their_number_and_their_age():
    others = {
        f"u{number}_a": 100 * np.exp(0.4 * np.random.default_rng(number).normal(size=40))
        for number in range(8)
    }
    model = fitted(daily(**others, many_a=[130, 150] * 20, one_a=[None] * 39 + [140], old_a=[140]))
    many, one, old = (of_pair(model, user, "a").rt for user in ("many", "one", "old"))
    assert 100 < old < one < many < 150


@pytest.mark.parametrize("drifts", [False, True])
def test_how_fast_to_forget_is_learned(drifts):
    noise = np.random.default_rng(0).normal(0, 0.05, (60, 41))
    logs = 4 + (noise.cumsum(axis=1) if drifts else noise)
    predicted = np.log(fitted(noisy_log(logs[:, :-1])).predict(noisy_log(logs[:, :1])).rt)
    best, worst = (logs[:, -2], np.median(logs[:, :-1], axis=1))[:: 1 if drifts else -1]
    errors = [np.abs(guess - logs[:, -1]).mean() for guess in (predicted, best, worst)]
    assert errors[0] < 1.1 * errors[1] < errors[2]


def test_intervals_and_the_tail_hold_the_next_calls_and_widen_with_age():
    logs = 4 + 0.1 * np.random.default_rng(0).standard_t(4, (100, 50))
    log = noisy_log(logs[:, :40])
    is_old = (log.user == "u0") & (log.time > log.time.min() + pd.Timedelta(days=24))
    predicted = fitted(log[~is_old], Banded).predict(noisy_log(logs[:, :1]))
    low, high, tail = (np.log(predicted[[name]].to_numpy()) for name in ("rt_low", "rt_high", "rt_p95"))
    assert np.mean((low < logs[:, 40:]) & (logs[:, 40:] < high)) == pytest.approx(0.9, abs=0.03)
    assert np.mean(logs[:, 40:] < tail) == pytest.approx(0.95, abs=0.025)

    later = fitted(log[~is_old], Banded).update(noisy_log(logs)[lambda log: log.user != "u0"])
    row = of_pair(later, "u0", "s0")
    assert row.rt_high / row.rt_low > predicted.rt_high[0] / predicted.rt_low[0]
    assert "rt_p95" not in fitted(noisy_log(logs[:3, :5])).predict()


def test_a_slowdown_reaches_users_who_never_called_or_called_long_ago():
    slow = [40] * 20 + [160] * 3
    model = fitted(daily(berlin_a=slow, paris_a=slow, rome_a=[50] * 10, oslo_b=[70] * 23, berlin_b=[70] * 23))
    before = of_pair(model.timeless(), "oslo", "a").rt
    assert of_pair(model, "oslo", "a").rt == pytest.approx(4 * before, rel=0.1)
    assert of_pair(model, "rome", "a").rt == pytest.approx(200, rel=0.1)
    assert of_pair(model, "berlin", "b").rt == pytest.approx(70, rel=0.02)


def test_one_slow_pair_is_not_its_services_fault():
    model = fitted(daily(berlin_a=[40] * 20 + [160] * 5, paris_a=[40] * 25, oslo_b=[70] * 25))
    assert of_pair(model, "berlin", "a").rt == pytest.approx(160, rel=0.05)
    assert of_pair(model, "oslo", "a").rt == pytest.approx(40, rel=0.05)
    assert jq.changes(model).empty


@pytest.mark.parametrize("attributes", [None, "rt"])
def test_a_dead_service_is_dead_for_everyone_until_it_answers(attributes):
    steady = {f"{user}_b": [80] * 14 for user in ("berlin", "paris", "rome", "oslo")}
    log = daily(
        berlin_a=[40] * 8 + [FAILED] * 3 + [40] * 3,
        paris_a=[40] * 8 + [FAILED] * 3,
        rome_a=[40] * 5,
        **steady,
    )
    during = fitted(log, until="2026-05-12", attributes=attributes)
    assert set(jq.recommend(during, k=1).service) == {"b"}
    assert set(jq.recommend(during.update(log), k=1).service) == {"a"}


def test_a_users_outage_is_not_blamed_on_its_services(notes):
    down = [FAILED] * 2
    model = fitted(
        daily(
            oslo_a=[50, *down], oslo_b=[70, *down], oslo_c=[20, *down], berlin_a=[40] * 3, berlin_b=[60] * 3
        )
    )
    assert "all of the latest calls of oslo failed" in notes.text
    ranked = jq.recommend(model, "oslo")
    assert ranked.service.tolist() == ["c", "a", "b"]
    assert not ranked.mostly_fails.any()
    assert of_pair(model, "berlin", "c").availability > 0.9


def test_a_lone_call_counts_and_explain_declines_on_so_little():
    model = fitted(daily(berlin_a=[240], tokyo_a=[8], berlin_b=[FAILED], tokyo_b=[250], berlin_c=[20]))
    assert of_pair(model, "berlin", "a").rt == pytest.approx(240, rel=0.05)
    assert of_pair(model, "berlin", "b").availability < 0.3
    with pytest.raises(jq.InputError, match="too few"):
        jq.explain(model)


def test_a_log_with_no_times_and_no_repeats_is_left_to_the_predictor():
    model = fitted(pd.DataFrame({"user": ["a", "b"], "service": "x", "rt": [10, 30]}))
    assert model.predict().rt.tolist() == [20, 20]
    assert "calls" not in model.predict()
    for _ in range(2):
        model = model.update(pd.DataFrame({"user": ["a", "b"], "service": "x", "rt": [10, 30]}))
    np.testing.assert_allclose(model.predict().rt, [10, 30], rtol=0.03)


def test_a_throughput_a_share_and_another_aggregate_are_followed_too():
    log = daily(berlin_a=[100, 110] * 10 + [25, 27] * 2).rename(columns={"rt": "tp"}).drop(columns="success")
    row = of_pair(fitted(log.assign(reliability=[99.0] * 20 + [0] * 4)), "berlin", "a")
    assert 24 < row.tp < 28
    assert row.reliability < 20
    spiky = daily(berlin_a=[40, 40, 40, 40, 400] * 8)
    assert of_pair(fitted(spiky, aggregate="p95"), "berlin", "a").rt == pytest.approx(400, rel=0.1)


def test_the_order_of_rows_and_saving_change_nothing(tmp_path):
    log = (
        jq.simulate_log(4, 6, density=1, days=1, incidents=2)
        .data.calls.frame()
        .drop(columns=["period", "count"])
    )
    model = fitted(log)
    fitted(log.sample(frac=1, random_state=0)).save(tmp_path / "m.jqsp")
    pd.testing.assert_frame_equal(jq.load(tmp_path / "m.jqsp").predict(), model.predict())


def test_periods_follow_rounds_that_jitter_and_skip():
    random = np.random.default_rng(0)
    round_ = np.tile(np.arange(30), 20)
    log = pd.DataFrame({"user": np.repeat(np.arange(20), 30), "service": "x", "rt": round_ + 1.0})
    log["time"] = 1_780_000_000 + 300 * round_ + random.uniform(0, 20, 600)
    calls = jq.read(log[(random.random(600) < 0.7) & (round_ != 12)]).calls
    np.testing.assert_array_equal(number_periods(calls), calls.values[:, 0] - 1)


@given(st.lists(st.lists(st.floats(-5, 5), min_size=1, max_size=5), min_size=1, max_size=4), st.floats(0, 1))
def test_the_fast_statistics_equal_the_plain_ones(groups, level):
    window = np.array([[np.nan] * (5 - len(group)) + group for group in groups])
    np.testing.assert_allclose(
        row_quantiles(window, level), np.nanquantile(window, level, axis=1), atol=1e-12
    )
    owner = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    for group, found in zip(groups, majority_values(owner, len(groups), np.concatenate(groups)), strict=True):
        reached = [x for x in group if sum(np.sign(x) * y >= abs(x) for y in group) > len(group) / 2]
        assert found == max(reached, key=abs, default=0)


@pytest.mark.real_data
@pytest.mark.parametrize(("name", "best_peer"), [("dns", 0.1631), ("czech", 0.0539)])
def test_the_next_call_of_real_logs(real_data, name, best_peer):
    parts = [pd.read_csv(real_data / "timed" / name / f"{part}.csv.gz") for part in ("past", "next")]
    summary = jq.backtest(jq.read(pd.concat(parts)), "imean", periods=20).summary
    error = summary.query("attribute == 'rt' and pairs == 'measured' and method == 'model'").error.item()
    assert error < 1.02 * best_peer


def test_a_users_outage_does_not_make_the_services_it_never_called_fail():
    down = [50, FAILED, FAILED]
    model = fitted(daily(oslo_a=down, oslo_b=down, berlin_a=[40] * 3, berlin_c=[60] * 3), "umean")
    assert of_pair(model.timeless(), "oslo", "c").availability < 0.5
    assert of_pair(model, "oslo", "c").availability > 0.9
