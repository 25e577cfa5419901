"""Encoders for the fields that describe a user or a service. Each gives 32 features per entity."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

FEATURES = 32
EMBEDDING_REACH = 0.05


def _small_uniform(key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "..."]:
    return jax.random.uniform(key, shape, jnp.float32, -EMBEDDING_REACH, EMBEDDING_REACH)


def _dense(x: Float[Array, "entity depth"]) -> Float[Array, "entity feature"]:
    return nn.relu(nn.Dense(FEATURES, kernel_init=nn.initializers.glorot_uniform(), name="dense")(x))


class CategoryEncoder(nn.Module):
    """One value out of `size`, such as a country or an id: embedding, dense layer, ReLU."""

    size: int
    depth: int = 16

    @nn.compact
    def __call__(self, codes: Int[Array, " entity"]) -> Float[Array, "entity feature"]:
        return _dense(self.param("embedding", _small_uniform, (self.size, self.depth))[codes])


class SetEncoder(nn.Module):
    """Any number of values, such as genres: the sum of their embeddings, dense layer, ReLU."""

    depth: int = 32

    @nn.compact
    def __call__(self, counts: Float[Array, "entity member"]) -> Float[Array, "entity feature"]:
        return _dense(counts @ self.param("embedding", _small_uniform, (counts.shape[1], self.depth)))


class NumberEncoder(nn.Module):
    """Scaled numbers, such as a position: dense layer, ReLU."""

    @nn.compact
    def __call__(self, numbers: Float[Array, "entity number"]) -> Float[Array, "entity feature"]:
        return _dense(numbers)


class TextCnn(nn.Module):
    """A title or an address: word embeddings, unpadded convolutions, ReLU, the maximum over positions.

    Attributes:
        size: How many tokens there are. Token 0 is padding.
        widths: How many neighbouring words each convolution sees.
        filters: Features per width.
        learn_padding: Padding has an embedding like any word, and not a zero vector.
    """

    size: int
    depth: int = 32
    widths: tuple[int, ...] = (2, 3, 4, 5)
    filters: int = 8
    learn_padding: bool = False

    @nn.compact
    def __call__(self, tokens: Int[Array, "entity position"]) -> Float[Array, "entity feature"]:
        table = self.param("embedding", _small_uniform, (self.size, self.depth))
        words = (table if self.learn_padding else table.at[0].set(0.0))[tokens.T]
        glorot, longest = nn.initializers.glorot_uniform(), max(self.widths)
        kernels = [self.param(f"kernel_{w}", glorot, (w, self.depth, self.filters)) for w in self.widths]
        bias = self.param("bias", nn.initializers.zeros, (len(self.widths) * self.filters,), jnp.float32)

        # The kernels are filled up with zeros to one width, which makes all convolutions a few matrix
        # products. Windows that then reach past the end of the text are masked.
        taps = jnp.concatenate([jnp.pad(k, [(0, longest - len(k)), (0, 0), (0, 0)]) for k in kernels], axis=2)
        length, starts = len(words), len(words) - min(self.widths) + 1
        words = jnp.pad(words, [(0, starts + longest - 1 - length), (0, 0), (0, 0)])
        responses = sum(words[shift : shift + starts] @ taps[shift] for shift in range(longest))
        inside = (
            jnp.arange(starts)[:, None, None] + jnp.repeat(jnp.array(self.widths), self.filters) <= length
        )
        # Bias and ReLU keep the order of positions, so they can follow the maximum.
        return nn.relu(jnp.where(inside, responses, -jnp.inf).max(axis=0) + bias)
