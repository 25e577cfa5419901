import jax
import numpy as np
import pytest
from jqsp_cases import small_graph

from jqsp_jax.core.splits import split
from jqsp_jax.datasets.simulator import simulate
from jqsp_jax.graph.packed_adjacency import attribute_graph
from jqsp_jax.models.jqsp.predictor import Jqsp


@pytest.mark.parametrize("attribute", [0, 1])
def test_each_side_lists_every_measured_edge_once(attribute):
    graph = attribute_graph(small_graph(), attribute)
    user, service = graph.plain.senders, graph.plain.receivers - 6
    ends = {"user": (user, service), "service": (service, user)}
    for side, (own, other) in ends.items():
        packed = graph.rows[side]
        edges = packed.edge[packed.filled]
        assert sorted(edges) == list(np.flatnonzero(graph.edges["mask"]))
        np.testing.assert_array_equal(packed.node[np.nonzero(packed.filled)[0]], own[edges])
        np.testing.assert_array_equal(packed.neighbour[packed.filled], other[edges])


def test_splits_of_one_density_have_the_same_shapes():
    data = simulate(40, 100)
    prepared = [Jqsp().prepare(split(data, density=0.2, seed=seed)[0], seed) for seed in range(5)]
    assert len({tuple(np.shape(leaf) for leaf in jax.tree.leaves(one)) for one in prepared}) == 1
