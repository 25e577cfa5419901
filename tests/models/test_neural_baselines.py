"""LDCF and LightGCN, against their formulas and finite differences, and on two devices."""

from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest
from devices import assert_same_gradients, compiled
from gradients import check_gradients
from small_models import SETTINGS, small_split

import jqsp_jax as jq
from jqsp_jax.graph import build_graph, hide
from jqsp_jax.models.lightgcn.task import GraphInputs, LightGcnTask
from jqsp_jax.models.minibatch.fields import Codes
from jqsp_jax.models.minibatch.task import PairTask, prepare
from jqsp_jax.nn import LdcfNetwork, LightGcnNetwork
from jqsp_jax.nn.losses import LOSSES
from jqsp_jax.nn.shard import ONE_DEVICE
from jqsp_jax.training.steps import gradient

NAMES = ["ldcf", "lightgcn"]
KEY = jax.random.PRNGKey(0)
ROWS = np.arange(64)  # the training pairs, and some padding


def small_case(name, loss="huber"):
    """A task, random weights and its data."""
    random = np.random.default_rng(0)
    data = jq.simulate(5, 7, 0.8, attributes=["rt"])
    if name == "ldcf":
        codes = Codes(random.integers(6, size=(5, 3)), random.integers(8, size=(7, 3)))
        pairs, _ = prepare(data, 0.2, 0, lambda _: codes)
        task = PairTask(LdcfNetwork(6, 8, width=2, hidden=(4, 3)), len(ROWS), loss, 0.1, True)
    else:
        pairs, _ = prepare(data, 0.2, 0, lambda kept: GraphInputs(build_graph(kept)))
        task = LightGcnTask(LightGcnNetwork(13, width=3, layers=2), len(ROWS), loss, 0.1, True, penalty=0.3)
    shapes = jax.eval_shape(task.initialise, KEY, pairs)
    return task, jax.tree.map(lambda leaf: random.normal(size=leaf.shape).astype(np.float32), shapes), pairs


def test_ldcf_is_an_mlp_beside_the_cosine_of_the_locations():
    task, variables, pairs = small_case("ldcf")
    user, service = pairs.inputs.arguments(np.arange(5), np.arange(5))
    weights = variables["params"]

    def dense(x, name):
        return x @ weights[name]["kernel"] + weights[name]["bias"]

    p = weights["users"]["embedding"][user].reshape(5, 6)
    q = weights["services"]["embedding"][service].reshape(5, 6)
    hidden = dense(dense(np.hstack([p, q]), "hidden_0").clip(0), "hidden_1").clip(0)
    cosine = [a @ b / np.linalg.norm(a) / np.linalg.norm(b) for a, b in zip(p[:, 2:], q[:, 2:], strict=True)]
    expected = dense(np.column_stack([hidden, cosine]), "output")
    np.testing.assert_allclose(jax.jit(task.network.apply)(variables, user, service), expected, atol=1e-5)


def test_lightgcn_averages_powers_of_the_normalised_adjacency_of_the_visible_edges():
    task, variables, pairs = small_case("lightgcn")
    graph = hide(pairs.inputs.graph, pairs.inputs.graph.senders == 0)  # which leaves one user with no edge
    visible = np.asarray(graph.edges["mask"][:, 0])
    adjacency = np.zeros((13, 13))
    adjacency[graph.senders[visible], graph.receivers[visible]] = 1
    adjacency += adjacency.T
    degree = adjacency.sum(axis=1).clip(1)
    step = adjacency / np.sqrt(np.outer(degree, degree))
    final = (np.eye(13) + step + step @ step) @ variables["params"]["embedding"] / 3
    user, service = np.indices((5, 7)).reshape(2, -1)
    predicted = jax.jit(task.network.apply)(variables, *GraphInputs(graph).arguments(user, service))
    np.testing.assert_allclose(predicted.reshape(5, 7), final[:5] @ final[5:12].T, atol=1e-5)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "loss", [pytest.param(loss, marks=[] if loss == "huber" else [pytest.mark.slow]) for loss in LOSSES]
)
def test_gradients(name, loss):
    task, variables, pairs = small_case(name, loss)
    pairs = jax.device_put(pairs)
    check_gradients(
        lambda params: task.loss({"params": params}, pairs, ROWS, KEY, ONE_DEVICE)[0], variables["params"]
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_two_devices_give_the_gradient_of_one(name):
    task, variables, pairs = small_case(name)
    step = partial(gradient, task)
    assert_same_gradients([compiled(step, devices, variables, pairs, ROWS, KEY) for devices in (1, 2)])


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_two_devices_train_as_one_does(name):
    one, two = (
        jq.fit(small_split()[0], name, devices=count, **SETTINGS[name]).history[0] for count in (1, 2)
    )
    assert two == pytest.approx(one, rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_the_default_beats_the_service_means_on_small_data_in_any_unit(name):
    train, test = jq.split(jq.simulate(30, 60, attributes=["rt"]), density=0.5)
    model = jq.fit(train, name)
    assert jq.evaluate(model, test).mae.item() < jq.evaluate(jq.fit(train, "imean"), test).mae.item()
    rescaled = jq.fit(replace(train, values=train.values * 1024), name).score(test.user, test.service)
    np.testing.assert_allclose(rescaled, 1024 * model.score(test.user, test.service))


@pytest.mark.real_data
@pytest.mark.slow
def test_ldcf_comes_near_its_authors_error_on_the_sample(real_data):
    folder = real_data / "wsdream"
    context = {"users": folder / "userlist.txt", "services": folder / "wslist.txt"}
    model = jq.fit(jq.read(folder / "train.csv.gz", attributes=["rt"], **context), "ldcf")
    assert jq.evaluate(model, folder / "test-rt.csv.gz", weight="weight").loc["rt", "mae"] <= 0.42
