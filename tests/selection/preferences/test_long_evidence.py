"""Evidence with too many pairs to list gives the results of a plain list of them."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import nnls

from jqsp_jax.selection.preferences import conflicts, make_net, reweight, save_net


def case(rows, size, noise=0.0):
    """A net with equal weights, candidates, their violations, and ranks by other weights."""
    rng = np.random.default_rng(0)
    names = [f"x{axis}" for axis in range(size)]
    net = make_net({"attributes": {name: {"rules": [{"prefer": [0, 1, 2], "by": [1, 1]}]} for name in names}})
    found = rng.integers(3, size=(rows, size))
    truth = found @ rng.dirichlet(np.full(size, 3)) + rng.normal(0, noise, rows)
    table = pd.DataFrame(found, columns=names).reset_index(names="service")
    return net, table, found, table[["service"]].assign(rank=truth.round(1))


def every_pair(found, ranking):
    ranks = ranking["rank"].to_numpy()
    preferred, other = np.nonzero(ranks[:, None] < ranks)
    return preferred, other, found[other] - found[preferred]


def mixed(rows):
    return rows[(rows < 0).any(axis=1) & (rows > 0).any(axis=1)]


@pytest.mark.parametrize("noise", [0, 0.1])
def test_the_linear_method_reaches_the_optimum_over_all_pairs(noise):
    net, table, found, ranking = case(1400, 7, noise)
    kept = ((ranking["rank"] * 10).round() % 2 == 0).to_numpy()  # ranks far enough apart for the margin
    found, ranking = found[kept], ranking[kept]
    assert len(np.unique(found, axis=0)) > 512
    adjustment = reweight(net, table, ranking=ranking)
    weights, rows = adjustment.net.weight_vector, np.unique(mixed(every_pair(found, ranking)[2]), axis=0)
    assert adjustment.feasible == (not noise)
    # At an optimum, the gradient is a positive combination of the active constraints' normals.
    gradient, normals = weights - net.weight_vector, [np.ones(7), -np.ones(7)]
    if adjustment.feasible:
        assert (rows @ weights).min() > 0.01 - 1e-9
        normals += list(rows[rows @ weights < 0.01 + 1e-8])
    else:
        gradient = (gradient - 1000 * np.maximum(0, 0.01 - rows @ weights) @ rows) / (1000 * len(rows))
    assert nnls(np.transpose(normals), gradient)[1] < 1e-7


def test_back_propagation_reaches_the_optimum_over_all_pairs():
    net, table, found, ranking = case(700, 7, noise=0.1)
    weights = reweight(net, table, ranking=ranking, method="backprop").net.weight_vector
    rows = mixed(every_pair(found, ranking)[2])
    gradient = -10 / (1 + np.exp(10 * rows @ weights)) @ rows + 0.1 * (weights - net.weight_vector)
    assert np.ptp(gradient) / len(rows) < 1e-4


@pytest.mark.parametrize("size", [3, 7])
def test_choices_among_all_candidates_equal_choices_that_list_them(size):
    net, table, _, ranking = case(700, size)
    chosen = ranking.nsmallest(20, "rank").service
    alone = reweight(net, table, choices=chosen.to_frame("chosen"))
    listed = reweight(net, table, choices=[(one, table.service) for one in chosen])
    assert alone.weights == pytest.approx(listed.weights, abs=1e-4)
    assert alone.conflicts_before.equals(listed.conflicts_before)


def test_conflicts_are_all_counted_and_the_first_are_listed(jqsp, files, notes):
    net, table, found, ranking = case(800, 3, noise=5)
    preferred, other, rows = every_pair(found, ranking)
    is_conflict = rows.any(axis=1) & (rows.sum(axis=1) <= 0)
    listed = conflicts(net, table, ranking=ranking)
    assert listed.attrs["count"] == is_conflict.sum() > len(listed) == 100_000
    np.testing.assert_array_equal(listed.preferred.astype(int), preferred[is_conflict][:100_000])
    np.testing.assert_array_equal(listed.other.astype(int), other[is_conflict][:100_000])
    assert f"first 100,000 pairs are listed of conflicts ({is_conflict.sum():,})" in notes.text

    save_net(net, "net.toml")
    table.to_csv("table.csv", index=False)
    ranking.to_csv("order.csv", index=False)
    report = jqsp("reweight", "net.toml", "table.csv", "--ranking", "order.csv", "-o", "net.toml").stdout
    assert f"{len(rows)} pairs: {is_conflict.sum()} before" in report
    assert f"disagree: {(rows.any(axis=1) & (rows <= 0).all(axis=1)).sum()}." in report


@pytest.mark.slow
def test_memory_is_far_below_a_number_for_each_pair():
    net, table, _, ranking = case(6000, 30)
    tracemalloc.start()
    adjustment = reweight(net, table, ranking=ranking)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert adjustment.counts["conflicts_after"] < adjustment.counts["conflicts_before"] / 10
    assert peak < 8 * adjustment.pairs
