"""JQSP's encoder, the multi-component graph convolution (MGCN).

The equations show the side of a user `j`, whose neighbours are services `i`. For a service, the two swap
their roles. `X` is the matrix of scaled values, with 0 where nothing was measured, and `m` is a component.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jqsp_jax.graph.packed_adjacency import PackedGraph
from jqsp_jax.nn.jqsp.encoders import all_nodes, context_terms
from jqsp_jax.nn.jqsp.features import FEATURE_GAIN, bounded, kernel_initialiser, node_features
from jqsp_jax.nn.jqsp.gates import HardConcrete
from jqsp_jax.nn.jqsp.segment_ops import (
    NEGATIVE_SLOPE,
    EdgeView,
    attention_sum,
    attention_weights,
    edge_views,
)
from jqsp_jax.nn.shard import ONE_DEVICE, Shard

_glorot = nn.initializers.glorot_uniform


class Mgcn(nn.Module):
    """Embeds the users and the services of one attribute's graph (equations 1-9).

    ```
    X -> Decomposer -> NeighbourAttention -> Combiner -> embedding
             |                                  ^
             +----------------------------------+
    ```

    The first two stages give `[node, component, width]`, and the last gives `[node, width]`. Users and
    services have their own parameters, except for the score of equation 7. If the graph has
    `nodes["context"]`, a dense map of it is added to the result of the first stage.

    Attributes:
        components: The number of components, the paper's `M`.
        width: The embedding dimension, the paper's `d`.
        sum_keys: See `Combiner`.
        layers: The number of graph layers; the paper has one. Each one before the last adds what a node
            gathers from its neighbours to its features.
        feature_gain: See `Decomposer`.

    Examples:
        >>> import jax
        >>> import jqsp_jax as jq
        >>> from jqsp_jax.graph import attribute_graph, build_graph, with_rows
        >>> from jqsp_jax.nn import Mgcn
        >>> graph = attribute_graph(with_rows(build_graph(jq.simulate(4, 6))), 0)
        >>> embeddings, _ = jax.eval_shape(Mgcn(width=8).init_with_output, jax.random.key(0), graph)
        >>> embeddings.shape  # four users, six services and the padding node
        (11, 8)
    """

    components: int = 3
    width: int = 64
    sum_keys: bool = False
    layers: int = 1
    feature_gain: float = FEATURE_GAIN

    @nn.compact
    def __call__(
        self, packed: PackedGraph, *, train: bool = False, shard: Shard = ONE_DEVICE
    ) -> Float[Array, "node width"]:
        """Embeds every node.

        Args:
            packed: The graph of one attribute, as `attribute_graph` gives it.
            train: Whether to draw the gates at random, from the "noise" stream.
            shard: This device's part of the work.

        Returns:
            An embedding for each node of the graph. That of the padding node is 0.
        """
        by_user, by_service = edge_views(packed, shard)

        # Decompose (1-2).
        user_features = Decomposer(self.components, self.width, self.feature_gain, name="user_decomposer")(
            by_user, by_service, train=train, shard=shard
        )
        service_features = Decomposer(
            self.components, self.width, self.feature_gain, name="service_decomposer"
        )(by_service, by_user, train=train, shard=shard)
        user_context, service_context = context_terms(packed, (self.components, self.width))
        user_features += user_context
        service_features += service_context

        # Attend to the neighbours (3-5).
        def gather(suffix: str, users: Array, services: Array) -> tuple[Array, Array]:
            of_users = NeighbourAttention(name=f"user_attention{suffix}")
            of_services = NeighbourAttention(name=f"service_attention{suffix}")
            return (
                of_users(by_user, by_service, users, services, shard=shard),
                of_services(by_service, by_user, services, users, shard=shard),
            )

        for layer in range(1, self.layers):
            user_gathered, service_gathered = gather(f"_{layer}", user_features, service_features)
            user_features = bounded(user_features + user_gathered)
            service_features = bounded(service_features + service_gathered)
        user_gathered, service_gathered = gather("", user_features, service_features)

        # Combine the components (6-9).
        score = nn.Dense(1, kernel_init=_glorot(), name="score")
        users = Combiner(score, self.sum_keys, name="user_combiner")(user_gathered, user_features)
        services = Combiner(score, self.sum_keys, name="service_combiner")(service_gathered, service_features)
        return all_nodes(packed, users, services)


class Decomposer(nn.Module):
    """Projects each node's row or column of the QoS matrix into several components (equations 1-2).

    ```
    s_m(j) = X[j, :] @ (gate * W_m)      W: [neighbour, component, width]
    ```

    Each row of each `W_m` has one `HardConcrete` gate. The result is then divided by the node's number of
    edges, and its size is bounded; `features.py` says how and why.

    Attributes:
        components: The number of components.
        width: The dimension of each component.
        feature_gain: How many times as fast as the other layers this one learns.

    Examples:
        >>> import jax
        >>> import jqsp_jax as jq
        >>> from jqsp_jax.graph import attribute_graph, build_graph, with_rows
        >>> from jqsp_jax.nn import Decomposer, Shard
        >>> from jqsp_jax.nn.jqsp.segment_ops import edge_views
        >>> graph = attribute_graph(with_rows(build_graph(jq.simulate(4, 6))), 0)
        >>> def user_features(key):
        ...     by_user, by_service = edge_views(graph, Shard())
        ...     return Decomposer(components=3, width=8).init_with_output(key, by_user, by_service)[0]
        >>> jax.eval_shape(user_features, jax.random.key(0)).shape
        (4, 3, 8)
    """

    components: int
    width: int
    feature_gain: float = FEATURE_GAIN

    @nn.compact
    def __call__(
        self, near: EdgeView, far: EdgeView, *, train: bool = False, shard: Shard = ONE_DEVICE
    ) -> Float[Array, "node component width"]:
        """Projects the nodes of one side.

        Args:
            near: The edges as these nodes see them.
            far: The same edges as their neighbours see them.
            train: Whether to draw the gates at random, from the "noise" stream.
            shard: This device's part of the work.

        Returns:
            The features `s` of each node.
        """
        shape = far.n_nodes, self.components, self.width
        kernel = self.param("kernel", kernel_initialiser(self.feature_gain), shape)
        gated_kernel = HardConcrete(name="gates")(kernel, train=train)
        return node_features(self, "log_gain", self.feature_gain, (near, far), gated_kernel, shard)


class NeighbourAttention(nn.Module):
    """Averages each node's neighbours, with separate attention in each component (equations 3-5).

    ```
    t_m(j, i)   = leaky_relu(a_m . [s_m(j) ; h_m(i)])      a: [component, 2 * width]
    att_m(j, i) = softmax of t_m(j, i) over the neighbours i of j
    g_m(j)      = elu(sum_i att_m(j, i) h_m(i))
    ```

    A node with no edge gets `g = 0`. The module sows `att` as "attention", of shape
    `[row, slot, component]`, in the layout of `near`.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import jqsp_jax as jq
        >>> from jqsp_jax.graph import attribute_graph, build_graph, with_rows
        >>> from jqsp_jax.nn import NeighbourAttention, Shard
        >>> from jqsp_jax.nn.jqsp.segment_ops import edge_views
        >>> graph = attribute_graph(with_rows(build_graph(jq.simulate(4, 6))), 0)
        >>> def gathered_by_users(key):
        ...     features = jnp.ones((4, 3, 8)), jnp.ones((6, 3, 8))
        ...     return NeighbourAttention().init_with_output(key, *edge_views(graph, Shard()), *features)[0]
        >>> jax.eval_shape(gathered_by_users, jax.random.key(0)).shape
        (4, 3, 8)
    """

    @nn.compact
    def __call__(
        self,
        near: EdgeView,
        far: EdgeView,
        nodes: Float[Array, "node component width"],
        neighbours: Float[Array, "neighbour component width"],
        *,
        shard: Shard = ONE_DEVICE,
    ) -> Float[Array, "node component width"]:
        """Gathers the neighbours' features for the nodes of one side.

        Args:
            near: The edges as these nodes see them.
            far: The same edges as their neighbours see them.
            nodes: The features `s` of these nodes.
            neighbours: The features `h` of the nodes on the other side.
            shard: This device's part of the work.

        Returns:
            The gathered features `g` of each node.
        """
        _, components, width = nodes.shape
        kernel = self.param("kernel", _glorot(), (components, 2 * width))
        # Each half of the dot product in (3) depends on one node, so it is computed per node, not per edge.
        node_score = jnp.vecdot(nodes, kernel[None, :, :width])
        neighbour_score = jnp.vecdot(neighbours, kernel[None, :, width:])
        if self.is_mutable_collection("intermediates"):
            weights = attention_weights(shard, near, node_score, neighbour_score)
            self.sow("intermediates", "attention", weights)
        return _elu(attention_sum(shard, near, far, node_score, neighbour_score, neighbours))


class Combiner(nn.Module):
    """Merges each node's components by attention (equations 6-9).

    ```
    k_m(j)    = elu([g_m(j) ; s_m(j)] @ C_m + c_m)      C: [component, 2 * width, width]
    beta_m(j) = softmax of leaky_relu(score(k_m(j))) over the components m
    z(j)      = sum_m beta_m(j) g_m(j)
    ```

    The module sows `beta` as "components", of shape `[node, component]`.

    Attributes:
        score: A module that maps a key `k` to one number. Users and services share it.
        sum_keys: Whether `z` sums the keys `k` in place of `g`. The keys include the node's own features.

    Examples:
        >>> import flax.linen as nn
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from jqsp_jax.nn import Combiner
        >>> features = jnp.ones((4, 3, 8))
        >>> combiner = Combiner(score=nn.Dense(1))
        >>> embeddings, _ = jax.eval_shape(combiner.init_with_output, jax.random.key(0), features, features)
        >>> embeddings.shape
        (4, 8)
    """

    score: nn.Module
    sum_keys: bool = False

    @nn.compact
    def __call__(
        self, gathered: Float[Array, "node component width"], own: Float[Array, "node component width"]
    ) -> Float[Array, "node width"]:
        """Merges the components.

        Args:
            gathered: The features `g` that each node gathered from its neighbours.
            own: Each node's own features `s`.

        Returns:
            The embedding `z` of each node.
        """
        _, components, width = own.shape
        kernel = self.param("kernel", _glorot(batch_axis=0), (components, 2 * width, width))
        bias = self.param("bias", nn.initializers.zeros, (components, width))

        gathered_kernel, own_kernel = jnp.split(kernel, 2, axis=1)
        from_gathered = jnp.einsum("nmi,mio->mno", gathered, gathered_kernel)
        from_own = jnp.einsum("nmi,mio->mno", own, own_kernel)
        keys = _elu(from_gathered + from_own + bias[:, None])  # [component, node, width]

        scores = nn.leaky_relu(self.score(keys)[..., 0], NEGATIVE_SLOPE)
        weights = nn.softmax(scores, axis=0).T
        self.sow("intermediates", "components", weights)

        summed = keys.swapaxes(0, 1) if self.sum_keys else gathered
        return jnp.einsum("nm,nmd->nd", weights, summed)


@jax.custom_jvp
def _elu(x: Array) -> Array:
    """ELU with one `exp` for both value and gradient. `nn.elu` calls the slower `expm1` twice."""
    return jnp.where(x > 0, x, jnp.exp(jnp.minimum(x, 0)) - 1)


_elu.defjvps(lambda tangent, y, x: tangent * (jnp.minimum(y, 0) + 1))
