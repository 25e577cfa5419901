"""JQSP's decoder, the attentional neural factorisation machine (ANFM). Numbers are the paper's equations."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

_glorot = nn.initializers.glorot_uniform()


class BiInteraction(nn.Module):
    """The sum of the products of all pairs of features of `[user ; service]` (13-14)."""

    width: int

    @nn.compact
    def __call__(
        self,
        users: Float[Array, "user depth"],
        services: Float[Array, "service depth"],
        user: Int[Array, " pair"],
        service: Int[Array, " pair"],
    ) -> Float[Array, "pair width"]:
        factors = self.param("factors", _glorot, (2 * users.shape[1], self.width))

        # Products within one node do not depend on the pair, so all matrix work is done once per node.
        def terms(nodes: Array, factors: Array, rows: Array) -> tuple[Array, Array]:
            total = nodes @ factors
            return total[rows], ((total**2 - nodes**2 @ factors**2) / 2)[rows]

        user_factors, service_factors = jnp.split(factors, 2)
        user_total, within_user = terms(users, user_factors, user)
        service_total, within_service = terms(services, service_factors, service)
        return within_user + within_service + user_total * service_total


class SelfAttention(nn.Module):
    """Attention over the elements of the interaction vector (15-21). Sows the weights as "attention".

    Each element's query meets only its own key, which gives a closed form with no `[pair, element, width]`
    array. With `attend` off the weights are uniform, and the block is a linear map.
    """

    width: int
    attend: bool = True

    @nn.compact
    def __call__(self, pooled: Float[Array, "pair element"]) -> Float[Array, "pair width"]:
        elements = pooled.shape[1]
        tokens = self.param("tokens", _glorot, (elements, self.width))

        def project(name: str) -> Array:
            return jnp.dot(tokens, self.param(name, _glorot, (self.width, self.width)))

        if not self.attend:
            return pooled @ project("value") / elements
        affinity = jnp.vecdot(project("query"), project("key")) / self.width**0.5
        weights = nn.softmax(pooled**2 * affinity)
        self.sow("intermediates", "attention", weights)
        return (weights * pooled) @ project("value")


class Anfm(nn.Module):
    """Predicts every attribute of a pair from its user's and its service's vector (12-26).

    Attributes:
        outputs: The number of attributes.
        attention_width: The width of queries, keys and values.
        hidden: The widths of the dense layers.
        self_attention: Whether the attention weights are learned, or uniform.
    """

    outputs: int
    attention_width: int = 32
    hidden: tuple[int, ...] = (64, 32)
    self_attention: bool = True

    @nn.compact
    def __call__(
        self,
        users: Float[Array, "user width"],
        services: Float[Array, "service width"],
        user: Int[Array, " pair"],
        service: Int[Array, " pair"],
    ) -> Float[Array, "pair attribute"]:
        width = users.shape[1]
        pooled = BiInteraction(width, name="interaction")(users, services, user, service)
        # The softmax shrinks its input by the number of elements, which would stall the layers after it.
        x = width * SelfAttention(self.attention_width, self.self_attention, name="attention")(pooled)
        for size in self.hidden:
            x = nn.relu(nn.Dense(size, kernel_init=_glorot)(x))
        linear = self.param("linear", nn.initializers.zeros, (2, width))
        shared = (users @ linear[0])[user] + (services @ linear[1])[service]
        return nn.Dense(self.outputs, use_bias=False, kernel_init=_glorot, name="output")(x) + shared[:, None]
