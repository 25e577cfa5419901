"""JQSP's training objective, as pure functions for any training loop.

One step calls `draw_edges`, then `take_targets`, and then differentiates `jqsp_objective`.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, ScalarLike

from jqsp_jax.errors import InputError
from jqsp_jax.graph.build import AnyGraph, GraphT, edge_count, edge_ends, hide_edges
from jqsp_jax.graph.packed_adjacency import PackedGraph
from jqsp_jax.nn.jqsp.gates import l0_penalty
from jqsp_jax.nn.jqsp.network import JqspNetwork
from jqsp_jax.nn.losses import LOSSES, LossName, OwnLoss
from jqsp_jax.nn.shard import ONE_DEVICE, Shard

L0 = 3e-4
"""The default weight of the penalty on open gates."""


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
        error: The mean loss.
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

    The other edges keep their values, so an encoder sees the same scale in training and in prediction.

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
        ([[1.0]], [[0.0], [3.0]])
    """
    graph = jax.tree.map(jnp.asarray, graph)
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
    return hide_edges(graph, edges), targets


def mean_loss(
    predicted: Float[Array, "pair attribute"],
    targets: Targets,
    shard: Shard = ONE_DEVICE,
    loss: LossName | OwnLoss = "squared",
    width: Float[Array | np.ndarray, " attribute"] | float = 1.0,
) -> Float[Array, ""]:
    """The mean loss over the measured targets of all devices (equation 27)."""
    # A user's loss may not be finite at a blank, so each blank becomes a perfect prediction of 1.
    predicted, value = (jnp.where(targets.mask, each, 1) for each in (predicted, targets.value))
    if callable(loss):
        losses = loss(predicted, value)
        if jnp.shape(losses) != value.shape:
            raise InputError(f"a loss must give one number per value, and not the shape {jnp.shape(losses)}")
    else:
        # Every loss then has about the size of the squared one, so one weight of the penalty suits all.
        row = jnp.reshape(width, (1, -1))
        losses = jnp.square(row) * LOSSES[loss]((predicted - value) / row)
    return shard.sum(jnp.sum(losses, where=targets.mask)) / jnp.maximum(shard.sum(targets.mask.sum()), 1)


def jqsp_objective(
    variables: dict[str, Any],
    network: JqspNetwork,
    graph: PackedGraph,
    targets: Targets,
    key: PRNGKeyArray,
    *,
    l0: ScalarLike = L0,
    shard: Shard = ONE_DEVICE,
    loss: LossName | OwnLoss = "squared",
    loss_width: Float[Array | np.ndarray, " attribute"] | float = 1.0,
) -> tuple[Float[Array, ""], LossTerms]:
    """Computes the mean loss plus `l0` times the expected fraction of open gates (equation 28).

    Args:
        variables: The network's Flax variables.
        network: The network.
        graph: The graph that `take_targets` returned.
        targets: The targets that `take_targets` returned.
        key: The random key for the gates and the dropout.
        l0: The weight of the penalty.
        shard: This device's part of the work.
        loss: "squared", "absolute", "huber", "cauchy", or a function of the predictions and the targets.
        loss_width: The residual, in scaled values, at which Huber's and Cauchy's loss stop being quadratic.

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
        ...     return jqsp_objective(variables, network, visible, targets, noise_key)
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
    error = mean_loss(predicted, targets, shard, loss, loss_width)
    penalty = l0_penalty(variables["params"])
    return error + l0 * penalty, LossTerms(error, penalty, dict(mutable))
