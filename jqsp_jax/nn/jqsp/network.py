"""The JQSP network: an encoder for each attribute, a fusion, and one decoder for all attributes."""

from collections.abc import Callable
from dataclasses import replace

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jqsp_jax.graph.build import with_edges
from jqsp_jax.graph.packed_adjacency import PackedAdjacency, PackedGraph
from jqsp_jax.nn.jqsp.encoders import require_packed, run_encoder
from jqsp_jax.nn.shard import ONE_DEVICE, Shard


class JqspNetwork(nn.Module):
    """Predicts the scaled values of pairs from the graph of measurements (equations 1-26).

    ```
    graph of attribute 1 -> encoder 1 -+
                                       +-> fusion -> dropout -> decoder -> + global bias
    graph of attribute 2 -> encoder 2 -+

              [attribute, node, width]     [node, width]        [pair, attribute]
    ```

    Each of the three parts can be any Flax module that is called in the same way.

    Attributes:
        encoder: `graph -> [node, width]`, where `graph` is a `jraph.GraphsTuple` with the visible edges of
            one attribute, in both directions. It also gets `train`, `shard` and `packed` if it has arguments
            of those names. Each attribute has its own parameters, stacked along a first axis.
        fusion: `[attribute, node, width] -> [node, any width]`. Users and services go through it together.
        decoder: `(users, services, user rows, service rows) -> [pair, attribute]`.
        dropout: The dropout rate on the fused embeddings.

    Examples:
        >>> import jax
        >>> import jqsp_jax as jq
        >>> from jqsp_jax.graph import build_graph, with_rows
        >>> from jqsp_jax.nn import Anfm, JqspNetwork, Mgcn, WeightedFusion
        >>> data = jq.simulate(4, 6)
        >>> inputs = with_rows(build_graph(data)), data.user[:3], data.service[:3]
        >>> network = JqspNetwork(Mgcn(width=8), WeightedFusion(), Anfm(outputs=2))
        >>> predicted, variables = jax.eval_shape(network.init_with_output, jax.random.key(0), *inputs)
        >>> predicted.shape, sorted(variables["params"])
        ((3, 2), ['decoder', 'encoder', 'fusion', 'offset'])
    """

    encoder: nn.Module
    fusion: nn.Module
    decoder: nn.Module
    dropout: float = 0.0

    def __call__(
        self,
        graph: PackedGraph,
        user: Int[Array, " pair"],
        service: Int[Array, " pair"],
        *,
        train: bool = False,
        shard: Shard = ONE_DEVICE,
    ) -> Float[Array, "pair attribute"]:
        """Embeds all nodes, and then predicts some pairs.

        Args:
            graph: A graph of scaled values, from `with_rows`.
            user: The row of each pair's user.
            service: The row of each pair's service.
            train: Whether to draw the gates and the dropout, from the "noise" stream.
            shard: This device's part of the work.

        Returns:
            The scaled predictions.
        """
        users, services = self.encode(graph, train=train, shard=shard)
        return self.decode(users, services, user, service)

    @nn.compact
    def encode(
        self, graph: PackedGraph, *, train: bool = False, shard: Shard = ONE_DEVICE
    ) -> tuple[Float[Array, "user width"], Float[Array, "service width"]]:
        """Embeds every user and every service (equations 1-11).

        Args:
            graph: A graph of scaled values, from `with_rows`.
            train: Whether to draw the gates and the dropout, from the "noise" stream.
            shard: This device's part of the work.

        Returns:
            The fused embeddings of the users, and those of the services.
        """
        require_packed(graph)
        # The global bias belongs to `decode`. It is made here because its initial value needs the graph.
        self.param("offset", lambda _: _mean_value(graph))

        n_users, n_services = graph.counts
        embeddings = self._encode_each_attribute(graph, train, shard)
        fused = self.fusion(embeddings[:, : n_users + n_services])
        fused = nn.Dropout(self.dropout, deterministic=not train, rng_collection="noise")(fused)
        return fused[:n_users], fused[n_users:]

    def decode(
        self,
        users: Float[Array, "user width"],
        services: Float[Array, "service width"],
        user: Int[Array, " pair"],
        service: Int[Array, " pair"],
    ) -> Float[Array, "pair attribute"]:
        """Predicts some pairs from the embeddings that `encode` gave (equations 12-26).

        Args:
            users: The embeddings of all users.
            services: The embeddings of all services.
            user: Each pair's row in `users`.
            service: Each pair's row in `services`.

        Returns:
            The scaled predictions.
        """
        predicted: Array = self.decoder(users, services, user, service)
        return predicted + self.get_variable("params", "offset")

    def _encode_each_attribute(
        self, graph: PackedGraph, train: bool, shard: Shard
    ) -> Float[Array, "attribute node width"]:
        """Runs the encoder on each attribute's graph, with separate variables and random streams."""

        def encode_one(
            encoder: nn.Module, edges: dict[str, Array], rows: dict[str, PackedAdjacency]
        ) -> Array:
            packed = replace(with_edges(graph, **edges), rows=rows)
            return run_encoder(encoder, packed, train=train, shard=shard)

        encode_each: Callable[..., Array] = nn.vmap(
            encode_one,
            variable_axes={True: 0},  # to Flax, True means every collection
            split_rngs={True: True},
            in_axes=(1, 0),
        )
        return encode_each(self.encoder, graph.edges, graph.rows)


def _mean_value(graph: PackedGraph) -> Array:
    """The mean of the measured values of all attributes."""
    return jnp.sum(graph.edges["value"]) / jnp.maximum(graph.edges["mask"].sum(), 1)
