"""Every way in which a log says that a call failed."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from frames import table
from hypothesis import given
from hypothesis import strategies as st

import jqsp_jax as jq

# For each way: its columns' cells for a call that succeeded, and for one that failed.
WAYS = {
    "flag": ({"success": 1}, {"success": 0}),
    "suffixed flag": ({"probe_success": "true"}, {"probe_success": "false"}),
    "http": ({"http_code": 200}, {"http_code": 404}),
    "status": ({"status": 204}, {"status": 0}),
    "words": ({"result": "finished"}, {"result": "connection refused"}),
    "message": ({"errormsg": None}, {"errormsg": "boom"}),
    "exit code": ({"exitcode": 0}, {"exitcode": 28}),
    "loss": ({"packet_loss_pct": 0}, {"packet_loss_pct": 100}),
    "counts": ({"requests": 1, "failures": 0}, {"requests": 1, "failures": 1}),
    "packets": ({"rcvd": 3}, {"rcvd": 0}),
    "loose name": ({"code": 200}, {"code": 503}),
    "empty list": ({"errors": "[]"}, {"errors": "['boom']"}),
    "class of code": ({"status_code": "2xx"}, {"status_code": "5xx"}),
    "time-out flag": ({"is_timeout": False}, {"is_timeout": True}),
    "negative time": ({}, {"rt": -1}),
}


def log_of(calls, ways):
    """`calls` are a user, a service, a time, and the way in which the call failed, if it did."""
    healthy = {column: cell for way in ways for column, cell in WAYS[way][0].items()}
    rows = [
        {"user": user, "service": service, "rt": rt, **healthy, **(WAYS[way][1] if way else {})}
        for user, service, rt, way in calls
    ]
    return pd.DataFrame(rows, columns=["user", "service", "rt", *healthy])


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("failures", [1, 99])
def test_each_way_counts_at_any_failure_rate_beside_all_others(way, failures):
    calls = [("a", "x", 40, None)] + [("a", "x", 2, way)] * failures
    for ways in [way], list(WAYS):
        assert jq.read(log_of(calls, ways)).values.tolist() == [[40, 1 / (1 + failures)]]


@given(st.data())
def test_a_service_that_failed_every_call_never_outranks_a_working_one(data):
    batches = []
    for number in range(data.draw(st.integers(1, 3))):
        ways = data.draw(st.lists(st.sampled_from(list(WAYS)), min_size=1, max_size=3, unique=True))
        users, failure = st.sampled_from("abc"), st.sampled_from(ways)
        working = st.tuples(users, st.sampled_from("xy"), st.integers(50, 900), st.none() | failure)
        dead = st.tuples(users, st.just("dead"), st.just(2), failure)
        calls = data.draw(st.lists(working | dead, max_size=12))
        if number == 0:
            calls += [("a", "x", 500, None), ("b", "y", 700, None), ("c", "y", 600, None)]
        batches.append((calls, ways))
    batches[-1][0].append(("a", "dead", 2, batches[-1][1][0]))

    attributes = data.draw(st.sampled_from([None, "rt"]))
    model = jq.fit(jq.read(log_of(*batches[0]), attributes=attributes), "imean")
    for batch in batches[1:]:
        model = model.update(log_of(*batch))
    ranked = jq.recommend(model)
    assert ranked.query("service == 'dead'")[["rank", "mostly_fails"]].values.tolist() == [[3, True]] * 3


def test_the_first_failure_may_come_in_an_update(tmp_path):
    healthy = [(user, service, rt, None) for user in "ab" for service, rt in (("fast", 20), ("slow", 90))]
    model = jq.fit(jq.read(log_of(healthy * 50, [])), "imean")
    model.update(log_of([("a", "fast", 2, "http")] * 3, ["http"])).save(tmp_path / "m.jqsp")
    model = jq.load(tmp_path / "m.jqsp")
    assert jq.recommend(model, "a").service.tolist() == ["slow", "fast"]
    predicted = model.predict(pd.DataFrame({"user": ["a"], "service": ["fast"]})).iloc[0]
    assert (predicted.rt_measured, predicted.availability_measured) == (20, 50 / 53)
    assert predicted.availability < 0.5
    assert model.timeless().predict().availability[0] == pytest.approx((50 / 53 + 1) / 2)
    recovered = model.update(log_of([("a", "fast", 20, None)], []))
    assert jq.recommend(recovered, "a").service.tolist() == ["fast", "slow"]


def test_a_network_gains_the_availability_and_keeps_its_other_predictions():
    model = jq.load(Path(__file__).parents[1] / "models/saved/jqsp-plus.jqsp")
    before = model.predict()
    after = model.update(before[["user", "service"]][:1].assign(status=503)).timeless().predict()
    pd.testing.assert_frame_equal(after[before.columns], before, rtol=1e-5)
    assert after.availability_measured[0] <= 0.5
    assert (after.availability_low <= after.availability).all()


def test_counts_and_losses_weigh_the_availability():
    counted = jq.read(table("user,service,rt,Request Count,Failure Count", "a,x,10,90,0", "a,x,50,10,5"))
    assert counted.values.tolist() == [[10, 0.95]]
    assert jq.read(table("user,service,rt,sent,rcvd", "a,x,10,4,3", "a,x,0,4,0")).values.tolist() == [
        [10, 3 / 8]
    ]
    for name, cells in [("loss_pct", "1 0"), ("loss", "1% 0%"), ("loss_ratio", "0.01 0"), ("Loss%", "1 0")]:
        rows = [f"a,x,10,{cell}" for cell in cells.split()]
        assert jq.read(table(f"user,service,rt,{name}", *rows)).values.tolist() == [[10, 0.995]]


@pytest.mark.parametrize(
    ("column", "cells", "doubt"),
    [
        ("status", "0 1 2 3", "Which of these mean"),
        ("status", "active retired", "Which of these mean"),
        ("state", "up up degraded", "Which of these mean"),
        ("failed", "0 3", "out of how many"),
        ("loss", "0 0.5", "a fraction or a percentage"),
    ],
)
def test_a_column_that_cannot_be_understood_gets_a_question(column, cells, doubt):
    log = table(f"user,service,rt,{column}", *(f"a,x,10,{cell}" for cell in cells.split()))
    with pytest.raises(jq.InputError, match=f"column '{column}'.*{doubt}"):
        jq.read(log)
    assert jq.read(log, ignore=column).values.tolist() == [[10]]


def test_the_values_of_success_can_be_named_and_are_remembered():
    log = table("user,service,rt,status", "a,x,10,1", "a,x,20,3", "a,x,1,0", "a,x,1,2")
    data = jq.read(log, success="status=1,3")
    assert data.values.tolist() == jq.read_more(log, data).values.tolist() == [[15, 0.5]]


def test_a_time_of_0_fails_unless_the_call_is_marked_or_has_another_time():
    np.testing.assert_array_equal(
        jq.read(table("user,service,rt", "a,x,0", "a,y,4")).values, [[np.nan, 0], [4, 1]]
    )
    assert jq.read(table("user,service,rt,ok", "a,x,0,1", "a,y,0.04,1")).values[:, 0].tolist() == [
        0.005,
        0.04,
    ]
    assert jq.read(table("user,service,rt,dns_latency", "a,x,40,0")).values.tolist() == [[40, 0.5]]


@pytest.mark.parametrize(
    ("marks", "note"), [([1_800_000], "1800000 or more"), ([900] * 4, "4 values sit at 900")]
)
def test_a_time_out_is_noticed_and_can_be_marked(notes, marks, note):
    log = pd.DataFrame({"user": "a", "service": "x", "rt": [*range(30, 51), *marks]})
    jq.read(log)
    assert note in notes.text
    assert jq.read(log, timeout=marks[0]).values.tolist() == [[40, 21 / len(log)]]


def test_a_log_of_failures_alone_says_so():
    with pytest.raises(jq.InputError, match="every call failed"):
        jq.read(table("user,service,rt,status", "a,x,2,503"))


def test_columns_that_only_look_like_outcomes_fail_no_call():
    header = "user,service,rt,ssl_latency,cache_ok,cache_status,timeout,attempts,return_code"
    data = jq.read(
        table(header, "a,x,40,-1,0,MISS,30,1,200", "a,x,42,5,1,HIT,30,1,200", "a,x,900,5,1,HIT,30,9,200")
    )
    assert data.values.tolist() == [[42, 5, 1]]


def test_a_blank_error_does_not_vouch_for_a_time_of_0():
    assert jq.read(table("user,service,rt,error", "a,x,0,", "a,x,40,")).values.tolist() == [[40, 0.5]]


def test_errors_of_0_and_1_are_failed_calls():
    data = jq.read(table("user,service,rt,errors", "a,x,1,0", "a,x,2,1", "a,x,3,0", "a,x,4,1"))
    assert data.values.tolist() == [[2, 0.5]]


@pytest.mark.parametrize("name", ["availability", "Availability"])
def test_later_outcomes_fill_an_availability_column_however_it_is_spelt(name):
    first = jq.read(table(f"user,service,rt,{name}", "a,x,1,99.5", "a,y,2,98"))
    later = jq.read_more(table("user,service,rt,success", "b,x,1,1", "b,y,2,0"), first)
    assert later.frame()[name].tolist() == [100, 0]
