import numpy as np
import pytest

from jqsp_jax.core.splits import hold_out, split, split_cold
from jqsp_jax.datasets.simulator import simulate
from jqsp_jax.errors import InputError

DATA = simulate(10, 30, 0.8)


def pairs(data):
    return set(zip(data.user.tolist(), data.service.tolist(), strict=True))


def test_density_follows_the_official_protocol():
    train, test = split(DATA, density=0.1, seed=3)
    assert len(train) == 30  # of all 300 cells, not of the 240 measured
    users, services = set(train.user), set(train.service)
    assert len(services) < 30
    assert pairs(test) == {(u, s) for u, s in pairs(DATA) - pairs(train) if u in users and s in services}
    assert pairs(train) < pairs(split(DATA, density=0.2, seed=3)[0])
    assert pairs(train) == pairs(split(DATA, density=0.1, seed=3)[0]) != pairs(split(DATA, density=0.1)[0])
    assert len(split(DATA, density=0.41)[0]) == 123  # where floating point gives 122.99...


def test_a_test_share_moves_whole_pairs_and_keeps_all_nodes():
    train, test = split(DATA, test=0.25)
    assert (len(test), len(train)) == (round(len(DATA) / 4), len(DATA) - len(test))
    assert pairs(train) | pairs(test) == pairs(DATA)
    np.testing.assert_array_equal(test.values, DATA.lookup(test.user, test.service))
    assert train.services is test.services is DATA.services


@pytest.mark.parametrize(("side", "count"), [("user", 2), ("service", 6)])
def test_cold_nodes_have_no_training_pair(side, count):
    train, test = split_cold(DATA, side, 0.2, 0)
    cold = set(getattr(test, side))
    assert (len(cold), cold & set(getattr(train, side)), len(train) + len(test)) == (count, set(), len(DATA))


def test_hold_out_names_the_number_of_pairs_that_is_enough():
    assert hold_out(DATA, 0.1, 0).sum() == round(0.1 * len(DATA))
    with pytest.raises(InputError, match=r"5 measured pairs are too few .* at least 6"):
        hold_out(DATA.take(range(5)), 0.1, 0)
    assert hold_out(DATA.take(range(6)), 0.1, 0).sum() == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either density"),
        ({"density": 0.1, "test": 0.1}, "either density"),
        ({"density": 5}, "between 0 and 1"),
        ({"density": 0.001}, "none to train on"),
        ({"density": 0.9}, "none to test on"),
        ({"test": 0.2, "seed": -1}, "seed must lie"),
    ],
)
def test_impossible_splits(options, message):
    with pytest.raises(InputError, match=message):
        split(DATA, **options)
