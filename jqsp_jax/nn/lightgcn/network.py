"""The network of LightGCN (He et al., 2020): embeddings that are smoothed over the graph, with no weights."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Float, Int

from jqsp_jax.nn.shard import ONE_DEVICE, Shard

_DEVIATION = 0.1  # of the initial embeddings, as in the authors' PyTorch code


class LightGcnNetwork(nn.Module):
    """Predicts one attribute of a pair as the dot product of its two nodes' smoothed embeddings.

    With `A` for the symmetric adjacency matrix of the visible edges, and `D` for the degrees:

    ```
    E_0     = the learned embeddings                 (node, width)
    E_(k+1) = D^(-1/2) A D^(-1/2) E_k                (node, width)
    E       = the mean of E_0, ..., E_layers         (node, width)
    y       = E[user] . E[service]                   (pair, 1)
    ```

    An edge tells only that its pair was measured. The network does not read the edge's value.

    Attributes:
        nodes: The number of nodes in the graph, padding included.
        width: The embedding dimension.
        layers: The number of graph convolutions. With 0, this is matrix factorisation.
        shard: Divides the edges among devices.

    Examples:
        >>> import jax
        >>> import jqsp_jax as jq
        >>> from jqsp_jax.graph import build_graph
        >>> from jqsp_jax.nn import LightGcnNetwork
        >>> graph = build_graph(jq.simulate(4, 6))
        >>> network = LightGcnNetwork(nodes=int(graph.n_node.sum()))
        >>> pairs = graph.senders[:3], graph.receivers[:3]
        >>> predicted, _ = jax.eval_shape(network.init_with_output, jax.random.key(0), graph, *pairs)
        >>> predicted.shape
        (3, 1)
    """

    nodes: int
    width: int = 64
    layers: int = 3
    shard: Shard = ONE_DEVICE

    def setup(self) -> None:
        """Declares the only weights, which are the embeddings before any convolution."""
        self.embedding = self.param("embedding", nn.initializers.normal(_DEVIATION), (self.nodes, self.width))

    def __call__(
        self, graph: jraph.GraphsTuple, user: Int[Array, " pair"], service: Int[Array, " pair"]
    ) -> Float[Array, "pair 1"]:
        """Predicts the attribute of each pair.

        Args:
            graph: A graph from `build_graph`.
            user: The node of each pair's user, numbered as in `graph.senders`.
            service: The node of each pair's service, numbered as in `graph.receivers`.

        Returns:
            The predictions, on the scale of the training targets.
        """
        smoothed = self.encode(graph)
        return (smoothed[user] * smoothed[service]).sum(axis=1, keepdims=True)

    def encode(self, graph: jraph.GraphsTuple) -> Float[Array, "node width"]:
        """Smooths the embeddings over the graph.

        Args:
            graph: A graph from `build_graph`. Hidden edges and padding carry no message.

        Returns:
            The final embedding of every node.
        """
        visible = jnp.any(graph.edges["mask"], axis=1, keepdims=True)
        senders, receivers, visible = self.shard.take((graph.senders, graph.receivers, visible))

        def from_neighbours(rows: Float[Array, "node column"]) -> Float[Array, "node column"]:
            to_services = jax.ops.segment_sum(visible * rows[senders], receivers, self.nodes)
            to_users = jax.ops.segment_sum(visible * rows[receivers], senders, self.nodes)
            return self.shard.sum(to_services + to_users)

        layer = total = jnp.asarray(self.embedding)
        degree = from_neighbours(jnp.ones_like(layer[:, :1]))
        norm = jax.lax.rsqrt(jnp.maximum(degree, 1))
        for _ in range(self.layers):
            layer = norm * from_neighbours(norm * layer)
            total = total + layer
        return total / (self.layers + 1)
