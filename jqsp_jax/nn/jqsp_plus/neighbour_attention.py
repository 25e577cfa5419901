"""A graph convolution that a pair runs over a window of its user's edges, or of its service's."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Bool, Float, Int

from jqsp_jax.graph.neighbourhoods import Pairs
from jqsp_jax.nn.jqsp_plus.node_features import Statistics

_SHARPEST = 6  # bounds the attention scores, so that their exponentials need no shift


class Window(NamedTuple):
    """The edges next to each pair, among those of one of its two nodes.

    Attributes:
        neighbour: The node at the edge's far end.
        tokens: The edge's facts, and how that node compares with the pair's own on that side.
    """

    neighbour: Int[Array, "pair slot"]
    tokens: Float[Array, "pair slot feature"]
    visible: Bool[Array, "pair slot"]


def window(graph: jraph.GraphsTuple, statistics: Statistics, pairs: Pairs, side: str, slots: int) -> Window:
    """For `side="service"`, the service's other users; for "user", the user's other services."""
    if side == "user":
        far, node, own, ends, place = "service", pairs.user, pairs.service, graph.receivers, pairs.place[:, 0]
    else:
        far, node, own, ends, place = "user", pairs.service, pairs.user, graph.senders, pairs.place[:, 1]
    first = graph.nodes[side]["first"][node]
    end = first + graph.nodes[side]["degree"][node]
    at = jnp.maximum(first, jnp.minimum(place - slots // 2, end - slots))[:, None] + jnp.arange(slots)
    edge = graph.globals[side][at]
    neighbour, facts = ends[edge], statistics.facts[edge]
    visible = (at < end[:, None]) & (facts[:, :, -1].sum(axis=-1) > 0)

    sketch, group = getattr(statistics, far).sketch, graph.nodes[far]["group"]
    gap = sketch[neighbour] - sketch[own][:, None]
    alike = (group[neighbour] == group[own][:, None]) & (group[own][:, None] >= 0)
    near_at, far_at = graph.nodes[side]["position"][node][:, None], graph.nodes[far]["position"]
    distances = [
        log_distance(far_at[neighbour], other)[..., None] for other in (near_at, far_at[own][:, None])
    ]
    parts = [
        *distances,
        facts.reshape(*edge.shape, -1),
        gap,
        jnp.abs(gap),
        alike,
    ]
    return Window(neighbour, jnp.concatenate(parts, axis=-1, dtype=facts.dtype), visible)


def log_distance(a: Float[Array, "*#place 3"], b: Float[Array, "*#place 3"]) -> Float[Array, " *place"]:
    """Between unit vectors: about -1 within a city, 1 across the globe, and 0 where either is missing."""
    known = jnp.vecdot(a, a) * jnp.vecdot(b, b)
    return known * (jnp.log(jnp.sum(jnp.square(a - b), axis=-1) + 1e-4) / 5 + 0.8)


class PairConvolution(nn.Module):
    """Pools a window by attention. Each component has its own query, which the pair supplies.

    Attributes:
        width: How many learned features join each edge's token.
    """

    components: int = 4
    width: int = 16

    @nn.compact
    def __call__(
        self,
        pair: Float[Array, "pair state"],
        tokens: Float[Array, "pair slot feature"],
        visible: Bool[Array, "pair slot"],
    ) -> Float[Array, "pair pooled"]:
        messages = jnp.concatenate([tokens, nn.relu(nn.Dense(self.width, name="message")(tokens))], axis=-1)
        depth = messages.shape[-1]
        query = nn.Dense(self.components * depth, name="query")(pair).reshape(
            len(pair), self.components, depth
        )
        score = jnp.einsum("pcd,psd->pcs", query, messages) / depth**0.5
        weight = jnp.exp(_SHARPEST * jnp.tanh(score / _SHARPEST)) * visible[:, None]
        # Unlike a softmax this shrinks to 0 where no edge is relevant, and tells how much evidence there was.
        mass = weight.sum(axis=-1, keepdims=True)
        pooled = jnp.einsum("pcs,psd->pcd", weight, messages) / (mass + 0.1)
        return jnp.concatenate([pooled, jnp.log1p(mass) / 2], axis=-1).reshape(len(pair), -1)
