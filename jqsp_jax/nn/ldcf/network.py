"""The network of LDCF (Zhang et al., 2019): an MLP over ids and locations, and the locations' similarity."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

_DEVIATION = 0.05  # of the initial embeddings and hidden weights, as in the authors' code
_SMALLEST_SQUARED_NORM = 1e-12


class LdcfNetwork(nn.Module):
    """Predicts one attribute of a pair from the id and the location of its user and of its service.

    The first field of each side is its id, and the others are its location. With `|` for concatenation:

    ```
    p = the embeddings of the user's fields, side by side        (pair, field * width)
    q = the same for the service                                 (pair, field * width)
    h = MLP(p | q), with a ReLU after each layer                 (pair, hidden[-1])
    c = the cosine of the location parts of p and q              (pair, 1)
    y = Dense(h | c)                                             (pair, 1)
    ```

    Attributes:
        user_codes: The number of rows in the users' embedding table. Each field has its own range of rows.
        service_codes: The same for the services.
        width: The embedding dimension of each field.
        hidden: The widths of the MLP's layers.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from jqsp_jax.nn import LdcfNetwork
        >>> network = LdcfNetwork(user_codes=10, service_codes=20)
        >>> user = jnp.array([[1, 6, 8], [2, 6, 9]])  # two pairs, each with an id, a country and an AS
        >>> service = jnp.array([[4, 15, 18], [5, 16, 19]])
        >>> predicted, _ = jax.eval_shape(network.init_with_output, jax.random.key(0), user, service)
        >>> predicted.shape
        (2, 1)
    """

    user_codes: int
    service_codes: int
    width: int = 16
    hidden: tuple[int, ...] = (32, 16, 8)

    @nn.compact
    def __call__(
        self, user: Int[Array, "pair field"], service: Int[Array, "pair field"]
    ) -> Float[Array, "pair 1"]:
        """Predicts the attribute of each pair.

        Args:
            user: For each pair, the code of each field of its user.
            service: For each pair, the code of each field of its service. Both sides have as many fields.

        Returns:
            The predictions, on the scale of the training targets.
        """
        normal = nn.initializers.normal(_DEVIATION)
        p = nn.Embed(self.user_codes, self.width, embedding_init=normal, name="users")(user)
        q = nn.Embed(self.service_codes, self.width, embedding_init=normal, name="services")(service)
        h = jnp.concatenate([p, q], axis=1).reshape(len(user), -1)
        for number, width in enumerate(self.hidden):
            h = nn.relu(nn.Dense(width, kernel_init=normal, name=f"hidden_{number}")(h))
        cosine = (_unit_length(p[:, 1:]) * _unit_length(q[:, 1:])).sum(axis=(1, 2))
        return nn.Dense(1, name="output")(jnp.column_stack([h, cosine]))


def _unit_length(location: Float[Array, "pair part width"]) -> Float[Array, "pair part width"]:
    squared_norm = jnp.square(location).sum(axis=(1, 2), keepdims=True)
    return location / jnp.sqrt(jnp.maximum(squared_norm, _SMALLEST_SQUARED_NORM))
