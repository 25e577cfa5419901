from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from gradients import check_gradients

from jqsp_jax.core.splits import split
from jqsp_jax.datasets.simulator import simulate
from jqsp_jax.errors import InputError
from jqsp_jax.evaluation.scoring import evaluate
from jqsp_jax.models.dnm.predictor import Dnm
from jqsp_jax.models.minibatch.fields import encode_nodes, learn_vocabularies, table_rows
from jqsp_jax.models.minibatch.task import batch_size
from jqsp_jax.models.model import fit
from jqsp_jax.nn.dnm.network import DnmNetwork
from jqsp_jax.reading import read

SMALL = Dnm(width=16, shared=16, head=16, batch=128, epochs=12)
NETWORK = DnmNetwork(user_codes=5, service_codes=7, attributes=2, width=3, shared=4, head=3)


@pytest.fixture(scope="module")
def data():
    return simulate(30, 120)


@pytest.fixture(scope="module")
def small_case():
    random = np.random.default_rng(0)
    user, service = random.integers(5, size=(6, 2)), random.integers(7, size=(6, 3))
    shapes = jax.eval_shape(NETWORK.init, jax.random.PRNGKey(0), user, service)
    variables = jax.tree.map(lambda leaf: random.normal(size=leaf.shape).astype(np.float32), shapes)
    return variables, user, service, random.integers(2, size=(6, 3)) * 2.0


@pytest.fixture
def compilations():
    events = []

    def note(event, duration, **details):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            events.append(details)

    jax.monitoring.register_event_duration_secs_listener(note)
    yield events
    jax.monitoring.unregister_event_duration_listener(note)


def train_mode(variables, *inputs):
    return NETWORK.apply(variables, *inputs, mutable=["batch_stats"])[0]


def test_the_network_is_the_papers(small_case):
    variables, user, service, dropout = small_case
    weights = variables["params"]

    def norm(x, number):
        own = weights[f"BatchNorm_{number}"]
        return (x - x.mean(axis=0)) / np.sqrt(x.var(axis=0) + 1e-5) * own["scale"] + own["bias"]

    def dense(x, number):
        return x @ weights[f"Dense_{number}"]["kernel"]

    p, q = (
        weights["users"]["embedding"][user].sum(axis=1),
        weights["services"]["embedding"][service].sum(axis=1),
    )
    shared = norm(dense(norm(p + q + p * q, 0) * dropout, 0), 1).clip(0)
    # In each head the outer layer is built, and so numbered, first.
    heads = [dense(norm(dense(shared, 2 * a + 2), a + 2).clip(0), 2 * a + 1) for a in range(2)]
    np.testing.assert_allclose(jax.jit(train_mode)(*small_case), np.hstack(heads), atol=1e-4)


def test_gradients(small_case):
    variables, *inputs = jax.device_put(small_case)
    check_gradients(lambda params: train_mode({**variables, "params": params}, *inputs), variables["params"])


def test_it_learns_more_than_the_means_in_any_unit_and_compiles_once(data, compilations):
    train, test = split(data, density=0.5, seed=0)
    model = fit(train, SMALL)
    assert (evaluate(model, test)["mae"] < evaluate(fit(train, "imean"), test)["mae"]).all()

    assert compilations
    compilations.clear()
    rescaled = fit(replace(train, values=train.values * 1024), SMALL).score(test.user, test.service)
    np.testing.assert_allclose(rescaled, 1024 * model.score(test.user, test.service))
    fit(split(data, density=0.5, seed=1)[0], SMALL, seed=1).score(test.user, test.service)
    assert not compilations


def test_two_devices_train_as_one_does(data):
    train, _ = split(data, density=0.5, seed=0)
    one, two = (fit(train, SMALL, epochs=1, devices=devices).history[0] for devices in (1, 2))
    assert two == pytest.approx(one, rel=0.02)
    with pytest.raises(InputError, match="does not divide"):
        fit(train, SMALL, batch=33, devices=2)


@pytest.mark.slow
def test_without_context_it_is_the_fit_on_the_ids_alone(data):
    ids_only = replace(SMALL, context=False, loss="squared", epochs=2)
    assert (SMALL.uses_context, ids_only.uses_context) == (True, False)
    bare = data.without_context()
    expected = fit(bare, ids_only, context=True).score(data.user, data.service)
    np.testing.assert_array_equal(fit(data, ids_only).score(data.user, data.service), expected)


def test_each_field_has_its_own_rows_and_the_first_is_for_a_blank_or_new_value():
    context = pd.DataFrame({"user": ["a", "b", "c"], "country": ["SE", None, "DE"]})
    users = read(context[["user"]].assign(service="s", rt=1.0), users=context).users
    vocabularies = learn_vocabularies(users, ["id", "country"])
    assert vocabularies == {"id": ["a", "b", "c"], "country": ["SE", "DE"]}
    assert table_rows(vocabularies) == 7
    codes = encode_nodes(users.extended(["new"]), vocabularies)
    assert codes.tolist() == [[1, 5], [2, 4], [3, 6], [0, 4]]


@pytest.mark.parametrize("setting", [{"loss": "hinge"}, {"dropout": 1.0}, {"validation": 0}, {"batch": 0}])
def test_bad_settings_are_refused(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        Dnm(**setting)


@pytest.mark.real_data
@pytest.mark.slow
def test_it_is_a_fair_rival_on_the_sample(real_data):
    folder = real_data / "wsdream"
    context = {"users": folder / "userlist.txt", "services": folder / "wslist.txt"}
    model = fit(read(folder / "train.csv.gz", attributes=["rt"], **context), "dnm")
    assert evaluate(model, folder / "test-rt.csv.gz", weight="weight").loc["rt", "mae"] <= 0.45


def test_a_batch_that_small_data_cuts_down_still_divides_among_the_devices():
    assert batch_size(510, 1024, devices=3, least_steps=4) == 255
