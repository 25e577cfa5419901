"""Sums over each node's neighbours that never hold an `[edge, component, width]` array.

Automatic differentiation would store that array, and scatter it in the backward pass. The gradients that
are written here are also sums over neighbours, taken from the other side of the graph. So most functions
take two views of the same edges: `near` is that of the nodes that get a result, and `far` is that of their
neighbours.

Each device works on its part of the rows, and ends with the whole result.
"""

from functools import partial, reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jqsp_jax.graph.packed_adjacency import SLOTS, PackedGraph
from jqsp_jax.nn.jqsp.encoders import require_packed
from jqsp_jax.nn.shard import Shard, pad_to_multiple

NEGATIVE_SLOPE = 0.2
"""The slope of LeakyReLU below zero."""
_SCAN_BLOCKS = 4  # `_weighted_sum` needs a scan of several blocks; how many is a tuned choice
_MASKED_SCORE = -1e30  # finite, so that a node with no edge gives no NaN


class EdgeView(NamedTuple):
    """This device's rows of a `PackedAdjacency`, with the current values of the edges.

    Attributes:
        side_rows: The rows of all nodes of this side. Its length carries their number through `jit`.
        node: The node that each row belongs to.
        neighbour: The node at the other end of each slot's edge.
        mask: Which slots hold an edge that is not hidden.
        value: The value of each slot's edge, or 0 where `mask` is false.
    """

    side_rows: Int[Array, " node"]
    node: Int[Array, " row"]
    neighbour: Int[Array, "row slot"]
    mask: Bool[Array, "row slot"]
    value: Float[Array, "row slot"]

    @property
    def n_nodes(self) -> int:
        """The number of nodes on this side."""
        return len(self.side_rows)


def edge_views(graph: PackedGraph, shard: Shard) -> tuple[EdgeView, EdgeView]:
    """The users' view and the services' view of a graph of one attribute, such as an encoder gets."""
    require_packed(graph)
    graph = jax.tree.map(jnp.asarray, graph)

    def view(side: str, n_nodes: int) -> EdgeView:
        packed = shard.take(graph.rows[side])
        packed = jax.tree.map(lambda array: pad_to_multiple(array, _SCAN_BLOCKS), packed)
        mask = packed.filled & _gather(graph.edges["mask"], packed.edge)
        value = jnp.where(mask, _gather(graph.edges["value"], packed.edge), 0)
        return EdgeView(jnp.arange(n_nodes), packed.node, packed.neighbour, mask, value)

    n_users, n_services = graph.counts
    return view("user", n_users), view("service", n_services)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def value_sum(
    shard: Shard, near: EdgeView, far: EdgeView, table: Float[Array, "neighbour component width"]
) -> Float[Array, "node component width"]:
    """`X @ table`, where `X[node, neighbour]` holds the edges' values. Only `table` has a gradient."""
    part: Array = _weighted_sum(near, near.value[..., None], table)
    return shard.sum(part)


def _value_sum_forward(shard: Shard, near: EdgeView, far: EdgeView, table: Array) -> tuple[Array, EdgeView]:
    return value_sum(shard, near, far, table), far


def _value_sum_backward(shard: Shard, far: EdgeView, grad: Array) -> tuple[None, None, Array]:
    """The gradient of `table` is `X.T @ grad`."""
    return None, None, _weighted_sum(far, far.value[..., None], shard.sum(grad))


value_sum.defvjp(_value_sum_forward, _value_sum_backward)


def attention_weights(
    shard: Shard,
    near: EdgeView,
    node_score: Float[Array, "node component"],
    neighbour_score: Float[Array, "neighbour component"],
) -> Float[Array, "row slot component"]:
    """The softmax, over each node's edges, of `leaky_relu(node_score[node] + neighbour_score[neighbour])`."""
    weights, _ = _segment_softmax(shard, near, node_score, neighbour_score)
    return weights


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def attention_sum(
    shard: Shard,
    near: EdgeView,
    far: EdgeView,
    node_score: Float[Array, "node component"],
    neighbour_score: Float[Array, "neighbour component"],
    table: Float[Array, "neighbour component width"],
) -> Float[Array, "node component width"]:
    """Each node's mean of its neighbours' rows of `table`, by `attention_weights`. With no edge it is 0."""
    part: Array = _weighted_sum(near, attention_weights(shard, near, node_score, neighbour_score), table)
    return shard.sum(part)


class _Residuals(NamedTuple):
    """What the forward pass of `attention_sum` keeps for the backward pass."""

    near: EdgeView
    far: EdgeView
    node_score: Array
    neighbour_score: Array
    log_denominator: Array
    weights: Array
    table: Array
    result: Array


def _attention_sum_forward(
    shard: Shard, near: EdgeView, far: EdgeView, node_score: Array, neighbour_score: Array, table: Array
) -> tuple[Array, _Residuals]:
    weights, log_denominator = _segment_softmax(shard, near, node_score, neighbour_score)
    result = shard.sum(_weighted_sum(near, weights, table))
    return result, _Residuals(near, far, node_score, neighbour_score, log_denominator, weights, table, result)


def _attention_sum_backward(
    shard: Shard, residuals: _Residuals, grad: Array
) -> tuple[None, None, Array, Array, Array]:
    """The gradients of the two scores and of `table`.

    An edge's logit has the gradient `weight * slope * grad[node] . (table[neighbour] - result[node])`. Only
    its sums over nodes and over neighbours are needed, and the dot product moves outside both sums.
    """
    near, far, node_score, neighbour_score, log_denominator, weights, table, result = residuals
    grad = shard.sum(grad)
    grad_dot_result = jnp.vecdot(grad, result)

    # Sum over the edges of each node.
    sloped = weights * _leaky_relu_slope(_edge_logits(near, node_score, neighbour_score))
    node_grad = jnp.vecdot(grad, _weighted_sum(near, sloped, table))
    node_grad -= grad_dot_result * _segment_sum(near, sloped)

    # Sum over the edges of each neighbour. The same weights are computed again, in the layout of `far`.
    logits = _gather(node_score, far.neighbour) + _gather(neighbour_score, far.node)[:, None]
    scores = jax.nn.leaky_relu(logits, NEGATIVE_SLOPE)
    far_weights = _masked_exp(far, scores - _gather(log_denominator, far.neighbour))
    sloped = far_weights * _leaky_relu_slope(logits)
    neighbour_grad = jnp.vecdot(table, _weighted_sum(far, sloped, grad))
    neighbour_grad -= _segment_sum(far, sloped * _gather(grad_dot_result, far.neighbour))

    table_grad = _weighted_sum(far, far_weights, grad)
    return None, None, node_grad, neighbour_grad, table_grad


attention_sum.defvjp(_attention_sum_forward, _attention_sum_backward)


def _edge_logits(near: EdgeView, node_score: Array, neighbour_score: Array) -> Array:
    """The sum of the scores at the two ends of each slot's edge."""
    return _gather(node_score, near.node)[:, None] + _gather(neighbour_score, near.neighbour)


def _segment_softmax(
    shard: Shard, near: EdgeView, node_score: Array, neighbour_score: Array
) -> tuple[Array, Array]:
    """The attention weights, and the log of each node's denominator, from which they can be rebuilt."""
    scores = jax.nn.leaky_relu(_edge_logits(near, node_score, neighbour_score), NEGATIVE_SLOPE)
    slots = jnp.unstack(jnp.where(near.mask[..., None], scores, _MASKED_SCORE), axis=1)
    largest = jnp.full_like(node_score, _MASKED_SCORE).at[near.node].max(reduce(jnp.maximum, slots))
    if shard.axis:
        largest = jax.lax.pmax(largest, shard.axis)
    terms = _masked_exp(near, scores - _gather(largest, near.node)[:, None])
    # The largest term is 1, so this lower bound changes only the nodes that have no edge.
    denominator = jnp.maximum(shard.sum(_segment_sum(near, terms)), 1)
    return terms / _gather(denominator, near.node)[:, None], largest + jnp.log(denominator)


@jax.jit
def _weighted_sum(view: EdgeView, weights: Array, table: Array) -> Array:
    """For each node, the sum over its slots of `weights[row, slot] * table[neighbour]`.

    Written out slot by slot, the gathers and products fuse into one loop. A `sum` over an axis stores its
    operand, and takes thirty times as long on the CPU. The scan stops XLA from undoing that fusion in order
    to share one gather between two sums.
    """

    def add_block(sums: Array, block: list[Array]) -> tuple[Array, None]:
        node, neighbour, weights = block
        rows = sum(weights[:, slot, :, None] * _gather(table, neighbour[:, slot]) for slot in range(SLOTS))
        return sums.at[node].add(rows, mode="promise_in_bounds", wrap_negative_indices=False), None

    blocks = [x.reshape(_SCAN_BLOCKS, -1, *x.shape[1:]) for x in (view.node, view.neighbour, weights)]
    zeros = jnp.zeros((view.n_nodes, *table.shape[1:]), table.dtype)
    sums, _ = jax.lax.scan(add_block, zeros, blocks)
    return sums


def _masked_exp(view: EdgeView, exponent: Array) -> Array:
    """`exp` on the edges that are not hidden, and 0 elsewhere."""
    # Only a masked edge can have an exponent above 0, where it might overflow.
    return jnp.exp(jnp.minimum(exponent, 0)) * view.mask[..., None]


def _segment_sum(view: EdgeView, terms: Array) -> Array:
    """Adds up `[row, slot, component]` terms for each node."""
    return jax.ops.segment_sum(sum(jnp.unstack(terms, axis=1)), view.node, view.n_nodes)


def _leaky_relu_slope(logits: Array) -> Array:
    return jnp.where(logits >= 0, 1, NEGATIVE_SLOPE).astype(logits.dtype)


def _gather(table: Array, index: Array) -> Array:
    """`table[index]` with no check of the bounds."""
    return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
