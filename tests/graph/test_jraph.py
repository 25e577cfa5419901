"""jraph's own functions work on the graph. The truths are written by hand, or with dense matrices."""

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pandas as pd
import pytest

import jqsp_jax as jq
from jqsp_jax.graph import both_directions, build_graph, edge_ends, hide, node_counts, only_visible
from jqsp_jax.graph.neighbourhoods import with_blank_nodes
from jqsp_jax.models.jqsp_plus.context import choose_context, index_measurements
from jqsp_jax.models.pool.scaling import fit_scale


@pytest.fixture(scope="module")
def data():
    """Nodes 0 and 1 are the users a and b. Nodes 2, 3 and 4 are the services x, y and z."""
    return jq.read(pd.DataFrame({"user": [*"aabb"], "service": [*"xyyz"], "rt": [1.0, 2.0, 4.0, 8.0]}))


@pytest.fixture(scope="module")
def graph(data):
    return build_graph(data)


def test_the_padding_is_what_jraph_would_add(graph):
    by_hand = jraph.GraphsTuple(
        nodes={"is_user": np.arange(5) < 2, "is_service": np.arange(5) >= 2},
        edges={"value": np.array([[1.0], [2.0], [4.0], [8.0]]), "mask": np.ones((4, 1), bool)},
        senders=np.array([0, 0, 1, 1]),
        receivers=np.array([2, 3, 3, 4]),
        globals=None,
        n_node=np.array([5]),
        n_edge=np.array([4]),
    )
    jax.tree.map(np.testing.assert_array_equal, graph, jraph.pad_with_graphs(by_hand, n_node=6, n_edge=64))
    jax.tree.map(np.testing.assert_array_equal, jraph.unpad_with_graphs(graph), by_hand)


def test_the_padding_masks(graph):
    masks = jraph.get_node_padding_mask, jraph.get_edge_padding_mask, jraph.get_graph_padding_mask
    nodes, edges, graphs = jax.jit(lambda graph: [mask(graph) for mask in masks])(graph)
    assert nodes.tolist() == [True] * 5 + [False]
    assert edges.tolist() == [True] * 4 + [False] * 60
    assert graphs.tolist() == [True, False]


def test_a_graph_network_sums_the_visible_values_of_each_node_and_of_the_graph(graph):
    layer = jraph.GraphNetwork(
        update_edge_fn=lambda edges, *_: jnp.c_[edges["value"], jnp.ones_like(edges["value"])],
        update_node_fn=lambda nodes, sent, received, _: received,
        update_global_fn=lambda nodes, edges, _: edges,
    )
    found = jax.jit(lambda graph: layer(both_directions(only_visible(graph))))(
        hide(graph, np.arange(64) == 1)
    )
    assert found.nodes.tolist()[:5] == [[1, 1], [12, 2], [1, 1], [4, 1], [8, 1]]  # a sum and a count
    assert found.globals.tolist()[0] == [26, 6]


def test_a_graph_convolution_equals_the_normalised_adjacency_matrix():
    data = jq.simulate(5, 7, 0.6)
    graph = build_graph(data)
    hidden = np.arange(64) % 3 == 0
    kept = ~hidden[: len(data)]
    adjacency = np.eye(12)
    adjacency[data.user[kept], 5 + data.service[kept]] = adjacency[
        5 + data.service[kept], data.user[kept]
    ] = 1
    degree = adjacency.sum(axis=1)
    features = np.random.default_rng(0).normal(size=(13, 3))

    layer = jraph.GraphConvolution(lambda nodes: nodes, add_self_edges=True)
    convolve = jax.jit(lambda graph: layer(both_directions(only_visible(graph))).nodes)
    found = np.asarray(convolve(hide(graph, hidden)._replace(nodes=features)))
    expected = adjacency / np.sqrt(np.outer(degree, degree)) @ features[:12]
    np.testing.assert_allclose(found[:12], expected, atol=1e-6)


def test_a_hidden_edge_leaves_no_trace(data, graph):
    never_measured = build_graph(data.take(np.arange(4) != 0))
    visible = jax.jit(only_visible)(hide(graph, np.arange(64) == 0))
    jax.tree.map(np.testing.assert_array_equal, visible, never_measured)


def test_graphs_are_batched_and_come_back(data, graph):
    graphs = [jraph.unpad_with_graphs(one) for one in (graph, build_graph(data.take(np.arange(4) > 1)))]
    batched = jraph.batch(graphs)
    assert batched.senders.tolist() == [0, 0, 1, 1, 6, 6]
    assert batched.receivers.tolist() == [2, 3, 3, 4, 8, 9]
    jax.tree.map(np.testing.assert_array_equal, jraph.unbatch(batched), graphs)

    batched = jraph.pad_with_graphs(batched, n_node=12, n_edge=8, n_graph=4)
    visible = jax.jit(only_visible)(hide(batched, np.isin(np.arange(8), [0, 5])))
    assert visible.n_edge.tolist() == [3, 1, 4, 0]
    assert visible.receivers.tolist() == [3, 3, 4, 8, 11, 11, 11, 11]
    with pytest.raises(jq.InputError, match="pad_with_graphs"):
        only_visible(graphs[0])


def test_features_have_a_row_for_every_node(data):
    graph = build_graph(data, users={"size": [1, 2], "age": [3, 4]}, services={"size": [5, 6, 7]})
    assert graph.nodes["size"].tolist() == [1, 2, 5, 6, 7, 0]
    assert graph.nodes["age"].tolist() == [3, 4, 0, 0, 0, 0]
    with pytest.raises(jq.InputError, match=r"'size' of the services has the shape \(2,\)"):
        build_graph(data, services={"size": [5, 6]})


def test_edges_lead_back_to_their_rows_under_jit(graph):
    user, service = jax.jit(edge_ends)(graph, np.array([3, 0, 63]))
    assert (user.tolist(), service.tolist()) == ([1, 0, 1], [2, 0, 2])
    with pytest.raises(jq.InputError, match="under jit"):
        jax.jit(node_counts)(graph)


def test_the_graph_of_the_default_model_keeps_the_layout_when_it_grows(data):
    indexed = index_measurements(data, fit_scale(data), choose_context(data)).graph
    grown = with_blank_nodes(indexed, {"user": 4, "service": 5}).plain
    assert (grown.n_node.tolist(), grown.n_edge.tolist(), grown.globals) == ([9, 1], [4, 60], None)
    assert (grown.senders[:5].tolist(), grown.receivers[:5].tolist()) == ([0, 0, 1, 1, 9], [4, 5, 5, 6, 9])
