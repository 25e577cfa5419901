"""The network of DNM (Wu et al., 2018): summed embeddings, one interaction, and a head per attribute."""

from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int


class DnmNetwork(nn.Module):
    """Predicts every attribute of a pair from the categorical fields of its user and its service.

    Attributes:
        user_codes, service_codes: The rows in each side's table. Every field has its own range of rows.
        attributes: How many values to predict.
        width, shared, head: The widths of the embeddings, the shared layer and each head's layer.
        axis: The `pmap` axis over which batch norm takes its statistics, if there is one.
    """

    user_codes: int
    service_codes: int
    attributes: int
    width: int = 64
    shared: int = 128
    head: int = 64
    axis: str | None = None

    @nn.compact
    def __call__(
        self,
        user: Int[Array, "pair user_field"],
        service: Int[Array, "pair service_field"],
        dropout: Float[Array, "pair width"] | None = None,
    ) -> Float[Array, "pair attribute"]:
        """`dropout` holds a training step's multipliers; without it the network is in prediction mode.

        The caller draws them for the whole batch, so that dividing it among devices changes nothing.
        """
        embed = partial(nn.Embed, features=self.width, embedding_init=nn.initializers.normal(0.01))
        # Batch norm would cancel a bias, and the last layer has none in the paper.
        dense = partial(nn.Dense, use_bias=False, kernel_init=nn.initializers.glorot_normal())
        norm = partial(nn.BatchNorm, use_running_average=dropout is None, momentum=0.9, axis_name=self.axis)

        p = embed(self.user_codes, name="users")(user).sum(axis=1)
        q = embed(self.service_codes, name="services")(service).sum(axis=1)
        x = norm()(p + q + p * q)
        x = x if dropout is None else x * dropout
        x = nn.relu(norm()(dense(self.shared)(x)))
        heads = [dense(1)(nn.relu(norm()(dense(self.head)(x)))) for _ in range(self.attributes)]
        return jnp.concatenate(heads, axis=1)
