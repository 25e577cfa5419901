"""The whole network and its objective."""

import jax
import jraph
import numpy as np
import optax
import pytest
from gradients import as_float64, check_gradients
from jqsp_cases import predict, random_variables, small_graph

from jqsp_jax.graph.build import with_edges
from jqsp_jax.graph.packed_adjacency import with_rows
from jqsp_jax.models.jqsp.predictor import Jqsp
from jqsp_jax.nn.jqsp.loss import Targets, draw_edges, jqsp_objective, mean_loss, take_targets

NETWORK = Jqsp(components=2, width=3, attention_width=2, hidden=(6, 5)).network(2)
PAIRS = np.divmod(np.arange(72), 12)
TARGETS = np.array([0, 7, 8, 30, 41, 63, 64])  # the last two: a padding edge, and one past the end
KEY = jax.random.key(0, impl="unsafe_rbg")

apply = jax.jit(NETWORK.apply)
take = jax.jit(take_targets)


@pytest.fixture(scope="module")
def graph():
    return small_graph()


@pytest.fixture(scope="module")
def variables(graph):
    return random_variables(NETWORK, graph, *jax.device_put(PAIRS), scale=0.9)


def test_it_equals_the_equations_written_densely(graph, variables):
    expected = predict(variables["params"], graph, *PAIRS)
    assert np.ptp(expected[:, 0] - expected[:, 1]) > 0.01  # the deep part of the decoder is alive
    np.testing.assert_allclose(apply(variables, graph, *PAIRS), expected, rtol=1e-4, atol=1e-5)


def test_summing_keys_equals_its_equations_too(graph, variables):
    network = NETWORK.clone(encoder=NETWORK.encoder.clone(sum_keys=True))
    expected = predict(variables["params"], graph, *PAIRS, sum_keys=True)
    np.testing.assert_allclose(
        jax.jit(network.apply)(variables, graph, *PAIRS), expected, rtol=1e-4, atol=1e-4
    )


def test_edge_order_and_padding_change_nothing(graph, variables):
    n_pairs = graph.plain.n_edge[0]
    order = np.r_[np.random.default_rng(0).permutation(n_pairs), n_pairs:128]
    longer = jraph.pad_with_graphs(jraph.unpad_with_graphs(graph.plain), n_node=24, n_edge=128)
    columns = {"edges": longer.edges, "senders": longer.senders, "receivers": longer.receivers}
    other = with_rows(longer._replace(**jax.tree.map(lambda column: column[order], columns)))
    np.testing.assert_allclose(apply(variables, other, *PAIRS), apply(variables, graph, *PAIRS), atol=1e-5)


def test_a_hidden_edge_is_as_good_as_absent(graph, variables):
    visible, _ = jax.device_get(take(graph, TARGETS))
    assert not visible.edges["mask"][TARGETS[:-1]].any()
    expected = predict(variables["params"], visible, *PAIRS)
    np.testing.assert_allclose(apply(variables, visible, *PAIRS), expected, rtol=1e-4, atol=1e-5)


def test_a_targets_value_reaches_no_prediction(graph, variables):
    value = graph.edges["value"].copy()
    value[TARGETS[:-1]] *= 50
    (before, labels), (after, changed) = (
        take(with_edges(graph, value=v), TARGETS) for v in (graph.edges["value"], value)
    )
    np.testing.assert_allclose(changed.value, 50 * labels.value)
    np.testing.assert_array_equal(apply(variables, before, *PAIRS), apply(variables, after, *PAIRS))


def test_withheld_edges_are_neither_inputs_nor_targets(graph):
    visible, targets = jax.device_get(take(graph, TARGETS, np.array([7, 20, 64])))
    assert targets.mask.any(axis=1).tolist() == [True, False, True, True, True, False, False]
    assert not visible.edges["mask"][[7, 20]].any()
    kept = visible.edges["mask"]
    np.testing.assert_array_equal(visible.edges["value"], graph.edges["value"] * kept)


def test_every_edge_is_drawn_equally_often(graph):
    draws = np.asarray(jax.jit(jax.vmap(lambda key: draw_edges(key, graph)))(jax.random.split(KEY, 2000)))
    assert all(len(set(draw)) == len(draw) for draw in draws)
    np.testing.assert_allclose(np.bincount(draws.ravel())[:64] / 2000, 0.2, atol=0.035)


def test_gradient_of_the_objective_with_isolated_nodes(graph, variables):
    visible, targets = as_float64(jax.device_get(take(graph, TARGETS)))
    # The user and the service that have no edge.
    targets = targets._replace(user=np.r_[5, targets.user[1:]], service=np.r_[11, targets.service[1:]])

    def objective(variables):
        inputs = jax.device_put((visible, targets))
        return jqsp_objective(variables, NETWORK, *inputs, KEY, l0=0.3)[0]

    check_gradients(objective, variables)


def test_the_objective_is_the_mean_squared_error_plus_the_penalty(graph, variables):
    # Gates this far open draw 1 whatever the noise, so training agrees with prediction.
    params = jax.tree.map_with_path(
        lambda path, leaf: leaf + 20 * (path[-1].key == "log_alpha"), variables["params"]
    )
    visible, targets = take(graph, TARGETS)
    network = NETWORK.clone(dropout=0.0)
    loss, terms = jax.jit(jqsp_objective, static_argnums=1)(
        {"params": params}, network, visible, targets, KEY, l0=0.3
    )
    visible, targets, loss, terms = jax.device_get((visible, targets, loss, terms))
    error = (predict(params, visible, targets.user, targets.service) - targets.value)[targets.mask]
    assert terms.error == pytest.approx(np.mean(error**2), rel=1e-4)
    assert loss == pytest.approx(terms.error + 0.3, rel=1e-5)


def test_a_huge_value_leaves_the_embeddings_bounded(graph, variables):
    encode = jax.jit(lambda graph: NETWORK.apply(variables, graph, method="encode"))
    value = graph.edges["value"].copy()
    value[0] = 1e9
    for embeddings in encode(with_edges(graph, value=value)):
        assert np.abs(embeddings).max() <= np.sqrt(3)  # a root mean square of 1, in one of three elements


@pytest.mark.slow
@pytest.mark.usefixtures("quick_compiler")
def test_two_layers_equal_their_equations_and_have_the_right_gradient(graph):
    network = NETWORK.clone(encoder=NETWORK.encoder.clone(layers=2))
    variables = random_variables(network, graph, *jax.device_put(PAIRS), scale=0.9)
    assert "user_attention_1" in variables["params"]["encoder"]
    found = jax.jit(network.apply)(variables, graph, *PAIRS)
    np.testing.assert_allclose(found, predict(variables["params"], graph, *PAIRS), rtol=1e-4, atol=1e-4)
    inputs = as_float64(jax.device_get(take(graph, TARGETS)))
    check_gradients(
        lambda variables: jqsp_objective(variables, network, *jax.device_put(inputs), KEY, loss="cauchy")[0],
        variables,
    )


@pytest.mark.parametrize(
    ("loss", "by_hand"),
    [
        ("squared", [0.25, 36]),
        ("absolute", [2 * 0.5, 2 * 6]),
        ("huber", [0.25 / 2, 2 * 6 - 4 / 2]),
        ("cauchy", [4 * np.log(1 + 1 / 16), 4 * np.log(10)]),
        (optax.log_cosh, np.log(np.cosh([0.5, 6]))),
    ],
)
def test_each_loss_and_its_gradient(loss, by_hand):
    rows = np.zeros(3, int)

    def of(predicted):
        targets = Targets(rows, rows, np.array([[1.0], [8.0], [0.0]]), np.array([[True], [True], [False]]))
        return mean_loss(predicted["value"], jax.device_put(targets), loss=loss, width=2.0)

    predicted = {"value": np.array([[1.5], [2.0], [99.0]], np.float32)}
    assert jax.jit(of)(predicted) == pytest.approx(np.mean(by_hand), rel=1e-5)
    check_gradients(of, predicted)
