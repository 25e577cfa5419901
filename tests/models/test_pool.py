"""The Gaussian process, the coordinates, and the default model's pool of them. All data is simulated."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from gradients import check_gradients
from meshes import log_error, mesh_log, reversed_calls
from scipy.stats import logistic

import jqsp_jax as jq
from jqsp_jax.core.attributes import Attribute
from jqsp_jax.models.coordinates.part import FittedCoordinates, fit_coordinates, update_coordinates
from jqsp_jax.models.coordinates.solver import Delays, batch_loss
from jqsp_jax.models.jqsp_plus.choice import wants_network, wants_other_parts
from jqsp_jax.models.pool.held_out_errors import held_out_errors
from jqsp_jax.models.pool.node_table import NodeTable
from jqsp_jax.models.pool.parts import PartFit
from jqsp_jax.models.pool.scaling import find_bounds, fit_scale, standardise_bounds
from jqsp_jax.models.pool.weighting import weigh
from jqsp_jax.nn import Mixture

# All logs have 24 nodes and 129 to 192 pairs, so that they share their compiled programs.
LOG, TEST, NODES = mesh_log(links=140)


@pytest.fixture(scope="module")
def blind():
    return jq.fit(jq.read(LOG))


@pytest.fixture(scope="module")
def placed():
    return jq.fit(jq.read(LOG, nodes=NODES))


def test_coordinates_find_the_distances_with_no_context(blind):
    assert log_error(jq.fit(blind.data, "imean"), TEST) > 0.35
    assert log_error(jq.fit(blind.data, "coordinates"), TEST) < 0.1
    assert log_error(blind, TEST) < 0.1
    assert blind.inspect()["weights"]["rt"]["gp"] < 0.1


def test_the_process_finds_them_from_positions(placed):
    assert log_error(jq.fit(placed.data, "gp"), TEST) < 0.05
    assert log_error(placed, TEST) < 0.05


@pytest.mark.slow
def test_blocks_predict_about_as_well_as_one_process(placed):
    assert log_error(jq.fit(placed.data, "gp", block=50), TEST) < 0.08


def test_a_throughput_is_the_inverse_of_a_delay(blind):
    rates = jq.fit(jq.read(LOG.assign(tp=1000 / LOG.rt).drop(columns="rt")), "coordinates").predict(TEST).tp
    np.testing.assert_allclose(1000 / rates, jq.fit(blind.data, "coordinates").predict(TEST).rt, rtol=0.02)


@pytest.mark.parametrize("nodes", [None, NODES], ids=["blind", "placed"])
def test_a_call_tells_about_the_way_back_even_on_an_odd_link(nodes):
    log = LOG.copy()
    log.loc[0, "rt"] = 0.1 * log.rt[0]
    model = jq.fit(jq.read(pd.concat([log, reversed_calls(log[100:])]), nodes=nodes))
    np.testing.assert_allclose(model.predict(reversed_calls(log[:1])).rt, log.rt[0], rtol=0.2)
    assert log_error(model, reversed_calls(log[1:100])) < 0.01


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_cover_their_level_over_several_meshes(level):
    covered = []
    for seed in range(4):
        log, test, _ = mesh_log(links=140, seed=seed, noise=0.1)
        predicted = jq.fit(jq.read(log), "coordinates").predict(test, level=level, allow_unknown=True)
        covered.append(test.rt.between(predicted.rt_low, predicted.rt_high))
    assert pd.concat(covered).mean() == pytest.approx(level, abs=0.06)


def test_a_newcomer_is_placed_by_its_position_and_then_by_its_calls(blind, placed):
    calls = pd.concat([LOG, TEST, reversed_calls(LOG), reversed_calls(TEST)], ignore_index=True)
    calls = calls[calls.user == "site-5"].assign(user="new")
    described = placed.described(users=NODES[5:6].assign(node="new"))
    assert log_error(described, calls) < 0.12
    assert log_error(blind, calls) > 0.2
    updated = blind.update(calls[:10])
    assert log_error(updated, calls[10:]) < 0.12
    assert log_error(updated, reversed_calls(calls[10:])) < 0.12


def test_a_prediction_can_leave_the_measured_range():
    everything = pd.concat([LOG, TEST]).sort_values("rt", ignore_index=True)
    shortest = everything[:200].sample(140, random_state=0)
    predicted = jq.fit(jq.read(shortest, nodes=NODES)).predict(everything[-10:])
    assert (predicted.rt > 1.15 * shortest.rt.max()).all()


@pytest.mark.parametrize("factor", [20, 1e5])
def test_one_wild_value_leaves_the_other_means_alone(placed, factor):
    wild = jq.fit(jq.read(LOG.assign(rt=LOG.rt * np.where(LOG.index == 3, factor, 1)), nodes=NODES))
    change = np.abs(np.log(wild.predict(TEST).rt_mean / placed.predict(TEST).rt_mean))
    assert change.mean() < 0.03


@pytest.mark.parametrize(
    ("attribute", "values", "expected"),
    [
        (Attribute("rt", "time"), [1, 2, 3, 4, 5, 6], [0.01, 600]),
        (Attribute("rt", "time"), [0.1, 0.2, 0.3, 20, 20, 20], [0.001, 20]),
        (Attribute("up", "share"), [0.5, 0.6, 0.7, 0.8, 0.9, 0.9], [0, 1]),
        (Attribute("up", "share"), [50, 60, 70, 80, 90, 99], [0, 100]),
        (Attribute("stars", "rating"), [1, 2, 3, 4, 5, 5], [1, 5]),
    ],
)
def test_only_true_bounds_confine_predictions(attribute, values, expected):
    data = replace(jq.read(LOG[:6]), attributes=(attribute,), values=np.array(values, float)[:, None])
    np.testing.assert_allclose(find_bounds(data, fit_scale(data))[:, 0], expected)


def test_a_stated_time_out_is_a_bound():
    data = jq.read(LOG, timeout=500)
    assert find_bounds(data, fit_scale(data))[1, 0] == 500


def test_a_bound_that_an_update_exceeds_moves_only_to_the_new_value():
    limit = LOG.rt.quantile(0.8)
    model = jq.fit(jq.read(LOG.assign(rt=LOG.rt.clip(upper=limit))), "coordinates")
    updated = model.update(TEST[:1].assign(rt=1.02 * limit))
    assert updated.predict(TEST).rt_high.max() == pytest.approx(1.02 * limit)


def test_the_two_sides_of_a_mesh_may_use_one_name_for_two_kinds_of_column():
    users = NODES.assign(size=np.arange(24) * 1.5)[:20]
    services = NODES.assign(size=["large", "small"] * 12)
    data = jq.read(LOG, users=users, services=services, schema=jq.Schema(mesh=True))
    merged, _ = NodeTable(data).described("user")
    assert np.isnan(merged.numbers()["size"]).sum() == 4


def test_the_service_median_never_sees_the_value_that_it_predicts():
    data = jq.read(pd.DataFrame({"user": "a", "service": ["x", "y"], "rt": [1, 4]}))
    (error,) = held_out_errors(data, np.arange(2), data.values)
    assert error.service_median == pytest.approx(3)
    assert held_out_errors(data.take(np.array([True, False])), np.arange(1), data.values[:1]) == []


def test_the_weights_recover_the_shares_of_a_known_mixture():
    random = np.random.default_rng(0)
    values = logistic.rvs(np.where(random.random((2000, 1)) < 0.25, -2.0, 2.0), 0.5, random_state=random)
    parts = {
        name: Mixture(*np.full((2000, 1, 1, 3), [0, centre, 0.5], np.float32).transpose(3, 0, 1, 2))
        for name, centre in (("low", -2), ("high", 2), ("wrong", 9))
    }
    weights = weigh(
        {name: PartFit({}, np.arange(2000), part, []) for name, part in parts.items()},
        values,
        np.array([[-99.0], [99]], np.float32),
    )
    np.testing.assert_allclose(np.ravel(list(weights.values())), [0.25, 0.75, 0], atol=0.03)


def test_the_held_out_coordinates_of_a_link_do_not_depend_on_its_values():
    data = jq.read(pd.concat([LOG, reversed_calls(LOG[:1])]))
    scale = fit_scale(data)
    state = fit_coordinates(data, scale, standardise_bounds(scale, find_bounds(data, scale)), seed=0).state
    link = set(LOG.iloc[0, :2])
    is_link = (data.frame().user.isin(link) & data.frame().service.isin(link)).to_numpy()
    changed = replace(data, values=data.values * np.where(is_link, 0.3, 1)[:, None])
    before, after = (
        FittedCoordinates(update_coordinates(state, one, scale), one, scale).held_out(one.user, one.service)
        for one in (data, changed)
    )
    assert is_link.sum() == 2
    np.testing.assert_array_equal(before[is_link], after[is_link])
    assert (before != after).mean() > 0.5


def test_the_gradient_of_the_coordinates_matches_finite_differences():
    random = np.random.default_rng(0)
    shapes = {"offset": (4, 5, 2), "log_height": (4, 2), "log_stretch": (1, 1, 2)}
    params = {name: random.normal(0, 0.3, shape) for name, shape in shapes.items()}
    delays = Delays(
        jnp.array([0, 1, 2, 3]), jnp.array([1, 2, 3, 1]), random.normal(size=4), random.random((4, 2)) < 0.8
    )
    check_gradients(lambda params: batch_loss(params, jnp.eye(4, 3), delays, 0.3, 2), params)


def test_the_line_of_trust_is_near_the_true_error(blind, placed):
    (error,) = placed.predictor.held_out_errors(placed.state)
    true = np.expm1(np.abs(np.log(placed.predict(TEST).rt / TEST.rt)).median())
    medians = TEST.service.map(LOG.groupby("service").rt.median())
    assert error.model == pytest.approx(true, rel=0.35)
    assert error.service_median == pytest.approx(
        np.expm1(np.abs(np.log(medians / TEST.rt)).median()), rel=0.35
    )
    assert f"rt {error.model:.1%} (the service median: {error.service_median:.0%})" in placed.trust()
    assert "Positions" in blind.trust()
    assert "Positions" not in placed.trust()


def test_fit_ends_with_that_line(jqsp, blind, tmp_path):
    LOG.to_csv(tmp_path / "log.csv", index=False)
    assert (
        jqsp("fit", tmp_path / "log.csv", "-o", tmp_path / "m.jqsp").stderr.splitlines()[-1] == blind.trust()
    )


def test_the_data_decides_which_parts_are_fitted(blind):
    assert "network" not in blind.state["parts"]
    large = jq.simulate(100, 400)
    assert not wants_other_parts(large, "standard")
    assert wants_other_parts(replace(large, schema=jq.Schema(mesh=True)), "standard")

    middle = jq.simulate(20, 50, attributes=["rt"])
    scale = fit_scale(middle)
    for log_error_of_others, expected in (0.05, False), (0.3, True):
        location = scale.transform(middle.values * np.exp(log_error_of_others))[..., None]
        other = PartFit({}, np.arange(len(middle)), Mixture(0 * location, location, 0 * location + 1), [])
        assert wants_network(middle, "standard", scale, [other]) == expected


@pytest.mark.slow
def test_beside_the_network_a_call_still_tells_about_the_way_back():
    data = jq.read(pd.concat([LOG, reversed_calls(LOG[120:]).assign(rt=lambda log: 1.02 * log.rt)]))
    model = jq.fit(data, parts="network", width=8, layers=1, raters=4, siblings=2, passes=4, members=1)
    assert log_error(model, reversed_calls(LOG[:120])) < 0.02 < log_error(model, TEST) < 0.7


@pytest.mark.slow
@pytest.mark.parametrize("rows", [1, 2, 5])
def test_a_handful_of_pairs_is_enough(rows):
    predicted = jq.fit(jq.read(LOG[:rows])).predict()
    assert ((predicted.rt_low <= predicted.rt) & (predicted.rt <= predicted.rt_high)).all()
    assert predicted.rt.between(LOG.rt[:rows].min() / 3, 3 * LOG.rt[:rows].max()).all()
    assert (predicted.rt_high > 1.2 * predicted.rt_low).all()


@pytest.mark.slow
def test_without_the_network_a_service_with_no_description_does_no_worse_than_with_no_context():
    errors = []
    for seed in range(6):
        train, test = jq.split(jq.simulate(30, 100, seed=seed, attributes=["rt"]), density=0.2, seed=seed)
        is_bare = np.arange(100) % 10 == 0
        context = train.services.context.mask(pd.Series(is_bare, train.services.ids), axis=0)
        partly = replace(train, services=replace(train.services, context=context))
        asked = test.take(is_bare[test.service]).frame()
        errors.append(
            [
                log_error(jq.fit(data, parts="gp coordinates"), asked)
                for data in (partly, train.without_context())
            ]
        )
    described, plain = np.mean(errors, axis=0)
    assert described <= plain


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("network", "best_peer"), [("intercloud-rt", 0.088), ("skyplane-rt", 0.223), ("block-450", 0.371)]
)
def test_the_default_keeps_up_with_the_best_peer_on_real_networks(real_data, network, best_peer):
    folder = real_data / "networks" / network
    context = {side: path for side in ("users", "services") if (path := folder / f"{side}.csv").exists()}
    model = jq.fit(jq.read(folder / "train.csv", **context))
    test = pd.read_csv(folder / "test.csv")
    assert log_error(model, test) < 1.05 * best_peer
    assert 0.85 < jq.evaluate(model, test).coverage.item() < 0.95
