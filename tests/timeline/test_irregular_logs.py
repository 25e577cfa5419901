"""Logs that do not have one call per pair and round. All are made up."""

import numpy as np
import pandas as pd
import pytest

import jqsp_jax as jq
from jqsp_jax.core.periods import number_periods, period_length

START = 1_780_000_000
HOUR = 3600
LAST_ROUND = START + 29 * HOUR


def hourly(users=3, burst=1):
    """Thirty rounds, in which `a` takes about 40 ms and `b` about 80. A burst's calls are 2 seconds apart."""
    log = pd.DataFrame(
        [
            (f"u{user}", service, START + HOUR * round_ + 10 * user + 2 * call, rt, 1)
            for round_ in range(30)
            for user in range(users)
            for service, rt in (("a", 40), ("b", 80))
            for call in range(burst)
        ],
        columns=["user", "service", "time", "rt", "success"],
    )
    return log.assign(rt=(log.rt * np.exp(np.random.default_rng(0).normal(0, 0.05, len(log)))).round())


def with_failures(log, users, service="a", after=200):
    """Adds a failed call of each of these users, shortly after the last round."""
    time = LAST_ROUND + after + np.arange(len(users))
    return pd.concat([log, pd.DataFrame({"user": users, "service": service, "time": time, "success": 0})])


def fitted(log):
    return jq.fit(jq.read(log), "imean")


def first_choices(model):
    return jq.recommend(model, k=1).service.tolist()


@pytest.mark.parametrize("users", [["u0"] * 5, ["u0", "u1", "u0", "u1", "u0"]])
def test_five_failures_count_although_their_period_began_well(users):
    model = fitted(with_failures(hourly(), users))
    assert model.next_period.timeline.periods == 30
    assert first_choices(model) == ["b"] * 3
    assert (model.predict().query("service == 'a'").availability < 0.1).all()
    assert first_choices(fitted(with_failures(hourly(), users[:2]))) == ["a"] * 3


def test_users_who_have_long_been_blocked_do_not_make_a_service_dead():
    log = hourly(users=12)
    log.loc[log.user.isin([f"u{user}" for user in range(7, 12)]) & (log.service == "a"), "success"] = 0
    assert jq.recommend(fitted(log), "u0").service[0] == "a"


def test_a_users_outage_that_begins_within_a_period_spares_the_services():
    log = with_failures(with_failures(hourly(), ["u0"] * 5), ["u0"], "b", after=210)
    assert jq.recommend(fitted(log), "u1").service[0] == "a"


def test_a_burst_is_one_period_and_one_slow_burst_is_a_spike():
    log = hourly(burst=5)
    log.loc[(log.time >= LAST_ROUND) & (log.service == "a"), "rt"] *= 4
    model = fitted(log)
    np.testing.assert_array_equal(number_periods(model.data.calls), (model.data.calls.time - START) // HOUR)
    assert first_choices(model) == ["a"] * 3
    assert jq.changes(model).empty


def test_the_rounds_of_a_working_day_are_no_burst():
    log = hourly()
    log["time"] += (log.time - START) // (8 * HOUR) * 16 * HOUR
    assert period_length(jq.read(log).calls) == HOUR


def test_one_date_decades_ahead_does_not_make_all_other_calls_old():
    log = hourly()
    stray = pd.concat([log, log[-1:].assign(time=4_000_000_000)])
    assert number_periods(jq.read(stray).calls).max() == 129
    np.testing.assert_allclose(fitted(stray).predict().rt, fitted(log).predict().rt, rtol=0.05)


def test_the_evidence_counts_only_periods_with_calls():
    log = hourly()
    log.loc[(log.time > LAST_ROUND - 3.5 * HOUR) & (log.service == "a"), "success"] = 0
    log.loc[log.time >= LAST_ROUND, "time"] += 20 * HOUR
    assert jq.changes(fitted(log)).evidence.tolist() == ["12 calls from 3 users in 4 periods failed"]


def test_a_time_of_zero_counts_as_in_the_aggregate():
    log = hourly()
    predicted = fitted(log.assign(rt=log.rt * (log.service == "b"))).predict().query("service == 'a'")
    np.testing.assert_allclose(predicted.rt, predicted.rt_measured, rtol=0.01)


@pytest.mark.parametrize("reliability", [98.0, 80.0])
def test_a_steady_share_stays_where_it_is(reliability):
    predicted = fitted(hourly().assign(reliability=reliability)).predict()
    np.testing.assert_allclose(predicted.reliability, reliability, rtol=1e-6)


def test_a_period_in_which_most_calls_failed_is_no_streak_of_successes():
    log = hourly(users=1).drop(columns="time")
    log.loc[log.index[log.service == "a"][::3], "success"] = 0
    log.loc[log.index[log.service == "a"][1::3], "success"] = 0
    model = fitted(log)
    assert model.predict().availability[0] == pytest.approx(1 / 3)
    assert first_choices(model) == ["b"]


@pytest.mark.parametrize("aggregate", ["mean", "p95"])
def test_a_mean_or_a_tail_does_not_count_a_slowdown_twice(aggregate):
    log = hourly()
    log.loc[(log.time > LAST_ROUND - 7.5 * HOUR) & (log.service == "a"), "rt"] *= 4
    predicted = jq.fit(jq.read(log, aggregate=aggregate), "imean").predict().query("service == 'a'")
    np.testing.assert_allclose(predicted.rt, 160, rtol=0.2)
