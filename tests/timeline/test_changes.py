"""Incidents, against the truth of simulated logs."""

import json

import numpy as np
import pandas as pd
import pytest

import jqsp_jax as jq

ROUND = pd.Timedelta(hours=1)


@pytest.mark.parametrize("seed", range(3))
def test_every_incident_is_found_with_its_side_its_size_and_its_times(seed):
    log = jq.simulate_log(days=5, incidents=8, seed=seed)
    found = jq.changes(jq.fit(log.data, "imean"))
    both = log.incidents.merge(found, on=["side", "id", "kind"], suffixes=("_true", ""))
    assert len(both) == len(log.incidents) == len(found)
    np.testing.assert_allclose(both.factor, both.factor_true, rtol=0.25)
    assert (both.since - both.since_true).abs().max() <= 2 * ROUND
    assert (both.until - both.until_true).abs().max() <= 2 * ROUND
    assert both.over.tolist() == both.until_true.notna().tolist()
    assert found.over.is_monotonic_increasing


def test_a_calm_log_has_none():
    assert jq.changes(jq.fit(jq.simulate_log(days=5, incidents=0).data, "imean")).empty


def test_a_fall_in_throughput_is_a_slowdown():
    log = jq.simulate_log(days=3, incidents=2, attributes=["tp"])
    (row,) = jq.changes(jq.fit(log.data, "imean")).query("kind != 'outage'").itertuples()
    assert (row.kind, row.attribute) == ("slowdown", "tp")
    assert 1 / row.factor == pytest.approx(log.incidents.factor.max(), rel=0.25)


def test_a_dead_service_is_no_first_choice_after_five_failed_calls():
    log = jq.simulate_log(days=2, incidents=1, density=0.3)
    (outage,) = log.incidents.itertuples()
    calls = log.data.calls.frame().sort_values("time")
    fifth = calls[(calls.service == outage.id) & (calls.time > outage.since.timestamp())].time.iloc[4]
    model = jq.fit(jq.split(log.data, before=fifth + 1)[0], "imean")
    assert (jq.recommend(model, k=48).groupby("user").service.last() == outage.id).all()


def test_the_command_prints_a_table_or_json_and_needs_times(jqsp, tmp_path):
    log = jq.simulate_log(4, 6, density=1, days=2, incidents=1)
    jq.fit(log.data, "imean").save(tmp_path / "m.jqsp")
    assert log.incidents.id[0] in jqsp("changes", tmp_path / "m.jqsp").stdout
    (incident,) = json.loads(jqsp("changes", tmp_path / "m.jqsp", "--json").stdout)
    assert (incident["kind"], incident["over"], incident["until"]) == ("outage", False, None)
    assert abs(pd.Timestamp(incident["since"]) - log.incidents.since[0]) < ROUND
    jq.fit(jq.simulate(4, 6), "imean").save(tmp_path / "plain.jqsp")
    assert "no times" in jqsp("changes", tmp_path / "plain.jqsp", code=2).stderr
