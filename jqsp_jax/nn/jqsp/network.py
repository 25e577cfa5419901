"""The JQSP network: an encoder per attribute, a fusion, and one decoder for all attributes."""

from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Float, Int

from jqsp_jax.graph.packed_adjacency import ATTRIBUTE_AXES
from jqsp_jax.nn.shard import ONE_DEVICE, Shard


class JqspNetwork(nn.Module):
    """Predicts the scaled values of pairs from a graph made by `graph.with_rows`.

    Training draws from the "noise" stream. Each part can be any module that is called the same way.

    Attributes:
        encoder: `(graph, train=, shard=) -> (users, services)`, both `[node, width]`. Each attribute has
            its own parameters, stacked along a first axis, and sees only its own column of the edges.
        fusion: `[attribute, node, width] -> [node, any width]`. Users and services go through it together.
        decoder: `(users, services, user rows, service rows) -> [pair, attribute]`.
        dropout: The share of each fused vector that training drops.
    """

    encoder: nn.Module
    fusion: nn.Module
    decoder: nn.Module
    dropout: float = 0.0

    def __call__(
        self,
        graph: jraph.GraphsTuple,
        user: Int[Array, " pair"],
        service: Int[Array, " pair"],
        *,
        train: bool = False,
        shard: Shard = ONE_DEVICE,
    ) -> Float[Array, "pair attribute"]:
        return self.decode(*self.encode(graph, train=train, shard=shard), user, service)

    @nn.compact
    def encode(
        self, graph: jraph.GraphsTuple, *, train: bool = False, shard: Shard = ONE_DEVICE
    ) -> tuple[Float[Array, "user width"], Float[Array, "service width"]]:
        """The fused vector of every user and every service (equations 1-11)."""
        values, mask = graph.edges["value"], graph.edges["mask"]
        # The decoder's global bias lives here because its start, the mean value, needs the graph.
        self.param("offset", lambda _: jnp.sum(values) / jnp.maximum(mask.sum(), 1))
        encode_each: Callable[..., tuple[Array, Array]] = nn.vmap(
            lambda encoder, graph: encoder(graph, train=train, shard=shard),
            variable_axes={True: 0},
            split_rngs={True: True},
            in_axes=(ATTRIBUTE_AXES,),
        )
        users, services = encode_each(self.encoder, graph)
        nodes = self.fusion(jnp.concatenate([users, services], axis=1))
        nodes = nn.Dropout(self.dropout, deterministic=not train, rng_collection="noise")(nodes)
        return nodes[: users.shape[1]], nodes[users.shape[1] :]

    def decode(
        self,
        users: Float[Array, "user width"],
        services: Float[Array, "service width"],
        user: Int[Array, " pair"],
        service: Int[Array, " pair"],
    ) -> Float[Array, "pair attribute"]:
        """The predictions for some pairs, from the vectors that `encode` gave (equations 12-26)."""
        predicted: Array = self.decoder(users, services, user, service)
        return predicted + self.get_variable("params", "offset")
