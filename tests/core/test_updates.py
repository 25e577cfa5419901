"""An update adds calls: what that keeps, what it counts once, and what it converts or refuses."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jqsp_jax as jq
from jqsp_jax.core import summaries

COLUMNS = ["user", "service", "time", "rt", "status"]
CALLS = st.lists(
    st.tuples(
        st.sampled_from("abc"),
        st.sampled_from("xyz"),
        st.integers(0, 5),
        st.sampled_from([0, 20, 40.5, 41, 300, -1]),
        st.sampled_from([200, 200, 503]),
    ),
    max_size=30,
    unique=True,
)


def fitted(log, **options):
    return jq.fit(jq.read(log, **options), "imean")


def pairs(model):
    return model.data.frame().sort_values(["user", "service"], ignore_index=True)


@given(CALLS, st.sampled_from(["median", "mean", "p95"]), st.booleans(), st.data())
def test_cutting_a_log_into_updates_changes_no_measurement(calls, aggregate, has_status, data):
    # Calls that differ only in what is left out would be one call given twice.
    calls = list(
        {(*call[:3], None if call[3] <= 0 or call[4] > 200 else call[3]): call for call in calls}.values()
    )
    log = pd.DataFrame([("a", "x", 9, 50, 200), *calls], columns=COLUMNS)
    log = log if has_status else log.drop(columns="status")
    part = np.array([0, *(data.draw(st.integers(0, 3)) for _ in calls)])
    model = fitted(log[part == 0], aggregate=aggregate)
    for number in [*data.draw(st.permutations([1, 2, 3])), 1, 0]:
        model = model.update(log[part == number])
    pd.testing.assert_frame_equal(pairs(model), pairs(fitted(log, aggregate=aggregate)), check_exact=True)
    assert len(model.data.calls) == len(log)


@given(st.lists(st.tuples(st.sampled_from("xy"), st.floats(1, 99), st.integers(1, 9)), min_size=1), st.data())
def test_a_row_with_a_count_weighs_as_that_many_calls(rows, data):
    aggregate = data.draw(st.sampled_from(["median", "mean", "p95"]))
    log = pd.DataFrame(rows, columns=["service", "rt", "calls"]).assign(user="a")
    truth = {"median": np.median, "mean": np.mean, "p95": lambda times: np.percentile(times, 95)}[aggregate]
    expected = [truth(np.repeat(part.rt, part.calls)) for _, part in log.groupby("service")]
    np.testing.assert_allclose(jq.read(log, aggregate=aggregate).values[:, 0], expected)


def test_calls_that_look_alike_all_count_and_a_growing_file_counts_once():
    rows = [("a", "x", 1, 40, 200), ("a", "x", 1, 2, 503), ("a", "x", 1, 2, 503), ("a", "y", 1, 60, 200)]
    log = pd.DataFrame([*rows, ("a", "x", 2, 40, 200)], columns=COLUMNS)
    for model in fitted(log[:2]).update(log[2:]), fitted(log[:2]).update(log[:4]).update(log).update(log):
        assert model.data.values.tolist() == [[40, 0.5], [60, 1]]


def test_without_times_each_update_is_a_later_period():
    log = pd.DataFrame({"user": "a", "service": "x", "rt": [10, 10, 10]})
    model = fitted(log).update(log[:1].assign(rt=99)).update(log[:1].assign(rt=99))
    assert model.data.calls.period.tolist() == [0, 0, 0, 1, 2]
    assert model.data.values.tolist() == [[10]]


@pytest.mark.parametrize("text", ["", "\n", "user,service,rt\n", "user,service,rt\na,x,\n"])
def test_an_empty_batch_changes_nothing(tmp_path, text):
    (tmp_path / "more.csv").write_text(text)
    model = fitted(pd.DataFrame({"user": ["a"], "service": "x", "rt": 10}))
    assert pairs(model.update(tmp_path / "more.csv")).equals(pairs(model))


def batch(**columns):
    return pd.DataFrame({"user": "a", "service": ["x", "y"], **columns})


@pytest.mark.parametrize(
    ("first", "later", "values"),
    [
        ({"rt_ms": [40, 60]}, {"RT (s)": [0.06, 0.08]}, [50, 70]),
        ({"rt_s": [1, 2]}, {"rt_ms": [3000, 4000]}, [2, 3]),
        ({"rt_ms": [40, 60]}, {"rt_ms": pd.to_timedelta([60, 80], "ms")}, [50, 70]),
        ({"latency_s": [1, 2]}, {"latency": [3000, 4], "unit": ["ms", "s"]}, [2, 3]),
        ({"tp_kbps": [800, 1600]}, {"tp [MB/s]": [0.3, 0.4]}, [1600, 2400]),
        ({"uptime": [0.5, 1]}, {"uptime_pct": [100, 50]}, [0.75, 0.75]),
        ({"uptime": [0.5, 1]}, {"uptime": ["100%", "50%"]}, [0.75, 0.75]),
        ({"rt": [40, 60]}, {"rt_ms": [60, 80]}, [50, 70]),
    ],
)
def test_another_unit_is_converted_where_the_name_says_so(first, later, values):
    model = fitted(batch(**first))
    for more in batch(**later), jq.read(batch(**later)):
        assert model.update(more).data.values[:, 0].tolist() == values


@pytest.mark.parametrize(
    ("name", "first", "later"),
    [
        ("rt", [40, 60], [0.05, 0.07]),
        ("rt_s", [0.04, 0.06], [50, 70]),
        ("uptime", [0.999, 0.99], [99.9, 99]),
        ("uptime", [99.9, 99], [0.999, 0.99]),
    ],
)
def test_another_unit_is_refused_where_only_the_values_say_so(name, first, later):
    with pytest.raises(jq.InputError, match="seem to be in another unit"):
        fitted(batch(**{name: first})).update(batch(**{name: later}))


def test_a_stated_unit_is_believed(tmp_path):
    model = fitted(batch(rt_ms=[40, 60]))
    for unit, values in ("s", [45, 65]), ("ms", [20.025, 30.035]):
        (tmp_path / "s.toml").write_text(f'attributes.rt.unit = "{unit}"')
        updated = model.update(batch(rt=[0.05, 0.07]), schema=tmp_path / "s.toml")
        assert updated.data.values[:, 0].tolist() == pytest.approx(values)


def test_a_stated_unit_is_of_no_use_to_a_model_that_knows_none(tmp_path):
    (tmp_path / "s.toml").write_text('attributes.rt.unit = "s"')
    with pytest.raises(jq.InputError, match="did not name the unit"):
        fitted(batch(rt=[40, 60])).update(batch(rt=[0.05, 0.07]), schema=tmp_path / "s.toml")


def test_a_question_about_a_later_log_is_answered_in_a_schema_once():
    model, more = fitted(batch(rt=[1, 2])), batch(rt=[1, 2], status=["a", "b"])
    with pytest.raises(jq.InputError, match=r"`schema=`: \[outcomes.status\]"):
        model.update(more)
    assert len(model.update(more, schema=jq.Schema(ignore=("status",))).update(more).data.calls) == 6


def test_an_update_names_what_it_ignored_and_what_got_no_value(notes):
    fitted(batch(rt=[1, 2], tp=[3, 4])).update(batch(rt=[1, 2], speed=[3, 4]))
    assert "ignored columns: speed" in notes.text
    assert "no value of: tp" in notes.text


def test_a_split_takes_the_calls_of_its_pairs_along():
    data = jq.read(Path(__file__).parents[2] / "data/probes.csv")
    parts = jq.split(data, test=0.3)
    assert sum(len(part.calls) for part in parts) == len(data.calls)
    for part in parts:
        again = jq.Measurements.of(part.calls, part.attributes, part.schema)
        pd.testing.assert_frame_equal(again.frame(), part.frame())


@pytest.mark.parametrize(("aggregate", "tolerance"), [("median", 0.03), ("mean", 1e-9), ("p95", 0.06)])
def test_a_long_log_is_bounded_and_keeps_its_figures(monkeypatch, aggregate, tolerance):
    monkeypatch.setattr(summaries, "MAX_ROWS", 1000)
    random, size = np.random.default_rng(0), 20_000
    log = pd.DataFrame({"user": "a", "service": random.choice(list("uvwxyz"), size), "time": np.arange(size)})
    log = log.assign(rt=random.lognormal(3, 0.5, size), status=random.choice([200, 503], size, p=[0.9, 0.1]))
    model = fitted(log[:4000], aggregate=aggregate)
    for end in range(8000, size + 1, 4000):
        model = model.update(log[:end])  # a growing file, most of which is summed up already
    calls = model.data.calls
    assert len(calls) <= 1000
    assert (calls.count.sum(), calls.failures) == pytest.approx((size, (log.status == 503).sum()))
    assert set(range(size - 100, size)) <= set(calls.time[calls.count == 1])
    np.testing.assert_allclose(model.data.values, jq.read(log, aggregate=aggregate).values, rtol=tolerance)
