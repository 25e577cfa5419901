"""Features of the cells: the edges between a user or a user group, and a service or a service group."""

import jax
import jax.numpy as jnp
from jax.ops import segment_sum
from jaxtyping import Array, Float, Int

from jqsp_jax.graph.neighbourhoods import NeighbourhoodGraph
from jqsp_jax.nn.jqsp_plus.constants import DEFAULT_CONSTANTS, PlusConstants
from jqsp_jax.nn.jqsp_plus.node_features import EdgeFeature, GraphStatistics
from jqsp_jax.nn.shard import ONE_DEVICE, Shard


def pool_cells(
    edge_features: Float[Array, "edge column attribute"], cell: Int[Array, " edge"], constants: PlusConstants
) -> Float[Array, "edge feature"]:
    """The shrunk mean edge features and the log count of each cell of one kind.

    Row `i` of the result describes cell `i`. Cells never outnumber edges, so it has a row for each edge.
    """
    sums = segment_sum(edge_features, cell, len(cell))
    count = sums[:, EdgeFeature.VISIBLE :]
    means = sums[:, : EdgeFeature.VISIBLE] / (count + constants.cell_prior)
    evidence = jnp.log1p(count) / constants.evidence_divisor
    return jnp.concatenate([means, evidence], axis=1).reshape(len(cell), -1)


def cell_evidence(
    graph: NeighbourhoodGraph,
    statistics: GraphStatistics,
    cell: Int[Array, "pair kind"],
    shard: Shard = ONE_DEVICE,
    constants: PlusConstants = DEFAULT_CONSTANTS,
) -> Float[Array, "pair kind feature"]:
    """Averages the edge features in each cell of each pair.

    One kind of cell is, for example, "this user, on all services of this service's provider".

    Args:
        graph: The graph that `statistics` were computed from.
        statistics: The result of `summarise`.
        cell: Each pair's cell of each kind, or -1 for an empty cell.
        shard: Divides the kinds among devices.
        constants: The fixed numbers of the features.

    Returns:
        For each pair and kind, the four shrunk means and the log count of each attribute. An empty cell
        gives zeros.

    Examples:
        >>> import jax
        >>> import jqsp_jax as jq
        >>> from jqsp_jax.models.jqsp_plus.context import choose_context, index_measurements
        >>> from jqsp_jax.models.pool.scaling import fit_scale
        >>> from jqsp_jax.nn import cell_evidence, summarise
        >>> data = jq.simulate(6, 8, attributes=("rt", "tp"))
        >>> context = choose_context(data) | {"kinds": [(-1, 0)]}  # the user, and the first service group
        >>> index = index_measurements(data, fit_scale(data), context)
        >>> pairs = index.locate(data.user[:3], data.service[:3])
        >>> statistics = jax.eval_shape(summarise, index.graph)
        >>> jax.eval_shape(cell_evidence, index.graph, statistics, pairs.cell).shape
        (3, 1, 10)
    """
    edge_features = statistics.edge_features
    n_kinds = cell.shape[1]
    if not n_kinds:
        return jnp.zeros((len(cell), 0, edge_features[0].size), edge_features.dtype)

    def of_kind(kind: Array) -> Array:
        pooled = pool_cells(edge_features, jnp.asarray(graph.cell)[:, kind], constants)
        return jnp.where(cell[:, kind, None] >= 0, pooled[cell[:, kind]], 0)

    by_kind = jax.lax.map(of_kind, shard.take(jnp.arange(n_kinds)))  # one at a time, to bound memory
    return shard.join(by_kind, n_kinds).swapaxes(0, 1)
