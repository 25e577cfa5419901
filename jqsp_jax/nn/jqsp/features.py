"""The first layer of JQSP's encoders: from a node's row of the QoS matrix to features of a bounded size.

A plain sum over a node's edges grows with their number and with any outlier among them. The attention is
exponential in these features and the decoder is of the fourth degree, so one large feature can wreck the
predictions of all its node's neighbours. So the sum becomes a mean, and its size is bounded:

    m = gain * (X[j, :] @ W) / degree(j)
    s = m / sqrt(1 + mean(m^2) / BOUND^2)

A mean also stays the same when a training step hides some of the edges.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jqsp_jax.nn.jqsp.segment_ops import EdgeView, value_sum
from jqsp_jax.nn.shard import Shard

BOUND = 1.0
"""The root mean square of a node's features stays below this. Saved models depend on it."""

FEATURE_GAIN = 3.0
"""By default, the first layer learns this many times as fast as the others."""

_INITIAL_SIZE = 0.3  # of the features; a tuned choice


def kernel_initialiser(feature_gain: float) -> nn.initializers.Initializer:
    """Starts the features at one size, whatever the gain."""
    return nn.initializers.normal(_INITIAL_SIZE / feature_gain)


def node_features(
    module: nn.Module,
    gain_name: str,
    feature_gain: float,
    views: tuple[EdgeView, EdgeView],
    kernel: Float[Array, "neighbour component width"],
    shard: Shard,
) -> Float[Array, "node component width"]:
    """Projects the nodes of one side.

    Args:
        module: The module that holds the logarithm of the gain. It starts from the data, so that one learning
            rate suits any density and any scale. Weights that lack it stand for a plain sum.
        gain_name: The name of that parameter.
        feature_gain: How many times as fast as a dense layer this one learns.
        views: The edges as these nodes see them, and as their neighbours do.
        kernel: The matrix `W`.
        shard: This device's part of the work.
    """
    near, far = views
    total: Array = value_sum(shard, near, far, kernel)
    if not (module.is_initializing() or module.has_variable("params", gain_name)):
        return total
    degree = shard.sum(jax.ops.segment_sum(near.mask.sum(axis=1), near.node, near.n_nodes))

    def initial_log_gain(_: Array) -> Array:
        edges = jnp.maximum(degree.sum(), 1)
        mean_square = shard.sum(jnp.square(near.value).sum()) / edges
        usual_degree = edges / jnp.maximum(jnp.count_nonzero(degree), 1)
        return jnp.log(feature_gain * jnp.sqrt(usual_degree / jnp.where(mean_square > 0, mean_square, 1)))

    gain = jnp.exp(module.param(gain_name, initial_log_gain))
    return bounded(total * (gain / jnp.maximum(degree, 1))[:, None, None])


def bounded(features: Float[Array, "node component width"]) -> Float[Array, "node component width"]:
    """Leaves small features as they are, and shrinks large ones towards a root mean square of `BOUND`."""
    return features * jax.lax.rsqrt(1 + jnp.mean(jnp.square(features), axis=-1, keepdims=True) / BOUND**2)
