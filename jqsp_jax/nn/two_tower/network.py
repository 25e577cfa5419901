"""A tower turns the fields of a user, or of a service, into a vector. Two vectors give a prediction."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Shaped

from jqsp_jax.nn.two_tower.feature_encoders import CategoryEncoder, NumberEncoder, SetEncoder, TextCnn

FieldKind = Literal["id", "category", "set", "text", "number"]
TEXT_LENGTH = 15


class TowerField(NamedTuple):
    """One input of a tower. `size` counts its codes, tokens or columns."""

    kind: FieldKind
    size: int

    def blank(self) -> Shaped[Array, "1 ..."]:
        """The input of one entity about which nothing is known, to initialise a tower with."""
        if self.kind in ("set", "number"):
            return jnp.zeros((1, self.size), jnp.float32)
        return jnp.zeros((1, TEXT_LENGTH) if self.kind == "text" else 1, jnp.int32)


class Encoded(NamedTuple):
    """What a tower makes of each entity."""

    vector: Float[Array, "entity width"]
    bias: Float[Array, " entity"]

    def take(self, rows: ArrayLike) -> "Encoded":
        return Encoded(self.vector[rows], self.bias[rows])


class Tower(nn.Module):
    """With `z` the encoded fields side by side, the vector is `tanh(Dense(z))` and the bias `Dense(z)`.

    Attributes:
        fields: What the inputs are, in order. Their parameters are named `field_0`, `field_1`, ...
        width: The length of the vector.
        with_bias: Without it the bias is 0, as in the paper.
        learn_padding: Text is padded with a learned embedding, as in the paper.
        shortcut: This multiple of the id's embedding is added inside the `tanh`, as a plain matrix factor.
    """

    fields: tuple[TowerField, ...]
    width: int = 200
    with_bias: bool = False
    learn_padding: bool = True
    shortcut: float = 0.0

    @nn.compact
    def __call__(
        self,
        inputs: Sequence[Shaped[Array, "entity ..."]],
        text_dropout: Float[Array, "entity feature"] | float = 1.0,
    ) -> Encoded:
        """`text_dropout` multiplies the features of text. The caller draws it, so devices can share one."""
        parts, direct = [], jnp.zeros((len(inputs[0]), self.width), jnp.float32)
        for number, (field, values) in enumerate(zip(self.fields, inputs, strict=True)):
            encoder = self._encoder(field, f"field_{number}")
            features = encoder(values)
            parts.append(features * text_dropout if field.kind == "text" else features)
            if field.kind == "id" and self.shortcut:
                own: Array = encoder.get_variable("params", "embedding")[values, : self.width]
                direct += self.shortcut * jnp.pad(own, [(0, 0), (0, self.width - own.shape[1])])
        z, glorot = jnp.concatenate(parts, axis=1), nn.initializers.glorot_uniform()
        vector = jnp.tanh(nn.Dense(self.width, kernel_init=glorot, name="vector")(z) + direct)
        if not self.with_bias:
            return Encoded(vector, jnp.zeros_like(vector[:, 0]))
        return Encoded(vector, nn.Dense(1, kernel_init=glorot, name="bias")(z)[:, 0])

    @nn.nowrap
    def _encoder(self, field: TowerField, name: str) -> nn.Module:
        match field.kind:
            case "id":
                return CategoryEncoder(field.size, depth=32, name=name)
            case "category":
                return CategoryEncoder(field.size, name=name)
            case "set":
                return SetEncoder(name=name)
            case "text":
                return TextCnn(field.size, learn_padding=self.learn_padding, name=name)
            case "number":
                return NumberEncoder(name=name)


def tower_head(users: Encoded, services: Encoded, *, scaled: bool) -> Float[Array, " pair"]:
    """`u · v + b_u + b_v` for each pair. If `scaled`, the product is divided by the root of the width."""
    divisor = users.vector.shape[1] ** 0.5 if scaled else 1.0
    return (users.vector * services.vector).sum(axis=1) / divisor + users.bias + services.bias
