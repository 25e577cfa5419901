"""The layer of jqsp-plus that has no weights: statistics of the visible edges, per node and per cell.

Training computes them once for each choice of hidden edges, and then takes many small steps on them.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jraph
from jax.ops import segment_sum
from jaxtyping import Array, Float, Int

from jqsp_jax.graph.build import node_counts
from jqsp_jax.nn.shard import ONE_DEVICE, Shard

# Values are standardised, so these cuts and factors suit any units.
_VALUE_CUTS = (-1.0, 0.0, 1.0, 2.0)
_RESIDUAL_CUTS = (-0.5, 0.5, 1.5)
_BIAS_CUTS = (-0.7, 0.0, 0.7)
_RESIDUAL_GAIN = 1.5
_BLOCKS = 32
_SPREAD, _HIGH = 3, 7  # in `_histogram`: the absolute residual, and the value above the last cut


class Profile(NamedTuple):
    """What the visible edges and the context say about the users, or the services.

    Attributes:
        sketch: The bias, the spread and the share of high values. Groups and neighbours compare these.
        features: All that is known, as the network's input.
    """

    bias: Float[Array, "node attribute"]
    sketch: Float[Array, "node sketch"]
    features: Float[Array, "node feature"]


class Statistics(NamedTuple):
    """`facts` holds each edge's residual in three forms, its value and its mask; all 0 where hidden."""

    user: Profile
    service: Profile
    facts: Float[Array, "edge fact attribute"]


class _Edges(NamedTuple):
    user: Int[Array, " edge"]
    service: Int[Array, " edge"]
    value: Float[Array, "edge attribute"]
    seen: Float[Array, "edge attribute"]


def summarise(graph: jraph.GraphsTuple, shard: Shard = ONE_DEVICE) -> Statistics:
    """The statistics of the edges that the graph's mask leaves visible. Devices divide the edges."""
    graph = jax.tree.map(jnp.asarray, graph)
    value, users, services = graph.edges["value"], graph.nodes["user"], graph.nodes["service"]
    edges = shard.take(_Edges(graph.senders, graph.receivers, value, graph.edges["mask"].astype(value.dtype)))
    (n_users, n_services), width = node_counts(graph), value.shape[1]

    def per_user(x: Array) -> Array:
        return shard.sum(segment_sum(x, edges.user, n_users))

    def per_service(x: Array) -> Array:
        return shard.sum(segment_sum(x, edges.service, n_services))

    def refine(biases: tuple[Array, Array], robustness: Array) -> tuple[tuple[Array, Array], None]:
        residual = edges.value - biases[0][edges.user] - biases[1][edges.service]
        weight = edges.seen * jax.lax.rsqrt(1 + jnp.square(robustness * residual))
        user = per_user(weight * (edges.value - biases[1][edges.service])) / (per_user(weight) + 1)
        service = per_service(weight * (edges.value - user[edges.user])) / (per_service(weight) + 0.2)
        return (user, service), None

    # Shrunk alternating means. The later rounds discount outliers, which moves them towards medians.
    start = jnp.zeros_like(value, shape=(n_users, width)), jnp.zeros_like(value, shape=(n_services, width))
    (user_bias, service_bias), _ = jax.lax.scan(refine, start, jnp.array([0, 0, 5, 5], value.dtype))
    residual = edges.value - user_bias[edges.user] - service_bias[edges.service]
    forms = [
        _RESIDUAL_GAIN * residual,
        edges.value,
        jnp.tanh(5 * residual),
        _RESIDUAL_GAIN * jnp.abs(residual),
        jnp.ones_like(residual),
    ]
    facts = jnp.stack(forms, axis=1) * edges.seen[:, None]

    def histogram(edges: _Edges, facts: Array) -> Array:
        return _histogram(facts, edges.value) * edges.seen[:, None]

    service_count, user_count = per_service(edges.seen), per_user(edges.seen)
    service_sums = shard.sum(_sum_in_blocks(histogram, (edges, facts), edges.service, n_services))
    service_means = service_sums / (service_count[:, None] + 0.5)

    # A user is also told apart by how its residuals go with the kind of service.
    traits = [jnp.tanh(2 * (service_bias - cut)) for cut in _BIAS_CUTS]
    traits += [2 * service_means[:, _SPREAD] - 0.6]
    traits += [jnp.broadcast_to(1.5 * axis[:, None], service_bias.shape) for axis in services["position"].T]
    service_traits = jnp.stack(traits, axis=1)

    def with_traits(edges: _Edges, facts: Array) -> Array:
        own = service_traits[edges.service]
        return jnp.concatenate([histogram(edges, facts), own * facts[:, :1], own * facts[:, 2:3]], axis=1)

    user_sums = shard.sum(_sum_in_blocks(with_traits, (edges, facts), edges.user, n_users))
    return Statistics(
        _profile(users, user_bias, user_count, 3 * user_sums / (user_count[:, None] + 3)),
        _profile(services, service_bias, service_count, service_means),
        shard.join(facts, len(value)),
    )


def pool_cells(
    facts: Float[Array, "edge fact attribute"],
    cell: Int[Array, " edge"],
) -> Float[Array, "edge feature"]:
    """The shrunk mean facts and the log count of each cell of one kind. Cells never outnumber edges."""
    sums = segment_sum(facts, cell, len(cell))
    means, count = sums[:, :-1] / (sums[:, -1:] + 0.3), sums[:, -1:]
    return jnp.concatenate([means, jnp.log1p(count) / 2], axis=1).reshape(len(cell), -1)


def cell_evidence(
    graph: jraph.GraphsTuple, statistics: Statistics, cell: Int[Array, "pair kind"], shard: Shard = ONE_DEVICE
) -> Float[Array, "pair kind feature"]:
    """What each pair's cells hold. Pooling one kind at a time bounds memory; devices divide the kinds."""

    def of_kind(kind: Array) -> Array:
        pooled = pool_cells(statistics.facts, jnp.asarray(graph.edges["cell"])[:, kind])
        return jnp.where(cell[:, kind, None] >= 0, pooled[cell[:, kind]], 0)

    kinds = cell.shape[1]
    if not kinds:
        return jnp.zeros((len(cell), 0, statistics.facts[0].size), statistics.facts.dtype)
    return shard.join(jax.lax.map(of_kind, shard.take(jnp.arange(kinds))), kinds).swapaxes(0, 1)


def _sum_in_blocks(terms: Callable[..., Array], columns: Any, node: Array, nodes: int) -> Array:
    """Each node's sum of `terms(*columns)`, which is too wide to hold for all edges at once."""
    blocks = math.gcd(len(node), _BLOCKS)
    node, columns = jax.tree.map(lambda x: x.reshape(blocks, -1, *x.shape[1:]), (node, columns))
    shape = jax.eval_shape(terms, *jax.tree.map(lambda x: x[0], columns))
    start = jnp.zeros((nodes, *shape.shape[1:]), shape.dtype)
    return jax.lax.scan(lambda sums, x: (sums.at[x[0]].add(terms(*x[1])), None), start, (node, columns))[0]


def _histogram(facts: Array, value: Array) -> Array:
    residual = facts[:, 0] / _RESIDUAL_GAIN
    bins = [jax.nn.sigmoid(6 * (value - cut)) for cut in _VALUE_CUTS]
    bins += [jax.nn.sigmoid(8 * (residual - cut)) for cut in _RESIDUAL_CUTS]
    bins += [jnp.exp(-jnp.square(residual / 0.07))]
    return jnp.concatenate([facts[:, :-1], jnp.stack(bins, axis=1)], axis=1)


def _profile(nodes: dict[str, Any], bias: Array, count: Array, means: Array) -> Profile:
    sketch = jnp.concatenate([bias, means[:, _SPREAD], means[:, _HIGH]], axis=1)
    trust = jnp.tile(count / (count + 3), 3)

    def of_the_others(group: Array) -> Array:
        own = jnp.stack([sketch * trust, trust])
        sums = segment_sum(own.swapaxes(0, 1), group, len(group))[group].swapaxes(0, 1)
        total, mass = jnp.where(group[:, None] >= 0, sums - own, 0)
        return jnp.concatenate([total / (mass + 0.3), jnp.log1p(mass[:, : bias.shape[1]]) / 2], axis=1)

    groups = jax.vmap(of_the_others, 1, 1)(nodes["group"])
    parts = [bias, jnp.log1p(count) / 3 - 1, means, 1.5 * nodes["position"], nodes["numbers"], groups]
    return Profile(bias, sketch, jnp.concatenate([part.reshape(len(bias), -1) for part in parts], axis=1))
