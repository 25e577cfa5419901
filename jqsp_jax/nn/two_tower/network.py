"""A tower turns the fields of a node, a user or a service, into a vector. Two vectors give a prediction."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Shaped

from jqsp_jax.nn.two_tower.feature_encoders import CategoryEncoder, NumberEncoder, SetEncoder, TextCnn

EncoderKind = Literal["id", "category", "set", "text", "number"]

# Both values are those of the paper's public notebook.
TEXT_LENGTH = 15  # tokens
_ID_DEPTH = 32


class TowerField(NamedTuple):
    """Describes one input of a tower.

    Attributes:
        kind: Which encoder reads the field: "id", "category", "set", "text" or "number".
        size: The number of codes of an id or a category, of different tokens in a text, or of columns in a
            set or a number field.

    Examples:
        >>> from jqsp_jax.nn import TowerField
        >>> TowerField("set", 19).blank().shape
        (1, 19)
    """

    kind: EncoderKind
    size: int

    def blank(self) -> Shaped[Array, "1 ..."]:
        """Makes an input to initialise a tower with.

        Returns:
            The input for one node about which nothing is known.
        """
        if self.kind in ("set", "number"):
            return jnp.zeros((1, self.size), jnp.float32)
        if self.kind == "text":
            return jnp.zeros((1, TEXT_LENGTH), jnp.int32)
        return jnp.zeros(1, jnp.int32)


class TowerOutput(NamedTuple):
    """What a tower returns for each node.

    Attributes:
        vector: The node's embedding.
        bias: What the node adds to each of its predictions.

    Examples:
        >>> import jax.numpy as jnp
        >>> from jqsp_jax.nn import TowerOutput
        >>> users = TowerOutput(vector=jnp.eye(2), bias=jnp.array([0.5, -0.5]))
        >>> users.take(jnp.array([1, 1, 0])).bias.tolist()
        [-0.5, -0.5, 0.5]
    """

    vector: Float[Array, "node width"]
    bias: Float[Array, " node"]

    def take(self, rows: ArrayLike) -> "TowerOutput":
        """Selects nodes, for example the user of each pair.

        Args:
            rows: The rows to select, which may repeat.

        Returns:
            The vectors and biases of those rows.
        """
        return TowerOutput(self.vector[rows], self.bias[rows])


class Tower(nn.Module):
    """Embeds users, or services, from the fields that describe them.

    ```
    z      = the features of all fields, side by side       (node, 32 * fields)
    vector = tanh(Dense(z) + shortcut * id embedding)       (node, width)
    bias   = Dense(z), or 0                                 (node,)
    ```

    The defaults give the tower of the paper.

    Attributes:
        fields: What the inputs are, in order. Their parameters are named `field_0`, `field_1`, and so on.
        width: The length of the vector.
        with_bias: Whether the tower learns a bias. Otherwise the bias is 0.
        learn_padding: Whether text is padded with a learned embedding. Otherwise it is padded with zeros.
        shortcut: The weight of a skip connection from the id's embedding, which then acts like a factor in
            matrix factorisation. The embedding is cut, or filled up with zeros, to `width`.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from jqsp_jax.nn import Tower, TowerField
        >>> tower = Tower((TowerField("id", 100), TowerField("category", 5)), width=8)
        >>> ids = jnp.array([17, 42, 0])
        >>> countries = jnp.array([1, 1, 3])
        >>> users, _ = jax.eval_shape(tower.init_with_output, jax.random.key(0), [ids, countries])
        >>> users.vector.shape, users.bias.shape
        ((3, 8), (3,))
    """

    fields: tuple[TowerField, ...]
    width: int = 200
    with_bias: bool = False
    learn_padding: bool = True
    shortcut: float = 0.0

    @nn.compact
    def __call__(
        self,
        inputs: Sequence[Shaped[Array, "node ..."]],
        text_dropout: Float[Array, "node feature"] | float = 1.0,
    ) -> TowerOutput:
        """Embeds each node.

        Args:
            inputs: One array for each of `fields`, with a row per node.
            text_dropout: The dropout multipliers for the features of text. The caller draws them, so that
                dividing the nodes among devices changes nothing.

        Returns:
            The vector and the bias of each node.
        """
        encoders = [self._encoder(field, f"field_{number}") for number, field in enumerate(self.fields)]
        features = self._encode_fields(encoders, inputs, text_dropout)
        skip = self._id_shortcut(encoders, inputs)
        vector = jnp.tanh(_dense(self.width, "vector")(features) + skip)
        bias = _dense(1, "bias")(features)[:, 0] if self.with_bias else jnp.zeros_like(vector[:, 0])
        return TowerOutput(vector, bias)

    @nn.nowrap
    def _encoder(self, field: TowerField, name: str) -> nn.Module:
        match field.kind:
            case "id":
                return CategoryEncoder(field.size, depth=_ID_DEPTH, name=name)
            case "category":
                return CategoryEncoder(field.size, name=name)
            case "set":
                return SetEncoder(name=name)
            case "text":
                return TextCnn(field.size, learn_padding=self.learn_padding, name=name)
            case "number":
                return NumberEncoder(name=name)

    def _encode_fields(
        self,
        encoders: Sequence[nn.Module],
        inputs: Sequence[Shaped[Array, "node ..."]],
        text_dropout: Float[Array, "node feature"] | float,
    ) -> Float[Array, "node all_features"]:
        parts = []
        for field, encoder, values in zip(self.fields, encoders, inputs, strict=True):
            features = encoder(values)
            parts.append(features * text_dropout if field.kind == "text" else features)
        return jnp.concatenate(parts, axis=1)

    def _id_shortcut(
        self, encoders: Sequence[nn.Module], inputs: Sequence[Shaped[Array, "node ..."]]
    ) -> Float[Array, "node width"]:
        skip = jnp.zeros((len(inputs[0]), self.width), jnp.float32)
        for field, encoder, codes in zip(self.fields, encoders, inputs, strict=True):
            if field.kind == "id" and self.shortcut:
                embedding: Array = encoder.get_variable("params", "embedding")[codes, : self.width]
                skip += self.shortcut * jnp.pad(embedding, [(0, 0), (0, self.width - embedding.shape[1])])
        return skip


def tower_head(users: TowerOutput, services: TowerOutput, *, scaled: bool) -> Float[Array, " pair"]:
    """Predicts each pair from the outputs of its two towers, as `u · v + b_u + b_v`.

    Args:
        users: The vector `u` and the bias `b_u` of each pair's user.
        services: The vector `v` and the bias `b_v` of each pair's service.
        scaled: Whether to divide the dot product by the square root of the vectors' length.

    Returns:
        The predictions, on the scale of the training targets.

    Examples:
        >>> import jax.numpy as jnp
        >>> from jqsp_jax.nn import TowerOutput, tower_head
        >>> user = TowerOutput(vector=jnp.ones((1, 4)), bias=jnp.array([0.5]))
        >>> service = TowerOutput(vector=jnp.ones((1, 4)), bias=jnp.array([0.25]))
        >>> tower_head(user, service, scaled=True).tolist()
        [2.75]
    """
    divisor = users.vector.shape[1] ** 0.5 if scaled else 1.0
    return (users.vector * services.vector).sum(axis=1) / divisor + users.bias + services.bias


def _dense(width: int, name: str) -> nn.Dense:
    return nn.Dense(width, kernel_init=nn.initializers.glorot_uniform(), name=name)
