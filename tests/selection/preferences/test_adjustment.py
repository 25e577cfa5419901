import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls

from jqsp_jax.errors import InputError
from jqsp_jax.selection.preferences import (
    conflicts,
    explain,
    load_net,
    reweight,
    save_net,
    select,
    violations,
)
from jqsp_jax.selection.preferences.fit_gradient import fit_network_to_scores, stack_tiles, weight_loss
from jqsp_jax.selection.preferences.fit_qp import is_feasible, nearest_weights
from jqsp_jax.selection.preferences.pattern_pairs import PatternPairs


def ids(digits):
    return [f"sp{digit}" for digit in digits]


USERS_ORDER, UNFITTABLE, OFFER = ids("14853276"), ids("13428756"), ids("234578")


def differences(net, stores, order):
    found = violations(net, stores).set_axis(stores.service).loc[order].to_numpy()
    return np.array([worse - better for better, worse in itertools.combinations(found, 2)])


def as_pairs(rows):
    """Pairs with these differences: each prefers a pattern with no violation."""
    pairs = np.array([(0, other) for other in range(1, len(rows) + 1)])
    return PatternPairs.listed(np.vstack([0 * rows[0], rows]), pairs, np.ones(len(rows), int))


def mixed(rows):
    return rows[(rows < 0).any(axis=1) & (rows > 0).any(axis=1)]


@pytest.mark.parametrize(
    ("method", "weights", "tolerance"),
    [(None, [0.486845, 0.010655, 0.5025], 1e-5), ("backprop", [0.3908, 0.0408, 0.5684], 1e-3)],
)
def test_weights_fitted_to_the_papers_order(storage, stores, method, weights, tolerance):
    adjustment = reweight(storage, stores, ranking=USERS_ORDER, method=method)
    np.testing.assert_allclose(adjustment.net.weight_vector, weights, atol=tolerance)
    assert list(select(adjustment.net, stores).service) == USERS_ORDER
    assert (adjustment.pairs, len(adjustment.conflicts_before), len(adjustment.conflicts_after)) == (28, 7, 0)
    assert adjustment.impossible.empty
    assert adjustment.conflicts_before.equals(conflicts(storage, stores, ranking=USERS_ORDER))


def test_the_loss_that_back_propagation_starts_from(storage, stores):
    rows, stated = mixed(differences(storage, stores, USERS_ORDER)), storage.weight_vector
    assert len(rows) == 11
    pairs = as_pairs(rows)
    loss = weight_loss(np.log(stated), stated, pairs.violations, stack_tiles(pairs))
    assert loss == pytest.approx(71.419526, abs=1e-4)


@pytest.mark.parametrize(
    ("chosen", "weights"),
    [
        ("sp2", [15 / 21, 5 / 21, 1 / 21]),
        ("sp4", [0.706190, 0.217857, 0.075952]),
        ("sp8", [0.269091, 0.548182, 0.182727]),
    ],
)
def test_one_choice(storage, stores, chosen, weights):
    adjustment = reweight(storage, stores, choices=[(chosen, OFFER)], method="linear")
    np.testing.assert_allclose(adjustment.net.weight_vector, weights, atol=1e-5)
    assert adjustment.feasible is True


def test_a_choice_against_the_rules_is_impossible(storage, stores):
    adjustment = reweight(storage, stores, choices=[("sp3", OFFER)], method="linear")
    assert adjustment.conflicts_before.to_numpy().tolist() == [["sp3", "sp2", False], ["sp3", "sp4", True]]
    assert adjustment.conflicts_after.to_numpy().tolist() == [["sp3", "sp4", True]]
    assert adjustment.impossible.equals(adjustment.conflicts_after)


def test_contradictory_choices_get_a_compromise(storage, stores):
    adjustment = reweight(storage, stores, choices=[("sp2", ids("24")), ("sp4", ids("24"))], method="linear")
    assert adjustment.feasible is False
    np.testing.assert_allclose(adjustment.net.weight_vector, [0.706960, 0.219781, 0.073259], atol=1e-5)


@pytest.mark.parametrize("method", ["linear", "backprop", "network"])
def test_evidence_that_says_nothing_changes_nothing(storage, stores, method):
    twins = pd.concat([stores, stores.head(1).assign(service="twin")])
    for evidence in ({"ranking": ["twin", "sp1"]}, {"ranking": ["sp3"]}, {"choices": []}):
        adjustment = reweight(storage, twins, method=method, **evidence)
        assert adjustment.net == storage
        assert adjustment.conflicts_before.empty


def test_a_repeated_choice_counts_each_time(storage, stores):
    for often, seldom in (ids("24"), ids("42")):
        adjustment = reweight(storage, stores, choices=[(often, ids("24"))] * 5 + [(seldom, ids("24"))])
        assert adjustment.method == "backprop"
        assert list(adjustment.conflicts_after.preferred) == [seldom]


@given(st.integers(0, 10**6), st.sampled_from([3, 40, 300]), st.sampled_from([0, 0.1]))
def test_the_linear_method_meets_the_conditions_of_an_optimum(seed, pairs, noise):
    rng = np.random.default_rng(seed)
    stated, truth = rng.dirichlet(np.ones(6), 2)
    rows = rng.integers(-6, 7, (pairs, 6)).astype(float)
    rows *= (np.sign(rows @ truth) * np.where(rng.random(pairs) < noise, -1, 1))[:, None]
    weights, feasible = nearest_weights(stated, as_pairs(rows))
    rows = np.unique(rows, axis=0)
    assert weights.sum() == pytest.approx(1)
    assert weights.min() > 0.001 - 1e-9
    # At an optimum, the gradient is a positive combination of the active constraints' normals.
    gradient, normals = weights - stated, [np.ones(6), -np.ones(6), *np.eye(6)[weights < 0.001 + 1e-8]]
    if feasible:
        assert (rows @ weights).min() > 0.01 - 1e-9
        normals += list(rows[rows @ weights < 0.01 + 1e-8])
    else:
        gradient = (gradient - 1000 * np.maximum(0, 0.01 - rows @ weights) @ rows) / (1000 * pairs)
    assert nnls(np.transpose(normals), gradient)[1] < 1e-6


def test_weights_fit_30_of_the_720_orders_of_the_middle_patterns(storage, stores):
    found = violations(storage, stores).to_numpy()[[1, 2, 3, 4, 6, 7]]
    steps = (np.diff(order, axis=0) for order in itertools.permutations(found))
    assert sum(is_feasible(rows) for rows in steps if (rows > 0).any(axis=1).all()) == 30


def test_the_network_fits_an_order_that_no_weights_can(storage, stores, tmp_path):
    assert not is_feasible(differences(storage, stores, UNFITTABLE))
    assert len(reweight(storage, stores, ranking=UNFITTABLE).conflicts_after) > 0
    adjustment = reweight(storage, stores, ranking=UNFITTABLE, method="network")
    assert adjustment.conflicts_after.empty
    save_net(adjustment.net, tmp_path / "net.toml")
    assert load_net(tmp_path / "net.toml") == adjustment.net
    ranked = select(load_net(tmp_path / "net.toml"), stores)
    assert list(ranked.service) == UNFITTABLE
    np.testing.assert_allclose(ranked.score, select(storage, stores).score, atol=1e-3)
    assert (
        reweight(adjustment.net, stores, ranking=USERS_ORDER).net
        == reweight(storage, stores, ranking=USERS_ORDER).net
    )


def test_the_network_learns_that_order_from_choices(storage, stores):
    log = [(chosen, UNFITTABLE[position:]) for position, chosen in enumerate(UNFITTABLE)]
    net = reweight(storage, stores, choices=log, method="network").net
    assert list(select(net, stores).service) == UNFITTABLE


def test_the_network_separates_services_whose_stated_scores_tie(storage, stores):
    net = replace(storage, weights={"platform": 0.2, "location": 0.6, "provider": 0.2})
    for order in (ids("1246"), ids("1426")):
        assert reweight(net, stores, ranking=order, method="network").conflicts_after.empty


def test_a_networks_effective_weights_and_costs(storage, stores):
    adjustment = reweight(storage, stores, ranking=UNFITTABLE, method="network")
    net, found = adjustment.net, violations(storage, stores).to_numpy()
    slopes = [
        (net.scores(found + step) - net.scores(found - step)).mean() / 2e-6 for step in 1e-6 * np.eye(3)
    ]
    np.testing.assert_allclose(list(adjustment.weights.values()), slopes, atol=1e-6)
    totals = [explain(net, row).cost.sum() for row in stores.to_dict("records")]
    np.testing.assert_allclose(totals, net.scores(found) - net.scores(found[:1]), atol=1e-9)


def test_the_network_with_one_input_fits_20_points_of_a_curve():
    points = np.linspace(-1, 0.9, 20)[:, None]
    curve = (np.sin(2 * np.pi * points) + points).ravel()
    network = fit_network_to_scores(np.ones(1), points, curve)
    assert network.hidden.shape == (1, 15)
    assert np.sqrt(np.mean((network(points) - curve) ** 2)) < 0.02
    between = points[1:] - 0.05
    np.testing.assert_allclose(network(between), (np.sin(2 * np.pi * between) + between).ravel(), atol=0.1)


def table(text):
    header, *rows = (line.split(",") for line in text.split())
    return pd.DataFrame(rows, columns=header)


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        ("ranking", "service sp8 sp4 sp2", "84 82 42"),
        ("ranking", "favourites sp8 sp4", "84"),
        ("ranking", "Rank,Service 10,sp2 2,sp8 2,sp4", "82 42"),
        ("choices", "chosen,offered sp8,sp2|sp8|sp4 sp4,sp4|sp2", "82 84 42"),
        ("choices", "Choice,Service,Chosen a,sp2,0 b,sp4,yes a,sp8,TRUE a,sp4, b,sp2,no", "82 84 42"),
        ("choices", "chosen sp4", "41 42"),
        ("ranking", "order_id,service 30,sp8 20,sp4 10,sp2", "84 82 42"),
        ("ranking", "service,PositionID,place_name sp8,2,Paris sp4,1,Rome", "84"),
        ("ranking", "rank_id,Order,service 1,2,sp4 2,1,sp8", "84"),
        ("choices", "chosen_name,chosen_id,offered Eight,sp8,sp2|sp8", "82"),
        ("choices", "choice_name,choice_id,service,chosen x,1,sp8,1 x,1,sp2,0 x,2,sp4,1 x,2,sp2,0", "82 42"),
        ("choices", "choice,service,chosen_id,picked 1,sp8,0,1 1,sp2,1,0", "82"),
    ],
)
def test_layouts_of_evidence(storage, stores, kind, text, expected):
    found = conflicts(storage, stores, **{kind: table(text)})
    assert sorted(found.preferred.str[2] + found.other.str[2]) == sorted(expected.split())


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        ("ranking", "service sp1 sp2 sp1", "row.*'sp1' is ranked twice"),
        ("ranking", "service sp1 sp9", "row.*unknown service 'sp9'"),
        ("ranking", "sp1 sp2 sp3", "header"),
        ("ranking", "rank,service 1,sp1 ,sp2", "row.*no rank"),
        ("choices", "chosen,offered sp1,sp1|sp2 sp3,sp1|sp2", "row.*'sp3' was chosen but not offered"),
        ("choices", "chosen,offered sp1,sp1;sp2", r"unknown service 'sp1;sp2'.*\|"),
        ("choices", "chosen,offered ,sp1|sp2", "row.*blank"),
        ("choices", "choice_id,offered sp1,sp1|sp2", "needs the columns chosen and offered"),
        ("choices", "chosen,ofered sp1,sp1|sp2", "chosen and offered.*ofered"),
        ("choices", "choice,service,chosen 1,sp1,1 1,sp2,1", "row.*2 chosen"),
        ("choices", "choice,service,chosen 1,sp1,0 1,sp2,0", "row.*0 chosen"),
        ("choices", "choice,service,chosen 1,sp1,1 1,sp2,maybe", "row.*'maybe'"),
    ],
)
def test_faulty_evidence_is_named(storage, stores, kind, text, message):
    with pytest.raises(InputError, match=message):
        reweight(storage, stores, **{kind: table(text)})


def test_faulty_arguments_are_named(storage, stores):
    with pytest.raises(InputError, match="either a ranking or"):
        reweight(storage, stores)
    with pytest.raises(InputError, match="did you mean 'backprop'"):
        reweight(storage, stores, ranking=OFFER, method="back-prop")
    with pytest.raises(InputError, match="'sp1' is listed twice"):
        reweight(storage, pd.concat([stores, stores]), ranking=OFFER)
    many = stores.sample(7000, replace=True, random_state=0).assign(service=range(7000))
    with pytest.raises(InputError, match="24,496,500 pairs"):
        reweight(storage, many, ranking=range(7000))
