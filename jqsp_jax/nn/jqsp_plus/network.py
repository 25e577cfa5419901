"""The network of jqsp-plus."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Float

from jqsp_jax.graph.neighbourhoods import Pairs
from jqsp_jax.nn.jqsp_plus.mixture import Mixture, MixtureHead
from jqsp_jax.nn.jqsp_plus.neighbour_attention import PairConvolution, log_distance, window
from jqsp_jax.nn.jqsp_plus.node_features import Statistics

_KEY_WIDTH = 8


class PlusNetwork(nn.Module):
    """Predicts the distribution of each pair's values from the visible edges around it.

    No weight belongs to a user or a service, so the same weights serve a graph that has grown.

    Attributes:
        raters: How many of the service's other users the pair attends over; 0 is none.
        siblings: How many of the user's other services it attends over; 0 is none.
    """

    width: int = 96
    layers: int = 3
    raters: int = 24
    siblings: int = 8
    components: int = 4
    mixture: int = 8

    @nn.compact
    def __call__(
        self,
        graph: jraph.GraphsTuple,
        statistics: Statistics,
        pairs: Pairs,
        cells: Float[Array, "pair kind feature"],
    ) -> Mixture:
        graph, pairs = jax.tree.map(jnp.asarray, (graph, pairs))
        embed = _Perceptron((self.width + 1) // 2, name="user")

        def of_users(rows: Array, then: Callable[[Array], Array] = lambda x: x) -> Array:
            # Whichever is less work: all users once, or each user as often as it is asked for.
            features = statistics.user.features
            if len(features) <= len(rows) * (1 + self.raters):
                return then(_normalise(embed(features)))[rows]
            return then(_normalise(embed(features[rows])))

        base = statistics.user.bias[pairs.user] + statistics.service.bias[pairs.service]
        places = (
            graph.nodes["user"]["position"][pairs.user],
            graph.nodes["service"]["position"][pairs.service],
        )
        distance = jnp.stack([2 * jnp.vecdot(*places), 2 * log_distance(*places)], axis=1)
        service = statistics.service.features[pairs.service]
        ends = jnp.concatenate([of_users(pairs.user), service, distance], axis=1)
        evidence = [ends, base, cells.reshape(len(base), -1)]

        if self.raters:
            neighbour, tokens, visible = window(graph, statistics, pairs, "service", self.raters)
            tokens = jnp.concatenate([tokens, of_users(neighbour, nn.Dense(_KEY_WIDTH, name="key"))], axis=-1)
            evidence.append(PairConvolution(self.components, name="raters")(ends, tokens, visible))
        if self.siblings:
            _, tokens, visible = window(graph, statistics, pairs, "user", self.siblings)
            evidence.append(PairConvolution(self.components // 2, name="siblings")(ends, tokens, visible))

        state = nn.Dense(self.width, name="fusion")(jnp.concatenate(evidence, axis=1))
        for layer in range(self.layers):
            state += _Perceptron(self.width, name=f"layer_{layer}")(_normalise(state))
        return MixtureHead(self.mixture, name="head")(_normalise(state), base)


class _Perceptron(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x: Float[Array, "*row feature"]) -> Float[Array, "*row width"]:
        return nn.Dense(self.width, name="output")(nn.silu(nn.Dense(self.width, name="hidden")(x)))


def _normalise(x: Array) -> Array:
    return x * jax.lax.rsqrt(jnp.mean(jnp.square(x), axis=-1, keepdims=True) + 1e-5)
