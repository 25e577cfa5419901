import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jqsp_jax as jq

HOUR = pd.Timedelta(hours=1)
PAIR = ["user", "service"]


def table_of(log):
    calls = log.data.calls.frame()
    calls["timestamp"] = pd.to_datetime(calls.time, unit="s", utc=True)
    return calls.drop(columns=["period", "time", "count"]).astype({"success": int})


def during(calls, incident):
    is_over = calls.timestamp >= incident.until if pd.notna(incident.until) else False
    return (calls[incident.side] == incident.id) & (calls.timestamp >= incident.since) & ~is_over


@pytest.fixture(scope="module")
def log():
    return jq.simulate_log()


@pytest.fixture(scope="module")
def calm():
    return jq.simulate_log(incidents=0)


def test_the_seed_decides_the_log():
    first, again, other = (table_of(jq.simulate_log(days=1, seed=seed)) for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


def test_the_network_is_that_of_the_plain_simulator(calm):
    plain = jq.simulate(12, 48)
    pd.testing.assert_frame_equal(calm.data.services.context, plain.services.context)
    pd.testing.assert_frame_equal(calm.data.users.context, plain.users.context)
    both = calm.truth().merge(plain.frame(), on=PAIR)
    ratio = np.log(both.rt_x / both.rt_y)
    assert abs(ratio.median()) < 0.1
    assert ratio.abs().median() < 0.2


def test_the_data_is_what_reading_its_table_gives():
    log = jq.simulate_log(days=1, attributes=("rt", "tp"))
    users, services = (log.data.nodes(side).context.rename_axis(side) for side in PAIR)
    data = jq.read(table_of(log), users=users, services=services)
    assert data.attributes == log.data.attributes
    assert replace(data.schema, user_fields={}, service_fields={}) == log.data.schema
    pd.testing.assert_frame_equal(data.frame(), log.data.frame())
    pd.testing.assert_frame_equal(data.calls.frame(), log.data.calls.frame())


def test_later_calls_update_a_model_of_the_earlier_ones():
    log = jq.simulate_log(days=1)
    noon = log.start + 12 * HOUR
    earlier, later = jq.split(log.data, before=noon.isoformat())
    calls = table_of(log)
    assert len(earlier.calls) == (calls.timestamp < noon).sum()
    model = jq.fit(earlier, "imean")
    for newer in (later, calls[calls.timestamp >= noon]):
        pd.testing.assert_frame_equal(model.update(newer).data.frame(), log.data.frame())


def test_pairs_are_called_once_in_nearly_every_round(calm):
    calls = table_of(calm)
    assert len(calm.data) == 12 * 48 // 2
    assert calm.end - calm.start == 14 * 24 * HOUR
    assert calls.timestamp.between(calm.start, calm.end).all()
    assert not calls.assign(hour=calls.timestamp.dt.floor("h")).duplicated([*PAIR, "hour"]).any()
    assert 0.97 < len(calls) / (288 * 14 * 24) < 0.99
    assert calls.timestamp.dt.minute.nunique() > 5


def test_calls_scatter_around_the_truth(calm):
    calls = table_of(calm)
    moments = pd.date_range(calm.start + HOUR / 2, calm.end, freq="7h")
    truth = pd.concat(calm.truth(moment).assign(hour=moment.floor("h")) for moment in moments)
    both = calls.assign(hour=calls.timestamp.dt.floor("h")).merge(truth, on=[*PAIR, "hour"])
    error = np.log(both.rt_x / both.rt_y).dropna()
    assert abs(error.median()) < 0.005
    assert error[error < 1].std() == pytest.approx(0.1, abs=0.005)
    assert 0.003 < (error > 1).mean() < 0.007
    assert calls.success.mean() == pytest.approx(truth.availability.mean(), abs=0.001)
    assert calls.rt.isna().equals(calls.success == 0)


def test_the_calls_show_a_daily_cycle_and_a_drift(calm):
    calls = table_of(calm)
    level = np.log(calls.rt) - np.log(calls.rt).groupby([calls.user, calls.service]).transform("median")
    by_hour = level.groupby([calls.service, calls.timestamp.dt.hour]).median().unstack()
    by_day = level.groupby([calls.service, calls.timestamp.dt.day]).median().unstack()
    # Noise alone would give about 0.01.
    assert 0.03 < by_hour.std(axis=1).median() < 0.1
    assert 0.02 < by_day.std(axis=1).median() < 0.1
    assert by_day.diff(axis=1).abs().stack().median() < 0.02


def test_incidents_change_their_own_calls_and_no_others(log, calm):
    calls, expected = table_of(log), table_of(calm)
    for incident in log.incidents.itertuples():
        hit = during(calls, incident)
        assert hit.sum() >= 15
        expected.loc[hit, "rt"] *= incident.factor
        if incident.kind == "outage":
            expected.loc[hit, "success"] = 0
    pd.testing.assert_frame_equal(calls, expected)


def test_the_truth_follows_incidents_for_unmeasured_pairs_too(log, calm):
    assert len(log.truth()) == 12 * 48
    edges = pd.concat([log.incidents.since, log.incidents.until.dropna()])
    for moment in [*edges, *(edges - pd.Timedelta(seconds=1)), log.end]:
        expected = calm.truth(moment)
        for incident in log.incidents.itertuples():
            hit = during(expected.assign(timestamp=moment), incident)
            if incident.kind == "outage":
                expected.loc[hit, "availability"] = 0
            else:
                expected.loc[hit, "rt"] *= incident.factor
        pd.testing.assert_frame_equal(log.truth(moment), expected)


@pytest.mark.parametrize(("days", "calls_per_day"), [(14, 24), (0.75, 24), (30, 1)])
@pytest.mark.parametrize("seed", range(3))
def test_incidents_take_turns_on_distinct_nodes(days, calls_per_day, seed):
    log = jq.simulate_log(8, 10, days=days, calls_per_day=calls_per_day, incidents=8, seed=seed)
    table, one_round = log.incidents, 24 * HOUR / calls_per_day
    assert table.side.tolist() == ["service", "service", "user", "user"] * 2
    assert table.kind.tolist() == ["outage", "slowdown"] * 4
    assert table.id.is_unique
    assert table.factor[::2].isna().all()
    assert table.factor[1::2].between(2, 5).all()
    assert table.until.isna().tolist() == [True] + [False] * 7
    lengths = table.until.fillna(log.end) - table.since
    assert lengths.between(6 * one_round, max(48 * HOUR, 6 * one_round)).all()
    assert table.since.min() >= log.start + 6 * one_round
    assert table.until.max() <= log.end - 6 * one_round
    pairs = log.data.frame()
    assert all((pairs[one.side] == one.id).sum() >= 3 for one in table.itertuples())


def test_no_incidents_make_an_empty_table_of_the_same_columns(log, calm):
    assert calm.incidents.empty
    assert calm.incidents.dtypes.equals(log.incidents.dtypes)


def test_a_time_can_be_written_in_several_ways(log):
    for time in ("2026-03-16", "2026-03-16T01:00+01:00", log.end.to_pydatetime(), log.end.timestamp()):
        pd.testing.assert_frame_equal(log.truth(time), log.truth())
    pd.testing.assert_frame_equal(log.truth(1000 * log.end.timestamp()), log.truth())
    for wrong in ("soon", "", np.nan, [1, 2], 5, "09/03/2026"):
        with pytest.raises(jq.InputError, match="is not a time"):
            log.truth(wrong)


def test_a_large_sparse_log_is_never_dense():
    tracemalloc.start()
    log = jq.simulate_log(10_000, 10_000, 1e-4, days=1, calls_per_day=2, incidents=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6  # one byte per cell would be 100e6
    with pytest.raises(jq.InputError, match="the truth has 100,000,000 pairs"):
        log.truth()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"density": 0}, "simulate_log needs .* a density above 0"),
        ({"density": 1e-9}, "make 0 calls"),
        ({"users": 2.5}, "`users=` takes a whole number"),
        ({"incidents": -1}, "`incidents=` takes a whole number"),
        ({"days": np.nan}, "`days=` takes a number above 0"),
        ({"calls_per_day": 0}, "`calls_per_day=` takes a number above 0"),
        ({"users": 1000, "services": 1000}, "make 168,000,000 calls"),
        ({"days": 0.5}, "18 rounds or more, and this one has 12"),
        ({"incidents": 40}, "too few users .* `incidents=26`"),
        ({"attributes": ["availability"]}, "always has availability"),
        ({"attributes": ["rt", "rt"]}, "given twice"),
        ({"seed": -1}, "the seed must lie"),
    ],
)
def test_wrong_arguments_are_explained(arguments, message):
    with pytest.raises(jq.InputError, match=message):
        jq.simulate_log(**arguments)


def test_the_example_log_ends_in_one_outage():
    calls = pd.read_csv(Path(__file__).parents[2] / "data/probes.csv")
    is_late, is_dead = calls.timestamp >= "2026-03-03T01", calls.service == "api-28"
    assert calls.success[is_late & is_dead].value_counts().to_dict() == {0: 12 * 6}
    assert calls.success[is_late != is_dead].all()
    assert set(calls.user[is_late & is_dead]) == set(calls.user[is_late & ~is_dead])
