"""The predictor, its ablations and its examples. Most tests share one size, and so one compilation."""

import runpy
from dataclasses import replace
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import optax
import pandas as pd
import pytest
from jqsp_cases import predict

import jqsp_jax as jq
from jqsp_jax.core.column_names import SIDES
from jqsp_jax.core.splits import hold_out
from jqsp_jax.graph.build import build_graph
from jqsp_jax.models.jqsp.predictor import Jqsp
from jqsp_jax.models.registry import find_predictor
from jqsp_jax.nn.jqsp.gates import l0_penalty
from jqsp_jax.nn.jqsp.loss import mean_loss, take_targets
from jqsp_jax.nn.shard import ONE_DEVICE

EXPERIMENTS = Path(__file__).parents[2] / "experiments"
SMALL = {"components": 2, "width": 8, "attention_width": 4, "hidden": (8,), "steps": 300}


@pytest.fixture(scope="module")
def data():
    return jq.simulate(30, 60)


@pytest.fixture(scope="module")
def halves(data):
    return jq.split(data, density=0.5, seed=0)


@pytest.fixture(scope="module")
def model(halves):
    return jq.fit(halves[0], "jqsp", **SMALL)


def everything(model):
    return model.score(*np.divmod(np.arange(30 * 60), 60))


def test_it_learns_a_product_that_neither_sides_mean_explains(data):
    random = np.random.default_rng(0)
    product = random.uniform(1, 4, 30)[data.user] * random.uniform(1, 4, 60)[data.service]
    planted = replace(data, values=np.where(np.isnan(data.values), np.nan, np.c_[product, 1 / product]))
    train, test = jq.split(planted, density=0.5, seed=0)
    error = jq.evaluate(jq.fit(train, "jqsp", **SMALL), test).rmse
    for name in ("umean", "imean"):
        assert (error < 0.8 * jq.evaluate(jq.fit(train, name), test).rmse).all()


def test_a_split_and_a_seed_fix_the_model_whatever_the_test_values(data, model, halves):
    in_training = ~np.isnan(halves[0].lookup(data.user, data.service)).all(axis=1, keepdims=True)
    changed = replace(data, values=np.where(in_training, data.values, 1e3 * data.values))
    again = jq.fit(jq.split(changed, density=0.5, seed=0)[0], "jqsp", **SMALL)
    np.testing.assert_allclose(everything(again), everything(model), rtol=1e-5)


def test_a_prediction_ignores_the_values_in_the_table_of_pairs(model, halves):
    pairs = halves[1].frame()
    changed = pairs.assign(rt=1e3 * pairs.rt, tp=1e3 * pairs.tp)
    assert model.predict(changed).equals(model.predict(pairs[["user", "service"]]))


def test_validation_values_reach_no_training_step(halves):
    train = halves[0]
    complete = ~np.isnan(train.values).any(axis=1)
    held_out = hold_out(train, 0.05, 0)

    def history(reordered):
        # Reordering keeps the range and the mean, which set the scale and the initial bias.
        values = train.values.copy()
        values[reordered] = values[reordered][::-1]
        fitted = jq.fit(replace(train, values=values), "jqsp", **SMALL | {"steps": 10})
        return pd.DataFrame(fitted.history)

    assert len(np.unique(train.values[complete & held_out, 0])) > 20
    original = history(np.zeros(len(train), bool))
    other_validation = history(complete & held_out)
    other_training = history(complete & ~held_out)
    np.testing.assert_allclose(other_validation.loss, original.loss, rtol=1e-4)
    assert not np.allclose(other_training.loss, original.loss, rtol=1e-3)


def test_a_fitted_model_predicts_as_the_dense_equations_do(model, halves):
    train, test = halves
    low = np.nanmin(train.values, axis=0)
    span = np.nanmax(train.values, axis=0) - low
    graph = build_graph(train, (train.values - low) / span)
    pairs = test.user[::9], test.service[::9]
    scaled = predict(model.state["variables"]["params"], graph, *pairs)
    np.testing.assert_allclose((model.score(*pairs) - low) / span, scaled.clip(0, 1), atol=1e-5)


def test_a_fitted_model_has_the_loss_of_the_dense_equations(model):
    """Checks in NumPy what the PyTorch port checks: the objective at trained weights, with no noise."""
    graph = model.predictor.prepare(model.data, seed=0).graph
    variables = model.state["variables"]
    edges = np.arange(0, len(model.data), 5)

    @jax.jit
    def error_and_penalty(variables, graph, edges):
        visible, targets = take_targets(graph, edges)
        predicted = model.predictor.network(2).apply(variables, visible, targets.user, targets.service)
        return mean_loss(predicted, targets), l0_penalty(variables["params"])

    value, mask = graph.edges["value"], graph.edges["mask"]
    seen = mask.copy()
    seen[edges] = False
    visible = graph.plain._replace(edges={"value": value, "mask": seen})
    predicted = predict(variables["params"], visible, model.data.user[edges], model.data.service[edges])
    error = np.mean((predicted - value[edges])[mask[edges]] ** 2)
    encoder = variables["params"]["encoder"]
    log_alpha = np.hstack([encoder[f"{side}_decomposer"]["gates"]["log_alpha"] for side in SIDES])
    penalty = np.mean(1 / (1 + np.exp(-log_alpha - 2 / 3 * np.log(11))))
    np.testing.assert_allclose(error_and_penalty(variables, graph, edges), [error, penalty], rtol=1e-4)


def test_a_further_fit_at_the_same_density_compiles_nothing(data, model, caplog):
    before = everything(model)
    with jax.log_compiles():
        after = everything(jq.fit(jq.split(data, density=0.5, seed=1)[0], "jqsp", **SMALL | {"steps": 20}))
    assert "Compiling" not in caplog.text
    assert not np.allclose(before, after)


def test_a_prediction_does_not_depend_on_its_chunk(model):
    pairs = np.divmod(np.arange(5000) % (30 * 60), 60)
    np.testing.assert_allclose(
        model.score(*pairs)[-3:], model.score(*(side[-3:] for side in pairs)), rtol=1e-6
    )


def test_a_constant_attribute_and_an_isolated_service(halves):
    train = halves[0]
    values = np.where([True, False], train.values, 7.0)
    train = replace(train, values=np.where(train.service[:, None] == 0, np.nan, values))
    predicted = everything(jq.fit(train, "jqsp", **SMALL))
    np.testing.assert_allclose(predicted[:, 1], 7)
    assert np.isfinite(predicted).all()
    assert predicted[0, 0] == pytest.approx(np.nanmean(train.values[train.user == 0, 0]))


def test_newcomers_disturb_nobody(model):
    grown = replace(model, data=replace(model.data, users=model.data.users.extended(["new"])))
    np.testing.assert_array_equal(everything(grown), everything(model))
    users, services = grown.vectors()
    assert (users.shape, services.shape) == ((31, 8), (60, 8))
    assert not users[-1].any()


def test_inspected_weights_add_up_to_one(model):
    found = model.inspect()
    data = model.data
    assert 0 < found["closed_gates"] < 1
    assert sum(found["fusion_weights"].values()) == pytest.approx(1)
    assert found["decoder_weights"].shape == (len(data), 8)
    np.testing.assert_allclose(found["decoder_weights"].sum(axis=1), 1, rtol=1e-5)
    for name in data.attribute_names:
        for side, node in {"user": data.user, "service": data.service}.items():
            np.testing.assert_allclose(found["component_weights"][name][side].sum(axis=1), 1, rtol=1e-5)
            totals = [np.bincount(node, weights) for weights in found["attention_weights"][name][side].T]
            np.testing.assert_allclose(totals, 1, rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "absent"),
    [("mlp-anfm", "log_alpha"), ("mgcn-mlp", "factors"), ("jqsp-no-attention", "query")],
)
def test_an_ablation_lacks_its_part(name, absent, halves):
    def parameters(predictor):
        return str(
            jax.eval_shape(
                predictor.task(halves[0]).initialise, jax.random.PRNGKey(0), predictor.prepare(halves[0], 0)
            )
        )

    assert absent in parameters(Jqsp())
    assert absent not in parameters(find_predictor(name))


def test_the_encoder_may_be_a_class_or_an_instance_with_state(halves):
    class Normalised(nn.Module):
        width: int = 5

        @nn.compact
        def __call__(self, graph, *, train, shard):
            table = self.param("table", nn.initializers.ones, (len(graph.nodes["is_user"]), self.width))
            return nn.BatchNorm(not train)(table)

    assert Jqsp(encoder=Normalised(), width=3).network(2).encoder.width == 5
    predictor = Jqsp(encoder=Normalised, width=3)
    task = predictor.task(halves[0])
    prepared = predictor.prepare(halves[0], 0)
    key = jax.random.PRNGKey(0)

    def new_state(data):
        return task.loss(task.initialise(key, data), data, data.validation, key, ONE_DEVICE)[1]

    statistics = jax.eval_shape(new_state, prepared)["batch_stats"]["encoder"]["BatchNorm_0"]
    assert statistics["mean"].shape == (2, 3)


@pytest.mark.parametrize(
    "setting",
    [
        {"folds": 1},
        {"l0": -1},
        {"dropout": 1},
        {"width": 0},
        {"fusion": sum},
        {"loss": "hubber"},
        {"loss": 3},
        {"scale": "ln"},
    ],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(jq.InputError, match=f"setting {next(iter(setting))} cannot be"):
        find_predictor("jqsp", **setting)
    with pytest.raises(jq.InputError, match=f"setting {next(iter(setting))} cannot be"):
        Jqsp(**setting)


@pytest.mark.slow
def test_the_example_with_its_own_fusion(data, model, tmp_path):
    example = runpy.run_path(str(EXPERIMENTS / "examples" / "own_fusion.py"))
    results, fitted, loaded = example["main"](data, tmp_path, density=0.5, runs=1, **SMALL)
    assert results.summary["mae"].nunique() == 4
    assert "Dense_0" in loaded.state["variables"]["params"]["fusion"]
    np.testing.assert_array_equal(everything(loaded), everything(fitted))
    with pytest.raises(jq.InputError, match="fusion=GatedFusion"):
        jq.load(tmp_path / "gated.jqsp")


@pytest.mark.slow
def test_the_example_with_its_own_loop(data):
    error = runpy.run_path(str(EXPERIMENTS / "examples" / "own_loop.py"))["main"](data, steps=200, width=8)
    train, test = jq.split(data, test=0.5, seed=0)
    assert (error < np.nanmean(np.abs(test.values - np.nanmedian(train.values, axis=0)), axis=0)).all()


@pytest.mark.slow
def test_single_mgcn_keeps_the_attributes_apart(halves):
    together = jq.fit(halves[0], "single-mgcn", **SMALL)
    alone = jq.fit(halves[0].select(["tp"]), "jqsp", **SMALL)
    np.testing.assert_allclose(everything(together)[:, 1:], everything(alone), rtol=1e-5)
    assert together.vectors()[0].shape == (30, 16)
    assert together.inspect()["models"]["tp"]["closed_gates"] == alone.inspect()["closed_gates"]


def test_single_mgcn_keeps_histories_of_different_lengths(halves, monkeypatch):
    def stretched_for_throughput(self, data, run):
        steps = [1, 2, 3] if "tp" in data.attribute_names else [1, 2]
        return jq.Fit({}, [{"step": step, "validation": 1 / step} for step in steps])

    monkeypatch.setattr(Jqsp, "fit", stretched_for_throughput)
    history = find_predictor("single-mgcn").fit(halves[0], jq.Run()).history
    assert [(entry["attribute"], entry["step"]) for entry in history] == [
        (0, 1),
        (0, 2),
        (1, 1),
        (1, 2),
        (1, 3),
    ]


@pytest.mark.slow
def test_the_pytorch_port_gives_the_same_loss(halves):
    pytest.importorskip("torch")
    compare_steps = runpy.run_path(str(EXPERIMENTS / "peers" / "torch_jqsp.py"))["compare_steps"]
    found = compare_steps(halves[0], steps=100, width=8, components=2)
    assert found["torch_loss"] == pytest.approx(found["jax_loss"], rel=1e-5)


@pytest.mark.real_data
def test_on_real_data_it_beats_the_means_with_many_gates_closed(real_data):
    train, test = jq.split(jq.read(real_data / "wsdream" / "block"), density=0.1, seed=0)
    model = jq.fit(train, "jqsp")
    assert model.inspect()["closed_gates"] > 0.25
    for name in ("umean", "imean"):
        assert jq.evaluate(model, test).rmse["rt"] < jq.evaluate(jq.fit(train, name), test).rmse["rt"]


def with_an_outlier_in_validation(train, seed):
    """Each user has one level in both attributes. One validation pair has ten times the highest `tp`."""
    held_out = np.flatnonzero(hold_out(train, 0.05, seed))
    busiest = np.bincount(train.user[held_out]).argmax()
    outlier = held_out[train.user[held_out] == busiest][0]
    level = np.linspace(1, 4, 30)[train.user]
    values = np.where(np.isnan(train.values), np.nan, np.c_[level, level])
    values[outlier, 1] = 40
    return replace(train, values=values), held_out, outlier


@pytest.mark.parametrize("seed", range(2))
def test_an_outlier_that_training_never_saw_spoils_no_other_pair(halves, seed):
    train, held_out, outlier = with_an_outlier_in_validation(halves[0], seed)
    fitted = jq.fit(train, "jqsp", seed=seed, **SMALL | {"steps": 600})
    others = held_out[
        (train.user[held_out] != train.user[outlier]) & (train.service[held_out] != train.service[outlier])
    ]
    pairs = train.user[others], train.service[others]
    without_it = replace(fitted, data=train.take(np.arange(len(train)) != outlier))
    assert np.abs(fitted.score(*pairs) - without_it.score(*pairs))[:, 0].mean() < 0.15  # the values span 3


def test_weights_of_format_1_are_a_plain_sum_and_may_withhold_edges(model):
    params = jax.tree.map(np.array, model.state["variables"]["params"])
    for side in SIDES:
        del params["encoder"][f"{side}_decomposer"]["log_gain"]
    withheld = np.arange(0, len(model.data), 7)
    old = replace(model, state=model.state | {"variables": {"params": params}, "withheld": withheld})
    low, high = model.state["low"], model.state["high"]
    values = (model.data.values - low) / (high - low)
    kept = np.delete(np.arange(len(values)), withheld)
    factor = np.isfinite(values).sum() / np.isfinite(values[kept]).sum()
    pairs = model.data.user[::40], model.data.service[::40]
    scaled = predict(params, build_graph(model.data.take(kept), factor * values[kept]), *pairs)
    np.testing.assert_allclose((old.score(*pairs) - low) / (high - low), scaled.clip(0, 1), atol=1e-5)


def test_a_weights_learning_rate_does_not_depend_on_its_name_or_place(model):
    encoder = model.state["variables"]["params"]["encoder"]["user_decomposer"]
    params = {"encoder": {"user_decomposer": encoder, "wrapper": {"inner": encoder}}}
    optimiser = model.predictor.task(model.data).optimiser(100)
    updates, _ = jax.jit(lambda params: optimiser.update(params, optimiser.init(params), params))(params)
    jax.tree.map(
        np.testing.assert_array_equal,
        updates["encoder"]["wrapper"]["inner"],
        updates["encoder"]["user_decomposer"],
    )


@pytest.mark.slow
@pytest.mark.usefixtures("quick_compiler")
def test_a_loss_of_ones_own_on_a_log_scale_is_saved_by_name(halves, model, tmp_path):
    predictor = Jqsp(**SMALL, loss=optax.log_cosh, scale="log", sum_keys=True)
    fitted = jq.fit(halves[0], predictor)
    assert (jq.evaluate(fitted, halves[1]).mae < jq.evaluate(model, halves[1]).mae).all()
    fitted.save(tmp_path / "own.jqsp")
    np.testing.assert_array_equal(everything(jq.load(tmp_path / "own.jqsp", predictor)), everything(fitted))
