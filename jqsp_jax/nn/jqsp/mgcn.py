"""JQSP's encoder, the multi-component graph convolution (MGCN). Numbers are the paper's equations."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Float

from jqsp_jax.nn.jqsp.gates import HardConcrete
from jqsp_jax.nn.jqsp.segment_ops import SLOPE, Side, attention, attention_sum, sides, value_sum
from jqsp_jax.nn.shard import ONE_DEVICE, Shard

_glorot = nn.initializers.glorot_uniform


@jax.custom_jvp
def _elu(x: Array) -> Array:
    """ELU with one `exp` for value and gradient. `nn.elu` takes two of the slower `expm1`."""
    return jnp.where(x > 0, x, jnp.exp(jnp.minimum(x, 0)) - 1)


_elu.defjvps(lambda tangent, y, x: tangent * (jnp.minimum(y, 0) + 1))


class Decomposer(nn.Module):
    """Projects each node's row or column of the QoS matrix into several components, through gates (1-2)."""

    components: int
    width: int

    @nn.compact
    def __call__(
        self, near: Side, far: Side, *, train: bool = False, shard: Shard = ONE_DEVICE
    ) -> Float[Array, "node component width"]:
        rows = len(far.measured)
        start = nn.initializers.normal((2 / rows) ** 0.5)
        kernel = self.param("kernel", start, (rows, self.components, self.width))
        return value_sum(shard, near, far, HardConcrete(name="gates")(kernel, train=train))


class NeighbourAttention(nn.Module):
    """Averages a node's neighbours, with attention of its own in each component (3-5).

    Sows the weights as "attention", in the layout of `near`.
    """

    @nn.compact
    def __call__(
        self,
        near: Side,
        far: Side,
        nodes: Float[Array, "node component width"],
        neighbours: Float[Array, "neighbour component width"],
        *,
        shard: Shard = ONE_DEVICE,
    ) -> Float[Array, "node component width"]:
        _, components, width = nodes.shape
        kernel = self.param("kernel", _glorot(), (components, 2 * width))
        own, other = jnp.vecdot(nodes, kernel[:, :width]), jnp.vecdot(neighbours, kernel[:, width:])
        if self.is_mutable_collection("intermediates"):
            self.sow("intermediates", "attention", attention(shard, near, own, other))
        return _elu(attention_sum(shard, near, far, own, other, neighbours))


class Combiner(nn.Module):
    """Merges a node's components by attention (6-9). Sows the weights as "components".

    Attributes:
        score: Maps a component's key to one number. Users and services share it.
        sum_keys: Sum the keys of (6), which hold the node's own features, in place of the neighbour means.
    """

    score: nn.Module
    sum_keys: bool = False

    @nn.compact
    def __call__(
        self, gathered: Float[Array, "node component width"], own: Float[Array, "node component width"]
    ) -> Float[Array, "node width"]:
        _, components, width = own.shape
        kernel = self.param("kernel", _glorot(batch_axis=0), (components, 2 * width, width))
        bias = self.param("bias", nn.initializers.zeros, (components, width))
        halves = zip((gathered, own), jnp.split(kernel, 2, axis=1), strict=True)
        keys = _elu(sum(jnp.einsum("nmi,mio->mno", *half) for half in halves) + bias[:, None])
        weights = nn.softmax(nn.leaky_relu(self.score(keys)[..., 0], SLOPE), axis=0).T
        self.sow("intermediates", "components", weights)
        return jnp.einsum("nm,nmd->nd", weights, keys.swapaxes(0, 1) if self.sum_keys else gathered)


class Mgcn(nn.Module):
    """Embeds the users and services of one attribute's graph: decompose, attend, combine (1-9)."""

    components: int = 3
    width: int = 64
    sum_keys: bool = False

    @nn.compact
    def __call__(
        self, graph: jraph.GraphsTuple, *, train: bool = False, shard: Shard = ONE_DEVICE
    ) -> tuple[Float[Array, "user width"], Float[Array, "service width"]]:
        by_user, by_service = sides(graph, shard)
        size, score = (self.components, self.width), nn.Dense(1, kernel_init=_glorot(), name="score")
        s = Decomposer(*size, name="user_decomposer")(by_user, by_service, train=train, shard=shard)
        h = Decomposer(*size, name="service_decomposer")(by_service, by_user, train=train, shard=shard)
        users = NeighbourAttention(name="user_attention")(by_user, by_service, s, h, shard=shard)
        services = NeighbourAttention(name="service_attention")(by_service, by_user, h, s, shard=shard)
        return (
            Combiner(score, self.sum_keys, name="user_combiner")(users, s),
            Combiner(score, self.sum_keys, name="service_combiner")(services, h),
        )
