"""The network of jqsp-plus, which joins the stages of this package."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jqsp_jax.graph.neighbourhoods import LocatedPairs, NeighbourhoodGraph
from jqsp_jax.nn.jqsp_plus.constants import DEFAULT_CONSTANTS, PlusConstants
from jqsp_jax.nn.jqsp_plus.head import MixtureHead
from jqsp_jax.nn.jqsp_plus.neighbour_attention import PairConvolution, gather_window, log_distance
from jqsp_jax.nn.jqsp_plus.node_features import GraphStatistics
from jqsp_jax.nn.mixture import Mixture


class PlusNetwork(nn.Module):
    """Predicts the distribution of each pair's values from the visible edges around it.

    For user `u` and service `s`, where `norm` is RMS normalisation:

        base     = bias_u + bias_s                                     [pair, attribute]
        pair     = [norm(MLP(features_u)), features_s, distance(u, s)] [pair, feature]
        raters   = PairConvolution(pair, the other users of s)         [pair, pooled]
        siblings = PairConvolution(pair, the other services of u)      [pair, pooled]
        state    = Dense([pair, base, cells, raters, siblings])        [pair, width]
        state    = state + MLP(norm(state)), `layers` times            [pair, width]
        output   = MixtureHead(norm(state), base)                      [pair, attribute, mixture]

    No weight belongs to a user or a service, so the same weights serve a graph that has grown.

    Attributes:
        width: The size of a pair's state.
        layers: The number of residual blocks in the decoder.
        raters: How many of the service's other users the pair attends over. 0 leaves that stage out.
        siblings: How many of the user's other services the pair attends over. 0 leaves that stage out.
        heads: The number of attention heads over the raters. The siblings get half as many.
        mixture: The number of logistic distributions in the output.
        constants: The fixed numbers. Give the same ones to `summarise` and `cell_evidence`.

    Examples:
        >>> import jax
        >>> import jqsp_jax as jq
        >>> from jqsp_jax.models.jqsp_plus.context import choose_context, index_measurements
        >>> from jqsp_jax.models.pool.scaling import fit_scale
        >>> from jqsp_jax.nn import PlusNetwork, cell_evidence, summarise
        >>> data = jq.simulate(6, 8, attributes=("rt", "tp"))
        >>> index = index_measurements(data, fit_scale(data), choose_context(data))
        >>> def predict(graph, pairs):
        ...     statistics = summarise(graph)
        ...     cells = cell_evidence(graph, statistics, pairs.cell)
        ...     network = PlusNetwork(width=8, layers=1, mixture=4)
        ...     return network.init_with_output(jax.random.key(0), graph, statistics, pairs, cells)
        >>> mixture, _ = jax.eval_shape(predict, index.graph, index.locate(data.user[:3], data.service[:3]))
        >>> mixture.location.shape
        (3, 2, 4)
    """

    width: int = 96
    layers: int = 3
    raters: int = 24
    siblings: int = 8
    heads: int = 4
    mixture: int = 8
    constants: PlusConstants = DEFAULT_CONSTANTS

    @nn.compact
    def __call__(
        self,
        graph: NeighbourhoodGraph,
        statistics: GraphStatistics,
        pairs: LocatedPairs,
        cells: Float[Array, "pair kind feature"],
    ) -> Mixture:
        """Predicts some pairs.

        Args:
            graph: The graph of a `NeighbourhoodIndex`.
            statistics: The result of `summarise`. Only the edges that were visible to it count.
            pairs: The pairs, from `NeighbourhoodIndex.locate` or `locate_edges`.
            cells: The result of `cell_evidence` for these pairs.

        Returns:
            The distribution of each pair's standardised values.
        """
        graph = jax.tree.map(jnp.asarray, graph)
        pairs = jax.tree.map(jnp.asarray, pairs)
        user_mlp = _Perceptron((self.width + 1) // 2, name="user")

        base = statistics.user.bias[pairs.user] + statistics.service.bias[pairs.service]
        pair = self._describe_pair(graph, statistics, pairs, user_mlp)
        evidence = [pair, base, cells.reshape(len(base), -1)]
        if self.raters:
            evidence.append(self._attend_to_raters(graph, statistics, pairs, pair, user_mlp))
        if self.siblings:
            evidence.append(self._attend_to_siblings(graph, statistics, pairs, pair))
        state = self._decode(evidence)
        return MixtureHead(self.mixture, self.constants, name="head")(state, base)

    def _describe_pair(
        self, graph: NeighbourhoodGraph, statistics: GraphStatistics, pairs: LocatedPairs, user_mlp: nn.Module
    ) -> Float[Array, "pair feature"]:
        """Joins the user's embedding, the service's features, and two measures of their distance."""
        user_position = graph.sides["user"]["position"][pairs.user]
        service_position = graph.sides["service"]["position"][pairs.service]
        gain = self.constants.pair_distance_gain
        cosine = gain * jnp.vecdot(user_position, service_position)
        distance = gain * log_distance(user_position, service_position, self.constants)
        geometry = jnp.stack([cosine, distance], axis=1)
        service = statistics.service.features[pairs.service]
        user = self._embed_users(statistics, pairs.user, user_mlp)
        return jnp.concatenate([user, service, geometry], axis=1)

    def _attend_to_raters(
        self,
        graph: NeighbourhoodGraph,
        statistics: GraphStatistics,
        pairs: LocatedPairs,
        pair: Float[Array, "pair feature"],
        user_mlp: nn.Module,
    ) -> Float[Array, "pair pooled"]:
        """Pools what other users measured on this service. Each token also gets a key from its user."""
        window = gather_window(graph, statistics, pairs, "service", self.raters, self.constants)
        to_key = nn.Dense(self.constants.key_width, name="key")
        keys = self._embed_users(statistics, window.neighbour, user_mlp, project=to_key)
        tokens = jnp.concatenate([window.tokens, keys], axis=-1)
        return self._attention(self.heads, name="raters")(pair, tokens, window.visible)

    def _attend_to_siblings(
        self,
        graph: NeighbourhoodGraph,
        statistics: GraphStatistics,
        pairs: LocatedPairs,
        pair: Float[Array, "pair feature"],
    ) -> Float[Array, "pair pooled"]:
        """Pools what this user measured on other services."""
        window = gather_window(graph, statistics, pairs, "user", self.siblings, self.constants)
        return self._attention(self.heads // 2, name="siblings")(pair, window.tokens, window.visible)

    def _decode(self, evidence: list[Array]) -> Float[Array, "pair width"]:
        """Fuses all evidence into one state, and refines it by residual blocks."""
        state = nn.Dense(self.width, name="fusion")(jnp.concatenate(evidence, axis=1))
        for layer in range(self.layers):
            state += _Perceptron(self.width, name=f"layer_{layer}")(self._rms_norm(state))
        return self._rms_norm(state)

    def _embed_users(
        self,
        statistics: GraphStatistics,
        users: Int[Array | np.ndarray, "..."],
        user_mlp: nn.Module,
        project: Callable[[Array], Array] = lambda embedding: embedding,
    ) -> Array:
        """Embeds these users from their features, and applies `project` to the embeddings."""
        features = statistics.user.features
        # Both branches give the same result: embed all users once, or each as often as it is asked for.
        all_users_are_fewer = len(features) <= len(users) * (1 + self.raters)
        if all_users_are_fewer:
            return project(self._rms_norm(user_mlp(features)))[users]
        return project(self._rms_norm(user_mlp(features[users])))

    def _attention(self, heads: int, name: str) -> PairConvolution:
        return PairConvolution(heads, self.constants.message_width, self.constants, name=name)

    def _rms_norm(self, x: Array) -> Array:
        mean_square = jnp.mean(jnp.square(x), axis=-1, keepdims=True)
        return x * jax.lax.rsqrt(mean_square + self.constants.norm_epsilon)


class _Perceptron(nn.Module):
    """`Dense(silu(Dense(x)))`, from `[..., feature]` to `[..., width]`."""

    width: int

    @nn.compact
    def __call__(self, x: Float[Array, "*row feature"]) -> Float[Array, "*row width"]:
        hidden = nn.silu(nn.Dense(self.width, name="hidden")(x))
        return nn.Dense(self.width, name="output")(hidden)
