"""Sums over a node's neighbours that never hold an `[edge, component, width]` array.

Automatic differentiation would store that array, and scatter it in the backward pass. The gradients
written here are sums over neighbours too, taken from the other side of the graph.

Each device works on its share of the rows and gets the whole result.
"""

from functools import partial, reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Bool, Float, Int

from jqsp_jax.graph.packed_adjacency import SLOTS
from jqsp_jax.nn.shard import Shard

SLOPE = 0.2
"""The slope of LeakyReLU below zero."""
_BLOCKS = 4
_LOWEST = -1e30  # finite, so that a node with no edge gives no NaN


class Side(NamedTuple):
    """This device's rows of edges, as the users or the services see them."""

    measured: Bool[Array, " node"]
    node: Int[Array, " row"]
    neighbour: Int[Array, "row slot"]
    edge: Int[Array, "row slot"]
    mask: Bool[Array, "row slot"]
    value: Float[Array, "row slot"]


def sides(graph: jraph.GraphsTuple, shard: Shard) -> tuple[Side, Side]:
    """The users' and the services' views of a graph of one attribute, as an encoder gets it."""
    graph = jax.tree.map(jnp.asarray, graph)

    def side(name: str) -> Side:
        rows = shard.take(graph.globals[name])
        rows = jax.tree.map(lambda x: jnp.pad(x, [(0, -len(x) % _BLOCKS)] + [(0, 0)] * (x.ndim - 1)), rows)
        mask = rows.filled & _at(graph.edges["mask"], rows.edge)
        value = jnp.where(mask, _at(graph.edges["value"], rows.edge), 0)
        return Side(graph.nodes[name]["measured"], rows.node, rows.neighbour, rows.edge, mask, value)

    return side("user"), side("service")


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def value_sum(
    shard: Shard, near: Side, far: Side, table: Float[Array, "neighbour component width"]
) -> Float[Array, "node component width"]:
    """`X @ table`, where `X[node, neighbour]` holds the edges' values. Only `table` has a gradient."""
    part: Array = _weighted_sum(near, near.value[..., None], table)
    return shard.sum(part)


def _value_sum_forward(shard: Shard, near: Side, far: Side, table: Array) -> tuple[Array, Side]:
    return value_sum(shard, near, far, table), far


def _value_sum_backward(shard: Shard, far: Side, grad: Array) -> tuple[None, None, Array]:
    return None, None, _weighted_sum(far, far.value[..., None], shard.sum(grad))


value_sum.defvjp(_value_sum_forward, _value_sum_backward)


def attention(
    shard: Shard, near: Side, own: Float[Array, "node component"], other: Float[Array, "neighbour component"]
) -> Float[Array, "row slot component"]:
    """The softmax, over each node's edges, of `leaky_relu(own[node] + other[neighbour])`."""
    return _softmax(shard, near, own, other)[0]


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def attention_sum(
    shard: Shard,
    near: Side,
    far: Side,
    own: Float[Array, "node component"],
    other: Float[Array, "neighbour component"],
    table: Float[Array, "neighbour component width"],
) -> Float[Array, "node component width"]:
    """Each node's mean of its neighbours' rows of `table`, weighted by `attention`; 0 with no edge."""
    part: Array = _weighted_sum(near, attention(shard, near, own, other), table)
    return shard.sum(part)


_Saved = tuple[Side, Side, Array, Array, Array, Array, Array, Array]


def _attention_sum_forward(
    shard: Shard, near: Side, far: Side, own: Array, other: Array, table: Array
) -> tuple[Array, _Saved]:
    weights, log_total = _softmax(shard, near, own, other)
    result = shard.sum(_weighted_sum(near, weights, table))
    return result, (near, far, own, other, log_total, weights, table, result)


def _attention_sum_backward(
    shard: Shard, saved: _Saved, grad: Array
) -> tuple[None, None, Array, Array, Array]:
    # An edge's logit has the gradient `weight * slope * grad[node] . (table[neighbour] - result[node])`.
    # Only its sums over nodes and over neighbours are needed, and the dot product moves outside both.
    near, far, own, other, log_total, weights, table, result = saved
    grad = shard.sum(grad)
    centre = jnp.vecdot(grad, result)

    sloped = weights * _slope(_at(own, near.node)[:, None] + _at(other, near.neighbour))
    own_grad = jnp.vecdot(grad, _weighted_sum(near, sloped, table)) - centre * _total(near, sloped)

    logit = _at(own, far.neighbour) + _at(other, far.node)[:, None]
    weights = _masked_exp(far, jax.nn.leaky_relu(logit, SLOPE) - _at(log_total, far.neighbour))
    sloped = weights * _slope(logit)
    other_grad = jnp.vecdot(table, _weighted_sum(far, sloped, grad))
    other_grad -= _total(far, sloped * _at(centre, far.neighbour))
    return None, None, own_grad, other_grad, _weighted_sum(far, weights, grad)


attention_sum.defvjp(_attention_sum_forward, _attention_sum_backward)


def _softmax(shard: Shard, near: Side, own: Array, other: Array) -> tuple[Array, Array]:
    """The weights, and the log of each node's denominator, from which the far side can rebuild them."""
    score = jax.nn.leaky_relu(_at(own, near.node)[:, None] + _at(other, near.neighbour), SLOPE)
    slots = jnp.unstack(jnp.where(near.mask[..., None], score, _LOWEST), axis=1)
    peak = jnp.full_like(own, _LOWEST).at[near.node].max(reduce(jnp.maximum, slots))
    if shard.axis:
        peak = jax.lax.pmax(peak, shard.axis)
    weights = _masked_exp(near, score - _at(peak, near.node)[:, None])
    # The largest term is 1, so the floor touches only nodes with no edge.
    total = jnp.maximum(shard.sum(_total(near, weights)), 1)
    return weights / _at(total, near.node)[:, None], peak + jnp.log(total)


@jax.jit
def _weighted_sum(side: Side, weights: Array, table: Array) -> Array:
    # Written out slot by slot, the gathers and products fuse into one loop; a `sum` over an axis stores its
    # operand, and takes thirty times as long on the CPU. The scan stops XLA from undoing that fusion to
    # share one gather between two sums.
    def add_block(sums: Array, block: list[Array]) -> tuple[Array, None]:
        node, neighbour, weights = block
        rows = sum(weights[:, slot, :, None] * _at(table, neighbour[:, slot]) for slot in range(SLOTS))
        return sums.at[node].add(rows, mode="promise_in_bounds", wrap_negative_indices=False), None

    blocks = [x.reshape(_BLOCKS, -1, *x.shape[1:]) for x in (side.node, side.neighbour, weights)]
    return jax.lax.scan(add_block, jnp.zeros((len(side.measured), *table.shape[1:]), table.dtype), blocks)[0]


def _masked_exp(side: Side, exponent: Array) -> Array:
    # Only a masked edge can have an exponent above 0, where it might overflow.
    return jnp.exp(jnp.minimum(exponent, 0)) * side.mask[..., None]


def _total(side: Side, terms: Array) -> Array:
    return jax.ops.segment_sum(sum(jnp.unstack(terms, axis=1)), side.node, len(side.measured))


def _slope(logit: Array) -> Array:
    return jnp.where(logit >= 0, 1, SLOPE).astype(logit.dtype)


def _at(table: Array, index: Array) -> Array:
    return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
