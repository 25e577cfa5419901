"""Attention of a pair over a window of its service's edges, or of its user's edges."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jqsp_jax.graph.build import edge_ends
from jqsp_jax.graph.neighbourhoods import ORDER_COLUMN, LocatedPairs, NeighbourhoodGraph
from jqsp_jax.nn.jqsp_plus.constants import DEFAULT_CONSTANTS, PlusConstants
from jqsp_jax.nn.jqsp_plus.node_features import EdgeFeature, GraphStatistics


class Window(NamedTuple):
    """For each pair, a run of the edges of one of its two nodes.

    Attributes:
        neighbour: The node at the other end of each edge.
        tokens: The edge's features, and how the neighbour compares with the pair's node on the same side.
        visible: False for a hidden edge, and for a slot that the node has no edge to fill.
    """

    neighbour: Int[Array, "pair slot"]
    tokens: Float[Array, "pair slot feature"]
    visible: Bool[Array, "pair slot"]


def gather_window(
    graph: NeighbourhoodGraph,
    statistics: GraphStatistics,
    pairs: LocatedPairs,
    side: str,
    slots: int,
    constants: PlusConstants,
) -> Window:
    """Gathers `slots` edges of each pair's node on `side`, around the pair's place in their order.

    That node is the *centre*, and the pair's other node is the *peer* of the neighbours. With
    `side="service"`, the neighbours are the service's other users, and their peer is the pair's user.
    """
    other_side = "service" if side == "user" else "user"
    centre = getattr(pairs, side)
    peer = getattr(pairs, other_side)
    centre_nodes = graph.sides[side]
    other_nodes = graph.sides[other_side]

    # The window has the pair in its middle, unless it must move to stay within the centre's edges.
    place = pairs.place[:, ORDER_COLUMN[side]]
    first = centre_nodes["first"][centre]
    end = first + centre_nodes["degree"][centre]
    start = jnp.maximum(first, jnp.minimum(place - slots // 2, end - slots))
    places = start[:, None] + jnp.arange(slots)[None]
    edge = graph.orders[side][places]
    user, service = edge_ends(graph, edge)
    neighbour = jnp.asarray(service if side == "user" else user)
    edge_features = statistics.edge_features[edge]
    visible = (places < end[:, None]) & (edge_features[:, :, EdgeFeature.VISIBLE].sum(axis=-1) > 0)

    summary = getattr(statistics, other_side).summary
    difference = summary[neighbour] - summary[peer][:, None]
    peer_group = other_nodes["group"][peer][:, None]
    shares_group = (other_nodes["group"][neighbour] == peer_group) & (peer_group >= 0)
    position = other_nodes["position"][neighbour]
    to_centre = log_distance(position, centre_nodes["position"][centre][:, None], constants)
    to_peer = log_distance(position, other_nodes["position"][peer][:, None], constants)
    parts = [
        to_centre[..., None],
        to_peer[..., None],
        edge_features.reshape(*edge.shape, -1),
        difference,
        jnp.abs(difference),
        shares_group,
    ]
    return Window(neighbour, jnp.concatenate(parts, axis=-1, dtype=edge_features.dtype), visible)


def log_distance(
    a: Float[Array, "*#place 3"], b: Float[Array, "*#place 3"], constants: PlusConstants
) -> Float[Array, " *place"]:
    """The scaled logarithm of the distance between two places, which are unit vectors.

    It is about -1 within a city and 1 across the globe. It is 0 if either place is unknown (a zero vector).
    """
    both_known = jnp.vecdot(a, a) * jnp.vecdot(b, b)
    logarithm = jnp.log(jnp.sum(jnp.square(a - b), axis=-1) + constants.distance_floor)
    return both_known * (logarithm / constants.distance_divisor + constants.distance_shift)


class PairConvolution(nn.Module):
    """Pools a window of edges by multi-head attention. The pair supplies the query of each head.

    For a pair's state `x`, the token `t_s` of slot `s`, and head `h`:

        m_s  = [t_s, relu(Dense(t_s))]                                  [pair, slot, depth]
        q_h  = Dense_h(x)                                               [pair, head, depth]
        w_hs = visible_s * exp(L * tanh(q_h · m_s / (L * sqrt(depth)))) [pair, head, slot]
        y_h  = [Σ_s w_hs m_s / (Σ_s w_hs + prior), log(1 + Σ_s w_hs) / divisor]

    `depth` is `feature + width`. `L`, `prior` and `divisor` are `score_limit`, `attention_prior` and
    `evidence_divisor` of the constants. Unlike a softmax, the result shrinks to 0 where no edge is relevant,
    and says how much evidence there was.

    Attributes:
        heads: The number of attention heads.
        width: How many learned features join each token.
        constants: The fixed numbers of the attention.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from jqsp_jax.nn import PairConvolution
        >>> inputs = jnp.ones((5, 8)), jnp.ones((5, 3, 4)), jnp.ones((5, 3), bool)
        >>> attention = PairConvolution(heads=2, width=6)
        >>> pooled, _ = jax.eval_shape(attention.init_with_output, jax.random.key(0), *inputs)
        >>> pooled.shape  # 2 heads of 4 + 6 + 1 features
        (5, 22)
    """

    heads: int = 4
    width: int = 16
    constants: PlusConstants = DEFAULT_CONSTANTS

    @nn.compact
    def __call__(
        self,
        pair: Float[Array, "pair state"],
        tokens: Float[Array, "pair slot feature"],
        visible: Bool[Array, "pair slot"],
    ) -> Float[Array, "pair pooled"]:
        """Pools each pair's window.

        Args:
            pair: The state of each pair, from which its queries are made.
            tokens: The features of the edge in each slot.
            visible: Which slots count.

        Returns:
            The results of all heads side by side: `heads * (feature + width + 1)` numbers per pair.
        """
        learned = nn.relu(nn.Dense(self.width, name="message")(tokens))
        messages = jnp.concatenate([tokens, learned], axis=-1)
        depth = messages.shape[-1]
        queries = nn.Dense(self.heads * depth, name="query")(pair)
        queries = queries.reshape(len(pair), self.heads, depth)

        limit = self.constants.score_limit
        score = jnp.einsum("phd,psd->phs", queries, messages) / depth**0.5
        weight = jnp.exp(limit * jnp.tanh(score / limit)) * visible[:, None]

        total = weight.sum(axis=-1, keepdims=True)
        pooled = jnp.einsum("phs,psd->phd", weight, messages) / (total + self.constants.attention_prior)
        evidence = jnp.log1p(total) / self.constants.evidence_divisor
        return jnp.concatenate([pooled, evidence], axis=-1).reshape(len(pair), -1)
