"""What an encoder of a user's own is given, and the context."""

from dataclasses import replace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from gradients import as_float64, check_gradients
from jqsp_cases import predict, random_variables, small_graph

import jqsp_jax as jq
from jqsp_jax.graph import hide, node_counts
from jqsp_jax.models.jqsp.context import choose_features, context_features
from jqsp_jax.nn import Mgcn, MlpEncoder
from jqsp_jax.nn.jqsp.encoders import require_packed

TINY = {"components": 2, "width": 3, "attention_width": 2, "hidden": (5,)}
PAIRS = np.divmod(np.arange(24), 6)


def initialise(encoder, graph):
    return random_variables(jq.Jqsp(encoder=encoder, **TINY).network(2), graph, *jax.device_put(PAIRS))


class Degrees(nn.Module):
    def __call__(self, graph):
        return jnp.zeros((len(graph.nodes["is_user"]), 1)).at[graph.receivers].add(1)


def test_an_encoder_gets_its_attributes_visible_edges_in_both_directions():
    graph = hide(small_graph(), np.arange(64) % 4 == 0)
    network = jq.Jqsp(encoder=Degrees, **TINY).network(2)
    variables = initialise(Degrees, graph)
    variables["params"]["fusion"]["logits"] = np.float32([-50, 50])  # only the second attribute counts
    users, services = jax.jit(lambda graph: network.apply(variables, graph, method="encode"))(graph)
    seen = graph.edges["mask"][:, 1]
    ends = np.r_[graph.plain.senders[seen], graph.plain.receivers[seen]]
    np.testing.assert_allclose(np.r_[users, services][:, 0], np.bincount(ends, minlength=18), atol=1e-6)


class Wrapped(nn.Module):
    @nn.compact
    def __call__(self, graph, packed, train):
        return Mgcn(width=3)(packed, train=train) + Degrees()(graph)


def test_an_encoder_may_ask_for_the_packed_graph_as_well():
    assert "user_decomposer" in initialise(Wrapped, small_graph())["params"]["encoder"]["Mgcn_0"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda graph: graph.nodes["user"]["measured"], "looks for 'user'.*Upgrading an encoder"),
        (lambda graph: (jnp.ones((6, 3)), jnp.ones((12, 3))), "returned a tuple.*Upgrading an encoder"),
        (lambda graph: jnp.ones((18, 3)), r"not \[19, width\]"),
        (require_packed, "argument named `packed`"),
        (lambda graph: node_counts(jax.tree.map(jnp.asarray, graph)), "argument named `packed`"),
    ],
)
def test_an_encoder_for_the_earlier_layout_is_refused(body, message):
    class Earlier(nn.Module):
        @nn.compact
        def __call__(self, graph, *, train, shard):
            return body(graph)

    with pytest.raises(jq.InputError, match=message):
        initialise(Earlier, small_graph())


def test_the_context_becomes_ranks_and_flags():
    calls = pd.DataFrame({"user": [*"abcde"], "service": [*"xyxyx"], "rt": 1.0})
    users = pd.DataFrame({"user": [*"abcde"], "country": ["DE", "FR", "DE", "FR", "US"]})
    services = pd.DataFrame({"service": [*"xy"], "latitude": [90.0, 0.0], "longitude": [0.0, 0.0]})
    data = jq.read(calls, users=users, services=services)
    of_users, of_services = context_features(data, choose_features(data))
    assert of_users[:, 3:5].tolist() == [[1, 0], [0, 1], [1, 0], [0, 1], [0, 0]]
    np.testing.assert_allclose(of_services[:, 5:], [[0, 0, 1], [1, 0, 0]], atol=1e-6)
    assert not of_users[:, 5:].any()
    assert not of_services[:, :5].any()


@pytest.fixture(scope="module")
def described():
    return jq.Jqsp(context=True).prepare(jq.simulate(4, 6, 0.9), seed=0).graph


def test_the_context_enters_as_in_the_dense_equations(described):
    variables = initialise(Mgcn, described)
    assert described.plain.nodes["context"].any()
    found = jax.jit(jq.Jqsp(**TINY).network(2).apply)(variables, described, *PAIRS)
    np.testing.assert_allclose(found, predict(variables["params"], described, *PAIRS), rtol=1e-4, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("encoder", [Mgcn, MlpEncoder])
@pytest.mark.usefixtures("quick_compiler")
def test_gradients_with_context(encoder, described):
    variables = initialise(encoder, described)
    assert "context" in variables["params"]["encoder"]
    network = jq.Jqsp(encoder=encoder, **TINY).network(2)
    inputs = as_float64(described), *PAIRS
    check_gradients(lambda variables: network.apply(variables, *jax.device_put(inputs)), variables)


def test_the_benchmark_gives_context_only_when_the_setting_asks():
    assert (jq.Jqsp().uses_context, jq.Jqsp(context=True).uses_context) == (False, True)


@pytest.mark.slow
@pytest.mark.usefixtures("quick_compiler")
def test_a_model_with_context_is_saved_and_takes_newcomers(tmp_path):
    train, test = jq.split(jq.simulate(12, 20), density=0.5, seed=0)
    model = jq.fit(train, "jqsp", context=True, steps=30, **TINY)
    assert np.abs(model.state["variables"]["params"]["encoder"]["context"]["kernel"]).max() > 0
    model.save(tmp_path / "m.jqsp")
    loaded = jq.load(tmp_path / "m.jqsp")
    grown = replace(loaded, data=replace(loaded.data, users=loaded.data.users.extended(["new"])))
    np.testing.assert_array_equal(grown.score(test.user, test.service), model.score(test.user, test.service))
