from dataclasses import replace
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from frames import nodes_from_frame
from gradients import check_gradients

from jqsp_jax.core.attributes import Attribute
from jqsp_jax.core.splits import split
from jqsp_jax.errors import InputError
from jqsp_jax.models.model import fit, load
from jqsp_jax.models.summary import summarise
from jqsp_jax.models.two_tower import flat_weights
from jqsp_jax.models.two_tower.batches import TowerPairs, cut_batches
from jqsp_jax.models.two_tower.inputs import encode_fields, learn_fields
from jqsp_jax.models.two_tower.predictor import TwoTower
from jqsp_jax.models.two_tower.presets import PAPER, QOS
from jqsp_jax.models.two_tower.task import Regularisation, TowerData, TowerTask
from jqsp_jax.nn.shard import ONE_DEVICE
from jqsp_jax.nn.two_tower.network import Tower, TowerField
from jqsp_jax.reading import read
from jqsp_jax.selection.recommending import recommend
from jqsp_jax.training.devices import on_devices
from jqsp_jax.training.steps import gradient

FILMS = nodes_from_frame(
    pd.DataFrame(
        {
            "studio": ["b", "a", None, "c"],
            "genres": ["x|y", "y", None, "y|z"],
            "title": ["The Red Sea", "the red-Sky", None, "red moon " * 10],
            "minutes": [80, 100, None, 1e6],
            "latitude": [38, None, 0, 0],
            "longitude": [-97, None, 0, 0],
        },
        index=["f2", "f1", "f3", "new"],
    )
)


def encoded(preset):
    fields = learn_fields(FILMS, np.array([True, True, True, False]), preset)
    arrays = encode_fields(FILMS, fields)
    return {field.get("name", field["kind"]): x for field, x in zip(fields, arrays, strict=True)}


def test_only_trained_nodes_shape_the_vocabularies():
    fields = encoded(QOS)
    assert fields["id"].tolist() == [2, 1, 3, 0]
    assert fields["studio"].tolist() == [2, 1, 0, 0]
    assert fields["genres"].tolist() == [[0, 1, 1], [0, 0, 1], [0, 0, 0], [0, 0, 1]]
    assert fields["title"][:3, :4].tolist() == [[3, 2, 1, 0], [3, 2, 1, 0], [0, 0, 0, 0]]
    assert fields["title"][3].tolist() == [2, 1] * 7 + [2]
    assert fields["minutes"].tolist() == [[-1, 0], [1, 0], [0, 1], [5, 0]]
    np.testing.assert_allclose(
        fields["position"][:2], [[-0.096034, -0.782137, 0.615661, 0], [0, 0, 0, 1]], atol=1e-5
    )


def test_the_paper_keeps_case_and_rare_words_and_pads_sets():
    fields = encoded(PAPER)
    assert fields["title"][:2, :4].tolist() == [[4, 2, 3, 0], [6, 5, 0, 0]]
    assert fields["genres"][:3].tolist() == [[0, 1, 1], [1, 0, 1], [2, 0, 0]]


@pytest.fixture(scope="module")
def small():
    """A task with seven records in two batches, and weights for it."""
    user, service = np.array([0, 1, 2, 0, 2, 1, 1]), np.array([0, 0, 1, 2, 2, 2, 1])
    records = TowerPairs(user, service, np.linspace(-1, 1, 7, dtype="f4"), np.ones(7, "f4"))
    ids = TowerField("id", 4)
    towers = (
        Tower(fields, 3, with_bias=True, shortcut=2.0)
        for fields in [(ids,), (ids, TowerField("category", 4))]
    )
    task = TowerTask(*towers, scaled_product=True, absolute_error=False, learning_rate=0.1, cosine_decay=True)
    codes = np.arange(1, 4, dtype=np.int32)
    inputs = {"user": [codes], "service": [codes, codes]}
    data = TowerData(
        inputs, cut_batches(records, 5), 7.0, records, Regularisation(0.3, 0.3, 0.5, 0.2, 0.4, 0.01)
    )
    return task, jax.device_put(data), jax.device_get(jax.jit(task.initialise)(jax.random.key(0), data))


def test_a_batch_of_distinct_nodes_has_the_loss_of_its_records(small):
    task, data, variables = small
    data = data._replace(regularisation=Regularisation(0.0, 0.0, 0.0, 0.2, 0.4, 0.01))
    params = task.tower_params(variables)

    def tower(side, row):
        own = params[side]
        fields = [own[f"field_{n}"] for n in range(len(data.inputs[side]))]
        z = np.hstack([np.maximum(f["embedding"][row + 1] @ f["dense"]["kernel"], 0) for f in fields])
        e = fields[0]["embedding"][row + 1]
        return np.tanh(z @ own["vector"]["kernel"] + 2 * e[:3]), z @ own["bias"]["kernel"][:, 0], e

    losses = []
    for user, service, target in [(1, 2, 2 / 3), (1, 1, 1.0)]:  # the second batch, which is padded
        (u, b_u, e_u), (v, b_v, e_v) = tower("user", user), tower("service", service)
        losses.append((u @ v / np.sqrt(3) + b_u + b_v - target) ** 2 + 0.2 * (e_u @ e_u + e_v @ e_v))
    ids = sum(np.sum(params[side]["field_0"]["embedding"] ** 2) for side in params)
    expected = np.mean(losses) + 0.4 * ids / 7 + 0.01 * (np.sum(variables["params"]["flat"] ** 2) - ids)
    loss, _ = jax.jit(partial(task.loss, shard=ONE_DEVICE))(variables, data, 1, jax.random.key(0))
    assert float(loss) == pytest.approx(expected, rel=1e-4)


def test_the_flat_start_has_the_ranges_that_the_modules_declare(small):
    task, _, variables = small
    params = task.tower_params(variables)["service"]
    glorot = np.sqrt(6 / (16 + 32))
    assert 0.95 * glorot < np.abs(params["field_1"]["dense"]["kernel"]).max() <= glorot
    assert 0.045 < np.abs(params["field_0"]["embedding"]).max() <= 0.05
    assert not params["vector"]["bias"].any()


def test_the_flat_start_has_the_ranges_of_flaxs_own_initialisers():
    tower = Tower((TowerField("id", 20), TowerField("text", 20)), width=16)
    own = jax.jit(tower.init)(jax.random.key(0), [field.blank() for field in tower.fields])["params"]
    shapes = flat_weights.parameter_shapes(tower)
    flat = jax.jit(partial(flat_weights.initial_weights, shapes))(jax.random.key(0))
    ours = flat_weights.unflatten(shapes, np.asarray(flat))
    for array, expected in zip(jax.tree.leaves(ours), jax.tree.leaves(jax.device_get(own)), strict=True):
        assert (array.min(), array.max()) == pytest.approx((expected.min(), expected.max()), rel=0.03)


def test_gradient_of_the_loss(small):
    task, data, variables = small
    check_gradients(
        lambda variables: task.loss(variables, data, 0, jax.random.key(1), ONE_DEVICE)[0], variables
    )


def test_two_devices_give_the_same_raw_gradient(small):
    task, data, variables = small
    arguments = variables, data, 0, jax.random.PRNGKey(1)
    one, two = (on_devices(partial(gradient, task), count)(*arguments) for count in (1, 2))
    np.testing.assert_allclose(two[0], one[0], rtol=1e-5)
    np.testing.assert_allclose(two[1]["flat"], one[1]["flat"], atol=1e-5)


@pytest.fixture(scope="module")
def world():
    """A call takes 0.1 s inside a country and 1 s abroad, which no sum of biases can express."""
    users = pd.DataFrame({"user": range(24), "country": ["north", "south"] * 12})
    services = pd.DataFrame({"service": range(30), "country": ["north", "south"] * 15})
    pairs = users.merge(services, how="cross")
    rt = np.where(pairs["country_x"] == pairs["country_y"], 0.1, 1.0)
    return read(pairs[["user", "service"]].assign(rt=rt, tp=50 / rt), users=users, services=services)


@pytest.fixture(scope="module")
def model(world):
    return fit(world, "two-tower")


def test_newcomers_are_predicted_from_their_context(model):
    users = pd.DataFrame({"user": ["a", "b", "c", "d"], "country": ["north", "north", "south", "elsewhere"]})
    services = pd.DataFrame({"service": ["s"], "country": ["north"]})
    pairs = pd.DataFrame({"user": users["user"], "service": "s"})
    predicted = model.predict(pairs, users=users, services=services)
    np.testing.assert_allclose(predicted[["rt", "tp"]][:3], [[0.1, 500], [0.1, 500], [1, 50]], rtol=0.2)
    assert predicted["rt"][0] == predicted["rt"][1]
    assert 0.1 <= predicted["rt"][3] <= 1
    assert set(predicted["cold"]) == {"both"}
    assert all(int(service) % 2 == 1 for service in recommend(model, {"country": "south"})["service"])


def test_saving_changes_no_prediction(model, tmp_path):
    model.save(tmp_path / "m.jqsp")
    pd.testing.assert_frame_equal(load(tmp_path / "m.jqsp").predict(), model.predict(), check_exact=True)


def test_each_attribute_has_vectors_and_a_history(model):
    assert [vectors.shape for vectors in model.vectors()] == [(24, 128), (30, 128)]
    assert pd.DataFrame(model.history)["attribute"].value_counts().to_dict() == {0: 30, 1: 30}


def test_info_gives_each_attribute_its_own_best_step(model):
    history = pd.DataFrame(model.history)
    for number, name in enumerate(["rt", "tp"]):
        own = history[history["attribute"] == number].drop(columns="attribute")
        best = own.loc[own["validation"].idxmin()].to_dict()
        assert summarise(model)["training"][name] == {"steps": own["step"].max(), "best": best}


def test_predictions_are_clipped_but_scores_for_ranking_are_not(model):
    rows = model.data.user, model.data.service
    rt, tp = model.state["towers"]
    scale = rt["scale"] | {"least": np.array([0.3]), "most": np.array([0.6])}
    narrow = replace(model, state={"towers": [rt | {"scale": scale}, tp]})
    assert set(narrow.score(*rows)[:, 0]) == {0.3, 0.6}
    unclipped = narrow.predictor.unclipped_scorer(narrow.state, narrow.data)(*rows)
    np.testing.assert_allclose(unclipped, model.data.values, rtol=0.2)


def test_units_do_not_matter_and_constants_and_zeros_are_safe(world, model):
    rt = world.values[:, 0]
    attributes = Attribute("ms", "time"), Attribute("constant", "rate"), Attribute("lost", "other")
    data = replace(
        world, attributes=attributes, values=np.column_stack([1000 * rt, 0 * rt + 7, np.floor(rt)])
    )
    ms, constant, lost = fit(data, "two-tower").score(data.user, data.service).T
    np.testing.assert_allclose(ms, 1000 * model.score(data.user, data.service)[:, 0], rtol=1e-3)
    assert (constant == 7).all()
    np.testing.assert_allclose(lost, np.floor(rt), atol=0.1)


def test_the_paper_preset_predicts_the_plain_dot_product(world):
    ratings = replace(world, attributes=(Attribute("rating", "rating"),), values=1 + 4 * world.values[:, :1])
    model = fit(ratings, "two-tower", preset="paper", batch=64, epochs=40)
    users, films = model.vectors()
    assert users.shape == (24, 200)
    products = (users[ratings.user] * films[ratings.service]).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(model.score(ratings.user, ratings.service), products.clip(1.4, 5), atol=1e-4)
    assert model.history[-1]["loss"] < model.history[0]["loss"] / 2


def test_the_paper_preset_as_release_0_2_0_saved_it_predicts_as_before():
    """Its file has every kind of field, and none of the choices that the preset made."""
    saved = Path(__file__).parent / "saved" / "format-1"
    expected = pd.read_csv(saved / "two-tower-paper.csv")
    model = load(saved / "two-tower-paper.jqsp")
    scorer = model.predictor.unclipped_scorer(model.state, model.data)
    predicted = scorer(expected["user_row"].to_numpy(), expected["service_row"].to_numpy())
    np.testing.assert_allclose(predicted[:, 0], expected["rating"], atol=2e-3)


@pytest.mark.parametrize(
    "setting", [{"preset": "fast"}, {"epochs": 0}, {"id_dropout": 1.0}, {"validation": 0.0}]
)
def test_bad_settings_are_refused(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        TwoTower(**setting)


@pytest.mark.real_data
@pytest.mark.parametrize(("folder", "target"), [("ml-100k", 0.93), ("ml-1m", 0.875)])
def test_movielens_rmse(real_data, folder, target):
    train, test = split(read(real_data / "movielens" / folder), test=0.2, seed=0)
    errors = fit(train, "two-tower").score(test.user, test.service) - test.values
    assert np.sqrt(np.mean(errors**2)) <= target
