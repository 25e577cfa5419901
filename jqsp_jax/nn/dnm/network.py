"""The network of DNM (Wu et al., 2018): summed embeddings, one interaction, and a head per attribute."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

# Both values are those of the authors' code.
_EMBEDDING_DEVIATION = 0.01
_BATCH_NORM_MOMENTUM = 0.9


class DnmNetwork(nn.Module):
    """Predicts every attribute of a pair from the categorical fields of its user and its service.

    With `BN` for batch normalisation, and for each attribute `a`:

    ```
    p   = sum of the user's field embeddings         (pair, width)
    q   = sum of the service's field embeddings      (pair, width)
    x   = dropout(BN(p + q + p * q))                 (pair, width)
    h   = relu(BN(Dense(x)))                         (pair, shared)
    y_a = Dense_a(relu(BN_a(Dense'_a(h))))           (pair, 1)
    ```

    Attributes:
        user_codes: The number of rows in the users' embedding table. Each field has its own range of rows.
        service_codes: The same for the services.
        attributes: How many values to predict for each pair.
        width: The embedding dimension.
        shared: The width of the layer that all attributes share.
        head: The width of each attribute's hidden layer.
        axis: The `pmap` axis over which batch normalisation takes its statistics, if there is one.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from jqsp_jax.nn import DnmNetwork
        >>> network = DnmNetwork(user_codes=10, service_codes=20, attributes=2)
        >>> user = jnp.array([[1, 6], [2, 6], [2, 7]])  # three pairs, and two fields for each user
        >>> service = jnp.array([[4], [4], [5]])
        >>> predicted, _ = jax.eval_shape(network.init_with_output, jax.random.key(0), user, service)
        >>> predicted.shape
        (3, 2)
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
        """Predicts the attributes of each pair.

        Args:
            user: For each pair, the code of each field of its user.
            service: For each pair, the code of each field of its service.
            dropout: The dropout multipliers of a training step. Without them, the network is in prediction
                mode. The caller draws them for the whole batch, so that dividing the batch among devices
                changes nothing.

        Returns:
            The predictions, on the scale of the training targets.
        """
        training = dropout is not None
        p = self._summed_embeddings(user, self.user_codes, "users")
        q = self._summed_embeddings(service, self.service_codes, "services")
        interaction = self._batch_norm(0, training)(p + q + p * q)
        if dropout is not None:
            interaction = interaction * dropout
        shared = nn.relu(self._batch_norm(1, training)(_dense(self.shared, 0)(interaction)))
        heads = [self._head(shared, attribute, training) for attribute in range(self.attributes)]
        return jnp.concatenate(heads, axis=1)

    def _summed_embeddings(
        self, codes: Int[Array, "pair field"], table_rows: int, name: str
    ) -> Float[Array, "pair width"]:
        initialiser = nn.initializers.normal(_EMBEDDING_DEVIATION)
        return nn.Embed(table_rows, self.width, embedding_init=initialiser, name=name)(codes).sum(axis=1)

    def _head(
        self, shared: Float[Array, "pair shared"], attribute: int, training: bool
    ) -> Float[Array, "pair 1"]:
        # Saved models know the layers by these numbers, in which the output layer comes first.
        hidden_layer = _dense(self.head, 2 * attribute + 2)
        batch_norm = self._batch_norm(attribute + 2, training)
        output_layer = _dense(1, 2 * attribute + 1)
        return output_layer(nn.relu(batch_norm(hidden_layer(shared))))

    @nn.nowrap
    def _batch_norm(self, number: int, training: bool) -> nn.BatchNorm:
        return nn.BatchNorm(
            use_running_average=not training,
            momentum=_BATCH_NORM_MOMENTUM,
            axis_name=self.axis,
            name=f"BatchNorm_{number}",
        )


def _dense(width: int, number: int) -> nn.Dense:
    # Batch normalisation would cancel a bias, and the last layer has none in the paper.
    initialiser = nn.initializers.glorot_normal()
    return nn.Dense(width, use_bias=False, kernel_init=initialiser, name=f"Dense_{number}")
