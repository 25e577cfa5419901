"""Encoders for the fields that describe a node: a user or a service. Each gives 32 features per node.

The sizes are those of the paper and its public notebook. The shapes of a saved model's weights depend on
them.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

FEATURES_PER_FIELD = 32
EMBEDDING_BOUND = 0.05
"""Embeddings start uniform between minus and plus this value."""
PADDING_TOKEN = 0


class CategoryEncoder(nn.Module):
    """Encodes one value out of a fixed number, such as a country or an id.

    ```
    features = relu(Dense(embedding[code]))      (node,) -> (node, depth) -> (node, 32)
    ```

    Attributes:
        size: The number of codes.
        depth: The embedding dimension.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from jqsp_jax.nn import CategoryEncoder
        >>> encoder = CategoryEncoder(size=5)
        >>> features, weights = jax.eval_shape(encoder.init_with_output, jax.random.key(0), jnp.array([4, 0]))
        >>> features.shape, weights["params"]["embedding"].shape
        ((2, 32), (5, 16))
    """

    size: int
    depth: int = 16

    @nn.compact
    def __call__(self, codes: Int[Array, " node"]) -> Float[Array, "node feature"]:
        """Encodes each node's value.

        Args:
            codes: The code of each node's value, from 0 to `size - 1`.

        Returns:
            The features of each node.
        """
        table = self.param("embedding", _initial_embedding, (self.size, self.depth))
        return _dense_relu(table[codes])


class SetEncoder(nn.Module):
    """Encodes any number of values, such as the genres of a film, by the sum of their embeddings.

    ```
    features = relu(Dense(counts @ embedding))      (node, member) -> (node, depth) -> (node, 32)
    ```

    Attributes:
        depth: The embedding dimension.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from jqsp_jax.nn import SetEncoder
        >>> genres = jnp.array([[1.0, 0.0, 1.0], [0.0, 0.0, 0.0]])  # two of three genres, and none
        >>> features, weights = jax.eval_shape(SetEncoder().init_with_output, jax.random.key(0), genres)
        >>> features.shape, weights["params"]["embedding"].shape
        ((2, 32), (3, 32))
    """

    depth: int = 32

    @nn.compact
    def __call__(self, counts: Float[Array, "node member"]) -> Float[Array, "node feature"]:
        """Encodes each node's set.

        Args:
            counts: A multi-hot row for each node: how often each possible member is in its set.

        Returns:
            The features of each node.
        """
        table = self.param("embedding", _initial_embedding, (counts.shape[1], self.depth))
        return _dense_relu(counts @ table)


class NumberEncoder(nn.Module):
    """Encodes a few numbers, such as a position.

    ```
    features = relu(Dense(numbers))      (node, number) -> (node, 32)
    ```

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from jqsp_jax.nn import NumberEncoder
        >>> features, _ = jax.eval_shape(NumberEncoder().init_with_output, jax.random.key(0), jnp.eye(4))
        >>> features.shape
        (4, 32)
    """

    @nn.compact
    def __call__(self, numbers: Float[Array, "node number"]) -> Float[Array, "node feature"]:
        """Encodes each node's numbers.

        Args:
            numbers: The numbers of each node, already scaled to about the size of 1.

        Returns:
            The features of each node.
        """
        return _dense_relu(numbers)


class TextCnn(nn.Module):
    """Encodes a short text, such as a title or an address, with a convolutional network (CNN).

    For each width `w`, with a convolution that adds no padding of its own:

    ```
    words      = embedding[tokens]                              (node, position, depth)
    features_w = max over positions of relu(conv_w(words))      (node, filters)
    ```

    The result is the features of all widths side by side.

    Attributes:
        size: The number of different tokens. Token 0 is padding.
        depth: The embedding dimension.
        widths: How many neighbouring words each convolution sees.
        filters: The number of features for each width.
        learn_padding: Whether padding has a learned embedding like any word. Otherwise it is a zero vector.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from jqsp_jax.nn import TextCnn
        >>> cnn = TextCnn(size=100, widths=(2, 3), filters=4)
        >>> tokens = jnp.array([[7, 42, 9, 0, 0]])  # one text of three words
        >>> features, _ = jax.eval_shape(cnn.init_with_output, jax.random.key(0), tokens)
        >>> features.shape
        (1, 8)
    """

    size: int
    depth: int = 32
    widths: tuple[int, ...] = (2, 3, 4, 5)
    filters: int = 8
    learn_padding: bool = False

    @nn.compact
    def __call__(self, tokens: Int[Array, "node position"]) -> Float[Array, "node feature"]:
        """Encodes each node's text.

        Args:
            tokens: The tokens of each text, padded at the end with 0.

        Returns:
            The features of each node: `filters` for each width.
        """
        words = self._embed(tokens)
        responses = self._convolve(words)
        bias = self.param("bias", nn.initializers.zeros, (len(self.widths) * self.filters,), jnp.float32)
        # The bias and the ReLU do not change which position is largest, so they can follow the maximum.
        return nn.relu(responses.max(axis=0) + bias[None, :])

    def _embed(self, tokens: Int[Array, "node position"]) -> Float[Array, "position node depth"]:
        table = self.param("embedding", _initial_embedding, (self.size, self.depth))
        if not self.learn_padding:
            table = table.at[PADDING_TOKEN].set(0.0)
        return table[tokens.T]

    def _convolve(self, words: Float[Array, "position node depth"]) -> Float[Array, "start node feature"]:
        """Applies every filter to the window at each start. A window that passes the end gives -inf."""
        # The kernels are filled up with zeros to one width, so all convolutions are a few matrix products.
        widest = max(self.widths)
        kernels = jnp.concatenate([_pad_to(self._kernel(width), widest) for width in self.widths], axis=2)
        length = len(words)
        starts = length - min(self.widths) + 1
        words = _pad_to(words, starts + widest - 1)
        responses = sum(words[shift : shift + starts] @ kernels[shift] for shift in range(widest))
        filter_widths = jnp.repeat(jnp.array(self.widths), self.filters)
        window_ends = jnp.arange(starts)[:, None, None] + filter_widths[None, None, :]
        return jnp.where(window_ends <= length, responses, -jnp.inf)

    def _kernel(self, width: int) -> Float[Array, "width depth filter"]:
        shape = (width, self.depth, self.filters)
        return self.param(f"kernel_{width}", nn.initializers.glorot_uniform(), shape)


def _initial_embedding(key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "..."]:
    return jax.random.uniform(key, shape, jnp.float32, -EMBEDDING_BOUND, EMBEDDING_BOUND)


def _dense_relu(inputs: Float[Array, "node depth"]) -> Float[Array, "node feature"]:
    dense = nn.Dense(FEATURES_PER_FIELD, kernel_init=nn.initializers.glorot_uniform(), name="dense")
    return nn.relu(dense(inputs))


def _pad_to(array: Float[Array, "length row column"], length: int) -> Float[Array, "padded row column"]:
    """Appends zeros along the first axis."""
    return jnp.pad(array, [(0, length - len(array)), (0, 0), (0, 0)])
