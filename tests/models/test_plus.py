import inspect
from dataclasses import asdict, replace
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from devices import assert_same_gradients, compiled
from gradients import as_float64, check_gradients

import jqsp_jax as jq
from jqsp_jax.core.attributes import Attribute
from jqsp_jax.core.splits import hold_out, split_cold
from jqsp_jax.graph.build import with_edges
from jqsp_jax.graph.neighbourhoods import locate_edges
from jqsp_jax.models.jqsp_plus import ensemble
from jqsp_jax.models.jqsp_plus.context import choose_context, index_measurements
from jqsp_jax.models.jqsp_plus.task import PlusData, PlusTask, _draw_training_rows
from jqsp_jax.models.migrations.jqsp_plus import upgrade_state
from jqsp_jax.models.pool.scaling import find_bounds, fit_scale, standardise_bounds
from jqsp_jax.nn.jqsp_plus.constants import DEFAULT_CONSTANTS, PlusConstants
from jqsp_jax.nn.jqsp_plus.network import PlusNetwork
from jqsp_jax.nn.shard import ONE_DEVICE
from jqsp_jax.storage import load_tree
from jqsp_jax.training.steps import gradient

KEY = jax.random.PRNGKey(0)
TASK = PlusTask(
    PlusNetwork(width=8, layers=1, raters=4, siblings=3, mixture=2),
    batch=15,
    rate=0.01,
    decay=0,
    hidden_users=0.05,
    hidden_services=0.05,
)
SMALL = {"width": 32, "layers": 1, "passes": 25, "members": 1, "parts": "network"}
FORMAT_1 = Path(__file__).parent / "saved" / "jqsp-plus.jqsp"


def prepared(data):
    scale = fit_scale(data)
    graph = index_measurements(data, scale, choose_context(data)).graph
    inputs = jax.device_put(
        PlusData.of(graph, hold_out(data, 0.1, 0), standardise_bounds(scale, find_bounds(data, scale)))
    )
    return inputs, jax.jit(TASK.initialise)(KEY, inputs)


@pytest.fixture(scope="module")
def tiny():
    return prepared(jq.simulate(12, 20, 0.5, seed=1))


@pytest.fixture(scope="module")
def pairs():
    return jq.split(jq.simulate(50, 160, seed=0, attributes=("rt", "tp", "reliability")), density=0.3, seed=0)


@pytest.fixture(scope="module")
def model(pairs):
    return jq.fit(pairs[0], **SMALL)


def first_step(inputs, shard=ONE_DEVICE, task=TASK):
    shared, batches = task.sample(KEY, inputs, shard)
    return shared, jax.tree.map(lambda x: x[0], batches)


def test_the_gradient_of_the_objective_matches_finite_differences(tiny):
    inputs, variables = tiny
    step = as_float64(jax.jit(first_step)(inputs))

    def objective(params):
        return TASK.loss({"params": params}, *jax.tree.map(jnp.asarray, step), KEY, ONE_DEVICE)[0]

    check_gradients(objective, variables["params"])


def test_a_training_prediction_has_no_gradient_in_its_own_pair_or_in_a_validation_pair(tiny):
    inputs, variables = tiny

    def predictions(values):
        graph = with_edges(inputs.graph, value=values)
        ((graph, *_), statistics), batch = first_step(inputs._replace(graph=graph))
        mixture = TASK.network.apply(
            variables, graph, statistics, locate_edges(graph, batch.edges), batch.cells
        )
        return sum(part.sum() for part in mixture), batch.edges

    slopes, targets = jax.jit(jax.grad(predictions, has_aux=True))(inputs.graph.edges["value"])
    slopes, validation = np.asarray(slopes), np.asarray(inputs.validation)
    assert not slopes[targets].any()
    assert not slopes[validation[validation < len(slopes)]].any()
    assert slopes.any(axis=1).sum() > 50


@pytest.mark.slow
def test_two_devices_divide_the_work_and_give_the_raw_gradient_of_one():
    task = replace(TASK, batch=255)
    inputs, variables = prepared(jq.simulate(40, 50, 0.9, seed=1))

    def step(shard, inputs, variables):
        return gradient(task, shard, variables, *first_step(inputs, shard, task), KEY)

    steps = [compiled(step, count, inputs, variables) for count in (1, 2)]
    assert_same_gradients(steps)
    one, two = (step.cost_analysis()["flops"] for step, _ in steps)
    assert two / one < 0.6


def test_every_edge_of_a_large_graph_can_be_a_target():
    # Scaled floats would reach only the even places.
    edges = np.arange(2**24, dtype=np.int32)
    data = PlusData(SimpleNamespace(edges={"mask": edges}), edges, None, None)
    places = np.asarray(_draw_training_rows(KEY, jax.random.uniform(KEY, (40_000,)), data))
    np.testing.assert_allclose(np.bincount(places % 4), 10_000, rtol=0.05)
    np.testing.assert_allclose(np.bincount(places // 2**22), 10_000, rtol=0.05)


def test_the_largest_graph_that_scales_floats_is_drawn_from_evenly():
    edges, count = np.arange(2**18), 2**18 - 1000
    data = PlusData(
        SimpleNamespace(edges={"mask": edges}), np.where(edges < count, edges, len(edges)), None, None
    )
    every_float = jnp.arange(2**23) / 2**23
    chances = np.bincount(_draw_training_rows(KEY, every_float, data)) / 2**23
    np.testing.assert_allclose(chances, np.full(count, 1 / count), rtol=1 / 32)


def test_it_beats_each_services_mean(model, pairs):
    ours, baseline = (jq.evaluate(m, pairs[1]) for m in (model, jq.fit(pairs[0], "imean")))
    assert (ours.mae[["rt", "tp"]] < 0.8 * baseline.mae[["rt", "tp"]]).all()
    assert ours.rmse["reliability"] < 1.05 * baseline.rmse["reliability"]


def is_covered(model, test, level):
    """Whether each pair's response time and throughput lie in their intervals."""
    forecast = model.forecast(test.user, test.service, level)
    inside = (forecast.low <= test.values) & (test.values <= forecast.high)
    return inside[~np.isnan(test.values[:, :2]).any(axis=1), :2]


# Only 360 pairs calibrate the model, so each tolerance is three to four binomial standard errors.
@pytest.mark.parametrize(("level", "tolerance"), [(0.5, 0.08), (0.8, 0.07), (0.95, 0.04)])
def test_intervals_cover_their_level(model, pairs, level, tolerance):
    coverage = jq.evaluate(model, pairs[1], level=level).coverage
    np.testing.assert_allclose(coverage[["rt", "tp"]], level, atol=tolerance)
    # Most reliabilities are exactly 1, and an interval holds all of those or none, so it may cover more.
    assert coverage["reliability"] > level - tolerance


@pytest.mark.parametrize("side", ["user", "service"])
def test_intervals_cover_cold_pairs(model, pairs, side):
    # No weight belongs to a node, so one that loses its measurements is as new. Few nodes go at a time, to
    # keep the graph as dense as it was, and the draws are pooled because one node's pairs err together.
    train, test = pairs
    covered = []
    for seed in range(4):
        cold = replace(model, data=split_cold(train, side, 0.2, seed)[0])
        asked = test.take(cold.cold(side)[getattr(test, side)])
        covered.append(is_covered(cold, asked, 0.8))
    # The validation pairs are not cold, so the calibration holds less closely here.
    np.testing.assert_allclose(np.concatenate(covered).mean(axis=0), 0.8, atol=0.12)


def test_an_update_keeps_the_coverage(model, pairs):
    more, test = jq.split(pairs[1], test=0.8, seed=0)  # about half as many pairs again
    updated = model.update(more)
    assert len(updated.data) == len(model.data) + len(more)
    coverage = is_covered(updated, test, 0.8).mean(axis=0)
    np.testing.assert_allclose(coverage, is_covered(model, test, 0.8).mean(axis=0), atol=0.04)


def test_predictions_lie_in_their_intervals_and_within_true_bounds(model, pairs):
    _, test = pairs
    point, mean, low, high = model.forecast(test.user, test.service)
    assert (low[:, :2] > 0).all()
    assert ((low <= point) & (point <= high)).all()
    assert ((low[:, 2] >= 0) & (high[:, 2] <= 1)).all()
    np.testing.assert_allclose(point[:, 2], mean[:, 2])
    np.testing.assert_allclose(point, model.score(test.user, test.service), rtol=1e-5)


@pytest.mark.slow
def test_units_scale_the_predictions(model, pairs):
    train, test = pairs
    scaled = jq.fit(replace(train, values=train.values * [1000, 1e-3, 1]), **SMALL)
    expected = model.score(test.user, test.service) * [1000, 1e-3, 1]
    np.testing.assert_allclose(scaled.score(test.user, test.service), expected, rtol=1e-4)


def test_new_measurements_count_at_once(model, pairs):
    users = model.data.users.ids
    fast = pd.DataFrame({"user": users[:30], "service": "new", "rt": 0.2})
    asked = pd.DataFrame({"user": users[30:], "service": "new"})
    quick, slow = (model.update(more).predict(asked) for more in (fast, fast.assign(rt=2.0)))
    assert quick.rt.median() < 0.4
    assert slow.rt.median() > 1.2
    assert (quick.cold == "").all()
    assert "new" not in model.data.services.ids


def test_update_takes_measurements_that_were_read_apart(model):
    more = pd.DataFrame({"user": "zoe", "service": model.data.services.ids[:5], "rt": 0.25})
    users = pd.DataFrame({"user": ["zoe"], "country": ["Japan"]})
    apart, direct = model.update(jq.read(more, users=users)), model.update(more, users=users)
    pd.testing.assert_frame_equal(apart.predict(more), direct.predict(more))
    assert (apart.predict(more).rt_measured == 0.25).all()


def test_a_description_improves_a_newcomers_predictions(model, pairs):
    rest, _ = split_cold(pairs[0], "service", 0.25, 0)
    cold = replace(model, data=rest)
    test = pairs[1].take(cold.cold("service")[pairs[1].service])
    blank = rest.services.context.mask(pd.Series(cold.cold("service"), rest.services.ids), axis=0)
    nameless = replace(model, data=replace(rest, services=replace(rest.services, context=blank)))
    described, bare = (
        np.nanmean(np.abs(np.log(m.score(test.user, test.service)[:, 0] / test.values[:, 0])))
        for m in (cold, nameless)
    )
    assert described < 0.95 * bare


@pytest.mark.slow
def test_a_hundred_rows_with_extreme_and_constant_values_give_sensible_predictions():
    data = jq.simulate(10, 20, 0.5, seed=2).without_context()
    size = 10.0 ** np.linspace(-3, 9, 20)[data.service]
    values = np.column_stack([size, np.full(len(data), 7.0), np.where(data.service < 10, 0, 50.0)])
    attributes = Attribute("rt", "time"), Attribute("tp", "rate"), Attribute("errors", "other")
    model = jq.fit(replace(data, values=values, attributes=attributes), effort="quick")
    predicted = model.predict()
    assert predicted.rt.between(1e-3 / 3, 3e9).all()
    assert predicted.rt.corr(pd.Series(np.tile(np.arange(20), 10)), method="spearman") > 0.9
    assert (predicted[["tp", "tp_low", "tp_high"]] == 7).all(axis=None)
    assert (predicted.errors.to_numpy().reshape(10, 20)[:, :10] < 5).mean() > 0.9


@pytest.mark.slow
def test_retuning_the_defaults_leaves_saved_models_alone(model, tmp_path, monkeypatch):
    def predictions(path):
        loaded = jq.load(path)
        return loaded.score(loaded.data.user, loaded.data.service)

    model.save(tmp_path / "new.jqsp")
    paths = [FORMAT_1, tmp_path / "new.jqsp"]
    before = [predictions(path) for path in paths]

    # As a new release would: the fields' defaults change, and so does the default of every argument.
    retuned = jax.tree.map(lambda number: 2 * number + 1, asdict(DEFAULT_CONSTANTS))
    monkeypatch.setattr(
        inspect.unwrap(PlusConstants.__init__),
        "__defaults__",
        tuple(retuned[k] for k in vars(DEFAULT_CONSTANTS)),
    )
    for name, value in retuned.items():
        monkeypatch.setitem(vars(DEFAULT_CONSTANTS), name, value)
    assert asdict(PlusConstants()) == asdict(PlusNetwork().constants) == retuned
    for compiled_function in (
        ensemble._summarise_edges,
        ensemble._summarise_nodes,
        ensemble._pool_cells,
        ensemble._ensemble_mixture,
    ):
        compiled_function.clear_cache()

    for path, expected in zip(paths, before, strict=True):
        np.testing.assert_array_equal(predictions(path), expected)


@pytest.mark.parametrize("name", ["jqsp-plus", "mine:Subclass"])
def test_a_format_1_state_gets_every_constant_and_size_that_a_new_fit_stores(model, name):
    state = upgrade_state(name, load_tree(FORMAT_1, "model").tree["state"])
    assert state.keys() == model.state.keys()
    assert state["scale"].keys() == model.state["scale"].keys()
    old, new = (one["parts"]["network"] for one in (state, model.state))
    assert old.keys() == new.keys()
    for part in "constants", "sizes":
        assert old[part].keys() == new[part].keys()


@pytest.mark.real_data
def test_accuracy_and_coverage_on_the_wsdream_sample(real_data):
    folder = real_data / "wsdream"
    context = {"users": folder / "userlist.txt", "services": folder / "wslist.txt"}
    model = jq.fit(jq.read(folder / "train.csv.gz", attributes=["rt"], **context))
    scores = jq.evaluate(model, folder / "test-rt.csv.gz", weight="weight").loc["rt"]
    assert scores.mae <= 0.325
    assert scores.rmse <= 1.26
    assert 0.88 <= scores.coverage <= 0.92
