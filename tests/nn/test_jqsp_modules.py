"""Each of JQSP's modules alone: known values, and gradients against finite differences."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gradients import check_gradients
from jqsp_cases import random_variables, small_graph

from jqsp_jax.graph.packed_adjacency import attribute_graph
from jqsp_jax.nn.jqsp.ablation_mlps import MlpDecoder, MlpEncoder
from jqsp_jax.nn.jqsp.anfm import Anfm, BiInteraction, SelfAttention
from jqsp_jax.nn.jqsp.fusion import WeightedFusion
from jqsp_jax.nn.jqsp.mgcn import Combiner, Decomposer, NeighbourAttention
from jqsp_jax.nn.jqsp.segment_ops import attention_sum, edge_views
from jqsp_jax.nn.shard import ONE_DEVICE

PAIRS = jnp.array([0, 1, 1, 5]), jnp.array([3, 3, 0, 11])


@pytest.fixture(scope="module")
def graph():
    return attribute_graph(small_graph(), 0)


@pytest.fixture(scope="module")
def views(graph):
    return jax.jit(edge_views, static_argnums=1)(graph, ONE_DEVICE)


def test_the_decoder_on_a_worked_example():
    # x = [1, 2, -1] with a fourth feature of 0, so that it splits into a user and a service.
    factors = np.float32([[1, 0], [0.5, 1], [0, 0.5], [7, 7]])
    weights = {
        "tokens": [[1, 0], [1, 1]],
        "query": np.eye(2),
        "key": [[1, 0], [0, 2]],
        "value": [[1, 2], [0, 1]],
    }
    variables = {"params": {name: np.float32(value) for name, value in weights.items()}}

    @jax.jit
    def run(user, service, row):
        pooled = BiInteraction(2).apply({"params": {"factors": jnp.array(factors)}}, user, service, row, row)
        attended, sown = SelfAttention(2).apply(variables, pooled, mutable="intermediates")
        uniform = SelfAttention(2, attend=False).apply(variables, pooled)
        return jnp.concatenate([pooled, sown["intermediates"]["attention"][0], attended, uniform])

    expected = [[1, -1], [0.195570, 0.804430], [-0.608859, -2.022148], [0, -0.5]]
    found = run(np.float32([[1, 2]]), np.float32([[-1, 0]]), np.array([0]))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_attention_survives_scores_that_overflow_exp(views):
    random = np.random.default_rng(0)
    scores = random.normal(0, 1e4, (6, 1)), random.normal(0, 1e4, (12, 1))

    def total(own, other, table):
        return attention_sum(ONE_DEVICE, *views, own, other, table).sum()

    value, grads = jax.jit(jax.value_and_grad(total, (0, 1, 2)))(*scores, np.ones((12, 1, 1)))
    assert value == pytest.approx(5)  # a mean of ones for each user who has an edge
    assert np.sum(grads[2]) == pytest.approx(5, rel=1e-2)
    assert all(np.isfinite(grad).all() for grad in grads)


@pytest.mark.parametrize(
    ("module", "shapes", "arguments"),
    [
        (Decomposer(2, 3), [], lambda views, graph: views),
        (NeighbourAttention(), [(6, 2, 3), (12, 2, 3)], lambda views, graph, *x: (*views, *x)),
        (Combiner(nn.Dense(1)), [(6, 2, 3), (6, 2, 3)], lambda views, graph, *x: x),
        (WeightedFusion(), [(2, 6, 3)], lambda views, graph, *x: x),
        (Anfm(2, 2, (5, 4)), [(6, 3), (12, 3)], lambda views, graph, *x: (*x, *PAIRS)),
        (MlpEncoder(3), [], lambda views, graph: (graph,)),
        (MlpDecoder(2, (5,)), [(6, 3), (12, 3)], lambda views, graph, *x: (*x, *PAIRS)),
    ],
    ids=lambda value: type(value).__name__ if isinstance(value, nn.Module) else "",
)
def test_gradients_of_parameters_and_inputs(module, shapes, arguments, views, graph):
    random = np.random.default_rng(2)
    inputs = [jnp.asarray(random.normal(size=shape)) for shape in shapes]
    variables = random_variables(module, *arguments(views, graph, *inputs))
    check_gradients(
        lambda both: module.apply(both[0], *arguments(views, graph, *both[1])), (variables, inputs)
    )
