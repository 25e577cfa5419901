"""Features of the edges and the nodes, computed from the visible edges. This stage has no weights.

Training computes them once for each choice of hidden edges, and then takes many small steps on them.
"""

import math
from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.ops import segment_sum
from jaxtyping import Array, Float, Int

from jqsp_jax.graph.build import edge_ends, node_counts
from jqsp_jax.graph.neighbourhoods import NeighbourhoodGraph
from jqsp_jax.nn.jqsp_plus.constants import DEFAULT_CONSTANTS, PlusConstants
from jqsp_jax.nn.shard import ONE_DEVICE, Shard

_BLOCKS = 32  # a wide sum takes the edges in this many parts, to bound memory


class EdgeFeature(IntEnum):
    """The columns of the edge features. All are 0 where a value is hidden or was not measured.

    `VISIBLE` is last, so `[:VISIBLE]` selects the others. A node's histogram starts with their means.
    """

    RESIDUAL = 0
    VALUE = 1
    RESIDUAL_SIGN = 2
    ABSOLUTE_RESIDUAL = 3
    VISIBLE = 4


class NodeStatistics(NamedTuple):
    """What the visible edges and the context say about the users, or about the services.

    Attributes:
        bias: How far the node's values lie above the average, given the biases of the other side.
        summary: For each attribute, the bias, the spread and the fraction of high values. Groups are
            averaged, and neighbours are compared, by this short description.
        features: All that is known about the node, as the input of the network.
    """

    bias: Float[Array, "node attribute"]
    summary: Float[Array, "node summary"]
    features: Float[Array, "node feature"]


class GraphStatistics(NamedTuple):
    """The result of `summarise`. `EdgeFeature` names the columns of `edge_features`."""

    user: NodeStatistics
    service: NodeStatistics
    edge_features: Float[Array, "edge feature attribute"]


class NodeEvidence(NamedTuple):
    """What the nodes of one side have from their own edges. It is all zeros for a node with no edge."""

    bias: Float[Array, "node attribute"]
    edges: Float[Array, "node attribute"]
    histogram: Float[Array, "node bin attribute"]


class EdgeSummary(NamedTuple):
    """The result of `summarise_edges`, which a node with no edge cannot change."""

    user: NodeEvidence
    service: NodeEvidence
    edge_features: Float[Array, "edge feature attribute"]


class _Edges(NamedTuple):
    user: Int[Array, " edge"]
    service: Int[Array, " edge"]
    value: Float[Array, "edge attribute"]
    visible: Float[Array, "edge attribute"]


class _NodeSums(NamedTuple):
    """Adds up terms of the edges for each node of one side. Each device holds a part of the edges."""

    node_of_edge: Int[Array, " edge"]
    n_nodes: int
    shard: Shard

    def of(self, terms: Array) -> Array:
        return self.shard.sum(segment_sum(terms, self.node_of_edge, self.n_nodes))

    def in_blocks(self, make_terms: Callable[..., Array], *columns: Any) -> Array:
        """Sums `make_terms(*columns)`, which is too wide to hold for all edges at once."""
        n_blocks = math.gcd(len(self.node_of_edge), _BLOCKS)
        nodes, blocks = jax.tree.map(
            lambda column: column.reshape(n_blocks, -1, *column.shape[1:]), (self.node_of_edge, columns)
        )

        def add_block(sums: Array, nodes_and_block: tuple[Array, Any]) -> tuple[Array, None]:
            node, block = nodes_and_block
            return sums.at[node].add(make_terms(*block)), None

        terms = jax.eval_shape(make_terms, *jax.tree.map(lambda column: column[0], blocks))
        zeros = jnp.zeros((self.n_nodes, *terms.shape[1:]), terms.dtype)
        sums, _ = jax.lax.scan(add_block, zeros, (nodes, blocks))
        return self.shard.sum(sums)


def summarise(
    graph: NeighbourhoodGraph, shard: Shard = ONE_DEVICE, constants: PlusConstants = DEFAULT_CONSTANTS
) -> GraphStatistics:
    """Computes the node and edge features of jqsp-plus from the edges that the graph's mask leaves visible.

    It fits `value ≈ user bias + service bias`, and takes each edge's residual from that fit. A node's
    features are its bias, its number of edges, a soft histogram of its values and residuals, its context,
    and the mean summary of the other nodes in each of its groups.

    Args:
        graph: The graph of a `NeighbourhoodIndex`, with standardised values.
        shard: Divides the edges among devices.
        constants: The fixed numbers of the features.

    Returns:
        The statistics of the users, those of the services, and the features of the edges.

    Examples:
        >>> import jax
        >>> import jqsp_jax as jq
        >>> from jqsp_jax.models.jqsp_plus.context import choose_context, index_measurements
        >>> from jqsp_jax.models.pool.scaling import fit_scale
        >>> from jqsp_jax.nn import summarise
        >>> data = jq.simulate(6, 8, attributes=("rt", "tp"))
        >>> index = index_measurements(data, fit_scale(data), choose_context(data))
        >>> statistics = jax.eval_shape(summarise, index.graph)
        >>> statistics.user.bias.shape, statistics.edge_features.shape
        ((6, 2), (64, 5, 2))
    """
    return summarise_nodes(graph.sides, summarise_edges(graph, shard, constants), constants)


def summarise_edges(
    graph: NeighbourhoodGraph, shard: Shard = ONE_DEVICE, constants: PlusConstants = DEFAULT_CONSTANTS
) -> EdgeSummary:
    """The first half of `summarise`, which does all the work that grows with the number of edges."""
    graph = jax.tree.map(jnp.asarray, graph)
    value = graph.edges["value"]
    user, service = map(jnp.asarray, edge_ends(graph))
    edges = shard.take(_Edges(user, service, value, graph.edges["mask"].astype(value.dtype)))
    n_users, n_services = node_counts(graph)
    per_user = _NodeSums(edges.user, n_users, shard)
    per_service = _NodeSums(edges.service, n_services, shard)

    user_bias, service_bias = _fit_biases(edges, per_user, per_service, constants)
    residual = edges.value - user_bias[edges.user] - service_bias[edges.service]
    edge_features = _edge_features(edges, residual, constants)

    def service_terms(edges: _Edges, edge_features: Array) -> Array:
        return _histogram_terms(edges, edge_features, constants)

    service_count = per_service.of(edges.visible)
    user_count = per_user.of(edges.visible)
    service_sums = per_service.in_blocks(service_terms, edges, edge_features)
    service_histogram = service_sums / (service_count[:, None] + constants.service_histogram_prior)
    descriptors = _service_descriptors(graph.sides["service"], service_bias, service_histogram, constants)

    def user_terms(edges: _Edges, edge_features: Array) -> Array:
        # A user's histogram also says how its residuals vary with the kind of service.
        of_service = descriptors[edges.service]
        terms = [
            _histogram_terms(edges, edge_features, constants),
            of_service * edge_features[:, EdgeFeature.RESIDUAL, None],
            of_service * edge_features[:, EdgeFeature.RESIDUAL_SIGN, None],
        ]
        return jnp.concatenate(terms, axis=1)

    user_sums = constants.user_histogram_gain * per_user.in_blocks(user_terms, edges, edge_features)
    user_histogram = user_sums / (user_count[:, None] + constants.user_histogram_prior)
    return EdgeSummary(
        NodeEvidence(user_bias, user_count, user_histogram),
        NodeEvidence(service_bias, service_count, service_histogram),
        shard.join(edge_features, len(value)),
    )


def summarise_nodes(nodes: dict[str, Any], edges: EdgeSummary, constants: PlusConstants) -> GraphStatistics:
    """The second half of `summarise`, which adds the context of the graph's `nodes` and their groups."""
    nodes = jax.tree.map(jnp.asarray, nodes)
    return GraphStatistics(
        _node_statistics(nodes["user"], edges.user, constants),
        _node_statistics(nodes["service"], edges.service, constants),
        edges.edge_features,
    )


def _fit_biases(
    edges: _Edges, per_user: _NodeSums, per_service: _NodeSums, constants: PlusConstants
) -> tuple[Float[Array, "user attribute"], Float[Array, "service attribute"]]:
    """Fits the biases by alternating shrunk means.

    The later rounds give outliers less weight (iteratively reweighted least squares), which moves the
    biases from means towards medians.
    """

    def refine(biases: tuple[Array, Array], robustness: Array) -> tuple[tuple[Array, Array], None]:
        user_bias, service_bias = biases
        residual = edges.value - user_bias[edges.user] - service_bias[edges.service]
        weight = edges.visible * jax.lax.rsqrt(1 + jnp.square(robustness * residual))
        user_sums = per_user.of(weight * (edges.value - service_bias[edges.service]))
        user_bias = user_sums / (per_user.of(weight) + constants.user_bias_prior)
        service_sums = per_service.of(weight * (edges.value - user_bias[edges.user]))
        service_bias = service_sums / (per_service.of(weight) + constants.service_bias_prior)
        return (user_bias, service_bias), None

    n_attributes = edges.value.shape[1]
    zeros = (
        jnp.zeros((per_user.n_nodes, n_attributes), edges.value.dtype),
        jnp.zeros((per_service.n_nodes, n_attributes), edges.value.dtype),
    )
    biases, _ = jax.lax.scan(refine, zeros, jnp.array(constants.bias_robustness, edges.value.dtype))
    return biases


def _edge_features(
    edges: _Edges, residual: Float[Array, "edge attribute"], constants: PlusConstants
) -> Float[Array, "edge feature attribute"]:
    columns = {
        EdgeFeature.RESIDUAL: constants.residual_gain * residual,
        EdgeFeature.VALUE: edges.value,
        EdgeFeature.RESIDUAL_SIGN: jnp.tanh(constants.residual_sign_slope * residual),
        EdgeFeature.ABSOLUTE_RESIDUAL: constants.residual_gain * jnp.abs(residual),
        EdgeFeature.VISIBLE: jnp.ones_like(residual),
    }
    return jnp.stack([columns[feature] for feature in EdgeFeature], axis=1) * edges.visible[:, None]


def _histogram_terms(
    edges: _Edges, edge_features: Float[Array, "edge feature attribute"], constants: PlusConstants
) -> Float[Array, "edge bin attribute"]:
    """What each edge adds to a node's histogram: its features, its value's bins and its residual's bins."""
    residual = edge_features[:, EdgeFeature.RESIDUAL] / constants.residual_gain
    bins = [
        *(jax.nn.sigmoid(constants.value_cut_slope * (edges.value - cut)) for cut in constants.value_cuts),
        *(jax.nn.sigmoid(constants.residual_cut_slope * (residual - cut)) for cut in constants.residual_cuts),
        jnp.exp(-jnp.square(residual / constants.small_residual_width)),
    ]
    terms = jnp.concatenate([edge_features[:, : EdgeFeature.VISIBLE], jnp.stack(bins, axis=1)], axis=1)
    return terms * edges.visible[:, None]


def _spread(histogram: Float[Array, "node bin attribute"]) -> Float[Array, "node attribute"]:
    """Each node's mean absolute residual."""
    return histogram[:, EdgeFeature.ABSOLUTE_RESIDUAL]


def _high_fraction(
    histogram: Float[Array, "node bin attribute"], constants: PlusConstants
) -> Float[Array, "node attribute"]:
    """The fraction of each node's values that lie above the last of the value cuts."""
    first_value_bin = EdgeFeature.VISIBLE  # the bins follow the other edge features
    return histogram[:, first_value_bin + len(constants.value_cuts) - 1]


def _service_descriptors(
    services: dict[str, Any],
    bias: Float[Array, "service attribute"],
    histogram: Float[Array, "service bin attribute"],
    constants: PlusConstants,
) -> Float[Array, "service descriptor attribute"]:
    """Describes the kind of each service: how high its values are, how much they vary, and where it is."""
    levels = [jnp.tanh(constants.bias_cut_slope * (bias - cut)) for cut in constants.bias_cuts]
    spread = constants.spread_gain * _spread(histogram) - constants.spread_shift
    coordinates = [
        jnp.broadcast_to(constants.position_gain * axis[:, None], bias.shape)
        for axis in services["position"].T
    ]
    return jnp.stack([*levels, spread, *coordinates], axis=1)


def _node_statistics(
    nodes: dict[str, Any], evidence: NodeEvidence, constants: PlusConstants
) -> NodeStatistics:
    bias, count, histogram = evidence
    summary = jnp.concatenate([bias, _spread(histogram), _high_fraction(histogram, constants)], axis=1)
    group_means = _group_means(nodes["group"], summary, count, constants)
    parts = [
        bias,
        jnp.log1p(count) / constants.degree_divisor - constants.degree_shift,
        histogram,
        constants.position_gain * nodes["position"],
        nodes["numbers"],
        group_means,
    ]
    features = jnp.concatenate([part.reshape(len(bias), -1) for part in parts], axis=1)
    return NodeStatistics(bias, summary, features)


def _group_means(
    groups: Int[Array, "node column"],
    summary: Float[Array, "node summary"],
    count: Float[Array, "node attribute"],
    constants: PlusConstants,
) -> Float[Array, "node column feature"]:
    """For each group of a node, the mean summary of the *other* members, and their total weight."""
    n_attributes = count.shape[1]
    weight = jnp.tile(count / (count + constants.group_member_prior), summary.shape[1] // n_attributes)

    def of_column(group: Array) -> Array:
        own = jnp.stack([summary * weight, weight])
        group_sums = segment_sum(own.swapaxes(0, 1), group, len(group))[group].swapaxes(0, 1)
        total, total_weight = jnp.where(group[None, :, None] >= 0, group_sums - own, 0)
        mean = total / (total_weight + constants.group_prior)
        evidence = jnp.log1p(total_weight[:, :n_attributes]) / constants.evidence_divisor
        return jnp.concatenate([mean, evidence], axis=1)

    return jax.vmap(of_column, in_axes=1, out_axes=1)(groups)
