"""From measurements to the graph of scaled values that JQSP's network reads.

A fitted model's state has these keys:

    low, high        [attribute]  the range of the training values
    users, services  the numbers of nodes at training, which fix the size of the first layer
    variables        the Flax variables
    scale            unless the scale is min-max: the fields of a `Scale`
    context          only with the setting `context`: which features each side has
    withheld         only in some files of format 1: edges to leave out, while the others are scaled up
"""

from dataclasses import replace
from typing import Literal

import numpy as np

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.scale import Scale
from jqsp_jax.graph.build import build_graph, hide_edges, with_edges
from jqsp_jax.graph.packed_adjacency import PackedGraph, with_rows
from jqsp_jax.models.jqsp.context import choose_features, context_features
from jqsp_jax.storage import Tree

ScaleName = Literal["min-max", "standard", "log"]

_LOG_OFFSET = 3.0  # in medians. It keeps the logarithm from spending its range on the smallest values.


def untrained_state(data: Measurements, scale: ScaleName = "min-max", context: bool = False) -> Tree:
    """The part of the state that comes straight from the training data."""
    plain = Scale.of(data.values)
    state = {"low": plain.least, "high": plain.most, "users": len(data.users), "services": len(data.services)}
    if scale != "min-max":
        is_log = np.array([scale == "log" and attribute.is_positive for attribute in data.attributes])
        unit = np.where(is_log, np.nanmedian(data.values, axis=0), 1)
        warp = Scale.of(data.values, log=is_log, unit=unit, offset=is_log * _LOG_OFFSET)
        state["scale"] = warp.standardising(data.values)._asdict()
    return state | {"context": choose_features(data)} if context else state


def scale_of(state: Tree) -> Scale:
    """The scale of the network's values. By default it maps each attribute's training range to [0, 1]."""
    if "scale" in state:
        return Scale(**state["scale"])
    return Scale.of(np.stack([state["low"], state["high"]])).min_max()


def scaled_graph(state: Tree, data: Measurements) -> PackedGraph:
    """The graph of scaled values, with any context, and with its packed adjacency lists."""
    data = _without_new_nodes(data, state["users"], state["services"])
    users, services = {}, {}
    if "context" in state:
        users["context"], services["context"] = context_features(data, state["context"])
    graph = with_rows(
        build_graph(data, scale_of(state).transform(data.values), users=users, services=services)
    )
    if "withheld" in state:
        rest = hide_edges(graph, state["withheld"])
        return with_edges(
            rest, value=rest.edges["value"] * graph.edges["mask"].sum() / rest.edges["mask"].sum()
        )
    return graph


def _without_new_nodes(data: Measurements, n_users: int, n_services: int) -> Measurements:
    """Drops the nodes that were added after training. They have no edge, and no row in the first layer."""
    return replace(
        data,
        users=replace(data.users, context=data.users.context[:n_users]),
        services=replace(data.services, context=data.services.context[:n_services]),
    )
