"""JQSP's training objective, as pure functions for any training loop.

One step calls `draw_edges`, then `take_targets`, and then differentiates `jqsp_objective`.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, ScalarLike

from jqsp_jax.graph.build import AnyGraph, GraphT, edge_count, edge_ends, hide_edges, with_edges
from jqsp_jax.graph.packed_adjacency import PackedGraph
from jqsp_jax.nn.jqsp.gates import l0_penalty
from jqsp_jax.nn.jqsp.network import JqspNetwork
from jqsp_jax.nn.shard import ONE_DEVICE, Shard


class Targets(NamedTuple):
    """The pairs that one training step predicts, with their labels.

    Attributes:
        user: The row of each pair's user.
        service: The row of each pair's service.
        value: The scaled values.
        mask: Which values were measured. Only those count in the loss.

    Examples:
        >>> import jax.numpy as jnp
        >>> from jqsp_jax.nn import Targets
        >>> targets = Targets(
        ...     user=jnp.array([0]),
        ...     service=jnp.array([3]),
        ...     value=jnp.array([[0.5, 0.0]]),
        ...     mask=jnp.array([[True, False]]),
        ... )
        >>> targets.value[targets.mask].tolist()
        [0.5]
    """

    user: Int[Array, " pair"]
    service: Int[Array, " pair"]
    value: Float[Array, "pair attribute"]
    mask: Bool[Array, "pair attribute"]


class LossTerms(NamedTuple):
    """The parts of the objective.

    Attributes:
        error: The mean squared error.
        penalty: The expected fraction of open gates.
        mutable: The new state of Flax collections such as "batch_stats".
    """

    error: Float[Array, ""]
    penalty: Float[Array, ""]
    mutable: dict[str, Any]


def draw_edges(key: PRNGKeyArray, graph: AnyGraph, folds: int = 5) -> Int[Array, " pair"]:
    """Draws a fraction `1 / folds` of the edges at random, without replacement.

    It picks one edge from each set of `folds` evenly spaced edges, which needs no sort.

    Args:
        key: The random key.
        graph: The graph to draw from.
        folds: One edge in this many is drawn.

    Returns:
        The indices of the edges. A few may lie past the last edge, and `take_targets` ignores those.

    Examples:
        >>> import jax
        >>> import jqsp_jax as jq
        >>> from jqsp_jax.graph import build_graph
        >>> from jqsp_jax.nn import draw_edges
        >>> graph = build_graph(jq.simulate(4, 6))
        >>> len(graph.senders), len(set(draw_edges(jax.random.key(0), graph, folds=4).tolist()))
        (64, 16)
    """
    count = math.ceil(edge_count(graph) / folds)
    return jnp.arange(count) + count * jax.random.randint(key, (count,), 0, folds)


def take_targets(
    graph: GraphT,
    edges: Int[Array | np.ndarray, " pair"],
    withheld: Int[Array | np.ndarray, " other"] | None = None,
) -> tuple[GraphT, Targets]:
    """Moves some edges out of the graph and into targets, so that no label is also an input.

    The remaining values are divided by the fraction of values that remain, as in dropout. That keeps a
    node's features as large as they are in the whole graph.

    Args:
        graph: A graph of scaled values, from `build_graph` or from `with_rows`.
        edges: The indices of the edges to predict. An index past the last edge is ignored.
        withheld: The indices of edges that become neither inputs nor targets, such as validation edges.

    Returns:
        The graph with those edges hidden, and the targets.

    Examples:
        >>> import jax
        >>> import numpy as np
        >>> import pandas as pd
        >>> import jqsp_jax as jq
        >>> from jqsp_jax.graph import build_graph
        >>> from jqsp_jax.nn import take_targets
        >>> calls = pd.DataFrame({"user": ["a", "b"], "service": ["x", "x"], "rt": [1, 3]})
        >>> visible, targets = jax.jit(take_targets)(build_graph(jq.read(calls)), np.array([0]))
        >>> targets.value.tolist(), visible.edges["value"].tolist()[:2]
        ([[1.0]], [[0.0], [6.0]])
    """
    graph = jax.tree.map(jnp.asarray, graph)
    count_before = graph.edges["mask"].sum()
    if withheld is not None:
        graph = hide_edges(graph, withheld)

    def at_edges(column: Array | np.ndarray) -> Array:
        return jnp.asarray(column).at[edges].get(mode="fill", fill_value=0)

    user, service = edge_ends(graph)
    targets = Targets(
        user=at_edges(user),
        service=at_edges(service),
        value=at_edges(graph.edges["value"]),
        mask=at_edges(graph.edges["mask"]),
    )
    graph = hide_edges(graph, edges)
    count_after = jnp.maximum(graph.edges["mask"].sum(), 1)
    values = graph.edges["value"] * (count_before / count_after)
    return with_edges(graph, value=values), targets


def squared_error(
    predicted: Float[Array, "pair attribute"], targets: Targets, shard: Shard = ONE_DEVICE
) -> Float[Array, ""]:
    """The mean squared error over the measured targets of all devices (equation 27)."""
    total = jnp.sum(jnp.square(predicted - targets.value) * targets.mask)
    return shard.sum(total) / jnp.maximum(shard.sum(targets.mask.sum()), 1)


def jqsp_objective(
    variables: dict[str, Any],
    network: JqspNetwork,
    graph: PackedGraph,
    targets: Targets,
    key: PRNGKeyArray,
    *,
    l0: ScalarLike = 3e-4,
    shard: Shard = ONE_DEVICE,
) -> tuple[Float[Array, ""], LossTerms]:
    """Computes the mean squared error plus `l0` times the expected fraction of open gates (equation 28).

    Args:
        variables: The network's Flax variables.
        network: The network.
        graph: The graph that `take_targets` returned.
        targets: The targets that `take_targets` returned.
        key: The random key for the gates and the dropout.
        l0: The weight of the penalty. This default is not that of the model `Jqsp`, which passes its own
            setting, 1e-3 by default. Pass `l0=1e-3` to train on the same objective.
        shard: This device's part of the work.

    Returns:
        The objective, and its parts: `error`, `penalty` and `mutable`. Use `jax.grad(..., has_aux=True)`.

    Examples:
        >>> import jax
        >>> import jqsp_jax as jq
        >>> from jqsp_jax.graph import build_graph, with_rows
        >>> from jqsp_jax.nn import draw_edges, jqsp_objective, take_targets
        >>> graph = with_rows(build_graph(jq.simulate(4, 6)))
        >>> network = jq.Jqsp(width=8).network(attributes=2)
        >>> def first_loss(key):
        ...     init_key, edge_key, noise_key = jax.random.split(key, 3)
        ...     visible, targets = take_targets(graph, draw_edges(edge_key, graph))
        ...     variables = network.init(init_key, visible, targets.user, targets.service)
        ...     return jqsp_objective(variables, network, visible, targets, noise_key, l0=1e-3)
        >>> loss, terms = jax.eval_shape(first_loss, jax.random.key(0))
        >>> loss.shape, terms._fields
        ((), ('error', 'penalty', 'mutable'))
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
    error = squared_error(predicted, targets, shard)
    penalty = l0_penalty(variables["params"])
    return error + l0 * penalty, LossTerms(error, penalty, dict(mutable))
