"""Plain perceptrons that stand in for JQSP's encoder and decoder in the paper's ablations."""

import flax.linen as nn
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Float, Int

from jqsp_jax.nn.jqsp.segment_ops import Side, sides, value_sum
from jqsp_jax.nn.shard import ONE_DEVICE, Shard

_glorot = nn.initializers.glorot_uniform()


class MlpEncoder(nn.Module):
    """Two dense layers on each node's row or column of the QoS matrix, with no convolution and no gates."""

    width: int = 64

    @nn.compact
    def __call__(
        self, graph: jraph.GraphsTuple, *, train: bool = False, shard: Shard = ONE_DEVICE
    ) -> tuple[Float[Array, "user width"], Float[Array, "service width"]]:
        def embed(name: str, near: Side, far: Side) -> Array:
            kernel = self.param(f"{name}_kernel", _glorot, (len(far.measured), self.width))
            bias = self.param(f"{name}_bias", nn.initializers.zeros, (self.width,))
            hidden = nn.relu(value_sum(shard, near, far, kernel[:, None])[:, 0] + bias)
            return nn.Dense(self.width, kernel_init=_glorot, name=f"{name}_output")(hidden)

        by_user, by_service = sides(graph, shard)
        return embed("user", by_user, by_service), embed("service", by_service, by_user)


class MlpDecoder(nn.Module):
    """Dense layers on `[user ; service]`."""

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
        x = jnp.concatenate([users[user], services[service]], axis=1)
        for size in self.hidden:
            x = nn.relu(nn.Dense(size, kernel_init=_glorot)(x))
        return nn.Dense(self.outputs, kernel_init=_glorot, name="output")(x)
