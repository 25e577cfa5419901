"""From measurements to the graph of scaled values that JQSP's network reads.

A fitted model's state has these keys:

    low, high        [attribute]  the range of the training values
    users, services  the numbers of nodes at training, which fix the size of the first layer
    variables        the Flax variables
    context          only with the setting `context`: which features each side has
    withheld         only in some models: the validation edges that must stay out of the graph
"""

from dataclasses import replace

import numpy as np

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.scale import Scale
from jqsp_jax.graph.build import build_graph
from jqsp_jax.graph.packed_adjacency import PackedGraph, with_rows
from jqsp_jax.models.jqsp.context import choose_features, context_features
from jqsp_jax.nn.jqsp.loss import take_targets
from jqsp_jax.storage import Tree


def untrained_state(data: Measurements, context: bool = False) -> Tree:
    """The part of the state that comes straight from the training data."""
    scale = Scale.of(data.values)
    state = {"low": scale.least, "high": scale.most, "users": len(data.users), "services": len(data.services)}
    return state | {"context": choose_features(data)} if context else state


def scale_of(state: Tree) -> Scale:
    """The scale that maps each attribute's training range to [0, 1]."""
    return Scale.of(np.stack([state["low"], state["high"]])).min_max()


def scaled_graph(state: Tree, data: Measurements) -> PackedGraph:
    """The graph of min-max scaled values, with any context, and with its packed adjacency lists."""
    data = _without_new_nodes(data, state["users"], state["services"])
    users, services = {}, {}
    if "context" in state:
        users["context"], services["context"] = context_features(data, state["context"])
    graph = with_rows(
        build_graph(data, scale_of(state).transform(data.values), users=users, services=services)
    )
    if "withheld" in state:
        graph, _ = take_targets(graph, state["withheld"])
    return graph


def _without_new_nodes(data: Measurements, n_users: int, n_services: int) -> Measurements:
    """Drops the nodes that were added after training. They have no edge, and no row in the first layer."""
    return replace(
        data,
        users=replace(data.users, context=data.users.context[:n_users]),
        services=replace(data.services, context=data.services.context[:n_services]),
    )
