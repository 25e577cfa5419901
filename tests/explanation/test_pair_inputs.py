"""The inputs of QoS rules, and the measurements listed for a pair."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from jqsp_jax.datasets.simulator import simulate
from jqsp_jax.explanation.attribute_scale import AttributeScale
from jqsp_jax.explanation.leave_one_out import group_statistic
from jqsp_jax.explanation.nearest_measurements import nearest_measurements
from jqsp_jax.explanation.pair_inputs import pair_inputs
from jqsp_jax.reading import read

PROBES = pd.DataFrame(
    [
        *[("ann", "a1", 4.0), ("bea", "a1", 1.0), ("cat", "a1", 1.0)],
        *[("bea", "a2", 2.0), ("cat", "a2", 8.0)],
        *[("ann", "b1", 5.0), ("bea", "b1", 5.0), ("cat", "b1", 5.0)],
        *[("ann", "b2", 9.0), ("bea", "b2", 9.0), ("cat", "b2", 9.0)],
    ],
    columns=["user", "service", "rt"],
)
USERS = pd.DataFrame(
    {
        "user": ["ann", "bea", "cat"],
        "country": ["FR", "FR", "US"],
        "latitude": [0, 0, 10],
        "longitude": [90, 80, 0],
    }
)
SERVICES = pd.DataFrame(
    {
        "service": ["a1", "a2", "b1", "b2", "b3"],
        "provider": list("aabbb"),
        "country": ["FR", "FR", "US", "US", "US"],
    }
).assign(latitude=0.0, longitude=0.001)


@pytest.fixture(scope="module")
def data():
    return read(PROBES, users=USERS, services=SERVICES)


def inputs_of(data, user, service):
    available = pair_inputs(data, data.users.rows([user]), data.services.rows([service]))
    return {one.name: one.in_units(compute()[0]) for one, compute in available.items()}


@given(st.lists(st.tuples(st.integers(-1, 3), st.sampled_from([0, 1, 1, 2.5, 70, np.nan])), min_size=1))
def test_typical_values_match_a_plain_loop(rows):
    keys, values = (np.array(column) for column in zip(*rows, strict=True))
    wanted, own = np.r_[keys, -1:5], np.r_[0 : len(keys), [-1] * 6]
    for statistic in ("median", "mean"):
        groups = [
            (keys == key) & (key >= 0) & (np.arange(len(keys)) != row)
            for key, row in zip(wanted, own, strict=True)
        ]
        expected = [pd.Series(values[group], dtype=float).dropna().agg(statistic) for group in groups]
        assert_allclose(group_statistic(statistic, keys, values.astype(float), wanted, own), expected)


def test_inputs_worked_by_hand(data):
    expected = {
        "service's median rt": 4,  # between 2 and 8, on the log scale
        "service's mean rt": 5,
        "user's median rt": 5,
        "user's rt factor on this provider": 4,  # four times the usual on a1, and the usual elsewhere
        "distance in km": 10_007.4,
        "same country": 1,
    }
    found = inputs_of(data, "ann", "a2")
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-4)


def test_a_cold_service_takes_its_providers_level(data):
    assert inputs_of(data, "ann", "b3")["service's mean rt"] == pytest.approx(7)


def test_no_input_depends_on_the_pairs_own_value():
    data = simulate(12, 30, 0.3)
    for row in (0, 17, len(data) - 1):
        values = data.values.copy()
        values[row] *= 50
        pair = data.users.ids[data.user[row]], data.services.ids[data.service[row]]
        assert inputs_of(replace(data, values=values), *pair) == pytest.approx(inputs_of(data, *pair))


def test_a_predicted_time_below_zero_still_has_a_log(data):
    assert_allclose(AttributeScale(data).transform(np.array([[-3.0], [0.5]])), np.log([[1], [0.5]]))


def closest(data, user, service):
    return nearest_measurements(data, data.users.rows([user])[0], data.services.rows([service])[0])


def test_the_closest_measurements_come_first(data):
    table = closest(data, "ann", "a2")
    assert set(zip(table.user[:2], table.service[:2], table.rt[:2], strict=True)) == {
        ("ann", "a1", 4),
        ("bea", "a2", 2),
    }
    assert "a user of the same country, this service" in list(table.relation[:2])
    assert closest(data, "ann", "a1").iloc[0].tolist() == ["ann", "a1", "this user, this service", 4]


def test_without_context_only_the_pairs_own_row_and_column_bear_on_it(data):
    table = closest(data.without_context(), "ann", "a2")
    assert len(table) == 5
    assert ((table.user == "ann") | (table.service == "a2")).all()
