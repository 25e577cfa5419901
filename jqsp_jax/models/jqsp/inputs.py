"""From measurements to the graph of scaled values that JQSP's network reads.

A fitted model's state has these keys:

    low, high        [attribute]  the range of the training values
    users, services  the numbers of nodes at training, which fix the size of the first layer
    variables        the Flax variables
    withheld         only in some models: the validation edges that must stay out of the graph
"""

import jraph
import numpy as np

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.scale import Scale
from jqsp_jax.graph.build import build_graph
from jqsp_jax.graph.packed_adjacency import with_rows
from jqsp_jax.nn.jqsp.loss import take_targets
from jqsp_jax.storage import Tree


def untrained_state(data: Measurements) -> Tree:
    """The part of the state that comes straight from the training data."""
    scale = Scale.of(data.values)
    return {"low": scale.least, "high": scale.most, "users": len(data.users), "services": len(data.services)}


def scale_of(state: Tree) -> Scale:
    """The scale that maps each attribute's training range to [0, 1]."""
    return Scale.of(np.stack([state["low"], state["high"]])).min_max()


def scaled_graph(state: Tree, data: Measurements) -> jraph.GraphsTuple:
    """The graph of min-max scaled values, with its packed adjacency lists."""
    graph = build_graph(data, scale_of(state).transform(data.values))
    graph = with_rows(_without_new_nodes(graph, state["users"], state["services"]))
    if "withheld" in state:
        graph, _ = take_targets(graph, state["withheld"])
    return graph


def _without_new_nodes(graph: jraph.GraphsTuple, n_users: int, n_services: int) -> jraph.GraphsTuple:
    """Drops the nodes that were added after training, for which the first layer has no row."""
    nodes = {
        "user": {"measured": graph.nodes["user"]["measured"][:n_users]},
        "service": {"measured": graph.nodes["service"]["measured"][:n_services]},
    }
    # New nodes have no measurements, but padding edges point at the last node of each side.
    senders = np.minimum(graph.senders, n_users - 1)
    receivers = np.minimum(graph.receivers, n_services - 1)
    return graph._replace(nodes=nodes, senders=senders, receivers=receivers)
