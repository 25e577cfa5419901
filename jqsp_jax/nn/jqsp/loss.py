"""JQSP's training objective, as pure functions for any loop."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, ScalarLike

from jqsp_jax.graph.build import hide
from jqsp_jax.nn.jqsp.gates import l0_penalty
from jqsp_jax.nn.jqsp.network import JqspNetwork
from jqsp_jax.nn.shard import ONE_DEVICE, Shard


class Targets(NamedTuple):
    """Pairs to predict, and their scaled values where `mask` is true."""

    user: Int[Array, " pair"]
    service: Int[Array, " pair"]
    value: Float[Array, "pair attribute"]
    mask: Bool[Array, "pair attribute"]


class Terms(NamedTuple):
    """The parts of the objective, and the new state of collections such as "batch_stats"."""

    error: Float[Array, ""]
    penalty: Float[Array, ""]
    mutable: dict[str, Any]


def draw_edges(key: PRNGKeyArray, graph: jraph.GraphsTuple, folds: int = 5) -> Int[Array, " pair"]:
    """One edge in `folds`, at random and with no repeat. A few may lie past the last edge.

    It picks one edge from each set of `folds` evenly spaced edges, which needs no sort.
    """
    count = -(-len(graph.senders) // folds)
    return jnp.arange(count) + count * jax.random.randint(key, (count,), 0, folds)


def take_targets(
    graph: jraph.GraphsTuple,
    edges: Int[Array | np.ndarray, " pair"],
    withheld: Int[Array | np.ndarray, " other"] | None = None,
) -> tuple[jraph.GraphsTuple, Targets]:
    """Moves `edges` out of the graph and into targets, so that no label is also an input.

    The values that stay are scaled up by the share that left, which keeps the size of a node's features
    as it is in the whole graph. `withheld` edges end up in neither. An index past the end is ignored.
    """
    graph = jax.tree.map(jnp.asarray, graph)
    nothing, whole = jnp.zeros(len(graph.senders), bool), graph.edges["mask"].sum()
    if withheld is not None:
        graph = hide(graph, nothing.at[withheld].set(True))
    columns = graph.senders, graph.receivers, graph.edges["value"], graph.edges["mask"]
    targets = Targets(*(column.at[edges].get(mode="fill", fill_value=0) for column in columns))
    graph = hide(graph, nothing.at[edges].set(True))
    values = graph.edges["value"] * (whole / jnp.maximum(graph.edges["mask"].sum(), 1))
    return graph._replace(edges={**graph.edges, "value": values}), targets


def squared_error(
    predicted: Float[Array, "pair attribute"], targets: Targets, shard: Shard = ONE_DEVICE
) -> Float[Array, ""]:
    """The mean over the measured targets of all devices (equation 27)."""
    total = jnp.sum(jnp.square(predicted - targets.value) * targets.mask)
    return shard.sum(total) / jnp.maximum(shard.sum(targets.mask.sum()), 1)


def jqsp_objective(
    variables: dict[str, Any],
    network: JqspNetwork,
    graph: jraph.GraphsTuple,
    targets: Targets,
    key: PRNGKeyArray,
    *,
    l0: ScalarLike = 3e-4,
    shard: Shard = ONE_DEVICE,
) -> tuple[Float[Array, ""], Terms]:
    """The squared error plus `l0` times the expected share of open gates (equation 28), and its parts.

    `graph` and `targets` come from `take_targets`; `key` draws the gates and the dropout.
    """
    targets = shard.take(targets)
    predicted, mutable = network.apply(
        variables,
        graph,
        targets.user,
        targets.service,
        train=True,
        shard=shard,
        rngs={"noise": key},
        mutable=[name for name in variables if name != "params"],
    )
    terms = Terms(squared_error(predicted, targets, shard), l0_penalty(variables["params"]), dict(mutable))
    return terms.error + l0 * terms.penalty, terms
