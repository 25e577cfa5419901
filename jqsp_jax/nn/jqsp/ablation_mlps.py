"""The multilayer perceptrons (MLPs) that replace JQSP's encoder or decoder in the paper's ablations."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jqsp_jax.graph.packed_adjacency import PackedGraph
from jqsp_jax.nn.jqsp.encoders import all_nodes, context_terms
from jqsp_jax.nn.jqsp.features import FEATURE_GAIN, kernel_initialiser, node_features
from jqsp_jax.nn.jqsp.segment_ops import EdgeView, edge_views
from jqsp_jax.nn.shard import ONE_DEVICE, Shard

_glorot = nn.initializers.glorot_uniform()


class MlpEncoder(nn.Module):
    """Embeds each node by two dense layers, with no graph convolution and no gates.

    ```
    z(j) = relu(X[j, :] @ W_1 + b_1) @ W_2 + b_2      W_1: [service, width], W_2: [width, width]
    ```

    `X` is the matrix of scaled values. A user's input is its row, and a service's is its column. Each side
    has its own weights. The product is normalised as in `Decomposer`.
    If the graph has `nodes["context"]`, a dense map of it is added in the first layer.

    Attributes:
        width: The embedding dimension.
        feature_gain: How many times as fast as the other layers the first one learns.

    Examples:
        >>> import jax
        >>> import jqsp_jax as jq
        >>> from jqsp_jax.graph import attribute_graph, build_graph, with_rows
        >>> from jqsp_jax.nn import MlpEncoder
        >>> graph = attribute_graph(with_rows(build_graph(jq.simulate(4, 6))), 0)
        >>> embeddings, _ = jax.eval_shape(MlpEncoder(8).init_with_output, jax.random.key(0), graph)
        >>> embeddings.shape  # four users, six services and the padding node
        (11, 8)
    """

    width: int = 64
    feature_gain: float = FEATURE_GAIN

    @nn.compact
    def __call__(
        self, packed: PackedGraph, *, train: bool = False, shard: Shard = ONE_DEVICE
    ) -> Float[Array, "node width"]:
        """Embeds every node.

        Args:
            packed: The graph of one attribute, as `attribute_graph` gives it.
            train: Unused, because this encoder has no noise.
            shard: This device's part of the work.

        Returns:
            An embedding for each node of the graph. That of the padding node is 0.
        """

        def embed(side: str, near: EdgeView, far: EdgeView, context: Array | float) -> Array:
            kernel = self.param(
                f"{side}_kernel", kernel_initialiser(self.feature_gain), (far.n_nodes, self.width)
            )
            bias = self.param(f"{side}_bias", nn.initializers.zeros, (self.width,))
            as_one_component = kernel[:, None]
            projected = node_features(
                self, f"{side}_log_gain", self.feature_gain, (near, far), as_one_component, shard
            )
            hidden = nn.relu(projected[:, 0] + context + bias[None])
            return nn.Dense(self.width, kernel_init=_glorot, name=f"{side}_output")(hidden)

        by_user, by_service = edge_views(packed, shard)
        user_context, service_context = context_terms(packed, (self.width,))
        users = embed("user", by_user, by_service, user_context)
        return all_nodes(packed, users, embed("service", by_service, by_user, service_context))


class MlpDecoder(nn.Module):
    """Predicts every attribute of a pair by dense layers on its two embeddings.

    ```
    n_0 = [user ; service]                  [pair, 2 * width]
    n_k = relu(n_(k-1) @ W_k + b_k)         for each hidden layer, up to the last one, L
    y   = n_L @ W_out + b_out               [pair, attribute]
    ```

    Attributes:
        outputs: The number of attributes.
        hidden: The sizes of the hidden layers.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from jqsp_jax.nn import MlpDecoder
        >>> embeddings = jnp.ones((4, 8)), jnp.ones((6, 8))
        >>> pairs = jnp.array([0, 0, 3]), jnp.array([1, 5, 5])
        >>> decoder = MlpDecoder(outputs=2)
        >>> predicted, _ = jax.eval_shape(decoder.init_with_output, jax.random.key(0), *embeddings, *pairs)
        >>> predicted.shape
        (3, 2)
    """

    outputs: int
    hidden: tuple[int, ...] = (64, 32)

    @nn.compact
    def __call__(
        self,
        users: Float[Array, "user width"],
        services: Float[Array, "service width"],
        user: Int[Array, " pair"],
        service: Int[Array, " pair"],
    ) -> Float[Array, "pair attribute"]:
        """Predicts some pairs.

        Args:
            users: The embeddings of all users.
            services: The embeddings of all services.
            user: Each pair's row in `users`.
            service: Each pair's row in `services`.

        Returns:
            The scaled predictions, without the global bias.
        """
        hidden = jnp.concatenate([users[user], services[service]], axis=1)
        for size in self.hidden:
            hidden = nn.relu(nn.Dense(size, kernel_init=_glorot)(hidden))
        return nn.Dense(self.outputs, kernel_init=_glorot, name="output")(hidden)
