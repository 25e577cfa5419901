"""The output layer of jqsp-plus, which makes it a mixture density network."""

import math

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jqsp_jax.nn.jqsp_plus.constants import DEFAULT_CONSTANTS, PlusConstants
from jqsp_jax.nn.mixture import Mixture

_INITIAL_WEIGHT_DEVIATION = 0.01  # small, so that an untrained head predicts about its base


class MixtureHead(nn.Module):
    """Turns a pair's state into a `Mixture` that starts out spread around a simple prediction.

    For each attribute and each component `k`:

        a_k, b_k, c_k = Dense(state)                       [pair, attribute, component] each
        weight_k      = softmax(a)_k
        location_k    = base + offset_k + b_k
        scale_k       = min_scale + exp(c_k - log_scale_shift)

    The offsets are evenly spaced over `location_offsets`. That and the other two names are constants.

    Attributes:
        components: The number of logistic distributions.
        constants: The fixed numbers of the head.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from jqsp_jax.nn import MixtureHead
        >>> inputs = jnp.ones((5, 16)), jnp.zeros((5, 2))
        >>> mixture, _ = jax.eval_shape(MixtureHead(3).init_with_output, jax.random.key(0), *inputs)
        >>> mixture.location.shape
        (5, 2, 3)
    """

    components: int = 8
    constants: PlusConstants = DEFAULT_CONSTANTS

    @nn.compact
    def __call__(self, state: Float[Array, "pair width"], base: Float[Array, "pair attribute"]) -> Mixture:
        """Predicts the distributions.

        Args:
            state: The state of each pair.
            base: The simple prediction, such as the sum of the user's bias and the service's.

        Returns:
            A mixture whose arrays have the shape `[pair, attribute, component]`.
        """
        n_pairs, n_attributes = base.shape
        shape = (len(Mixture._fields), n_attributes, self.components)
        small_weights = nn.initializers.normal(_INITIAL_WEIGHT_DEVIATION)
        outputs = nn.Dense(math.prod(shape), kernel_init=small_weights)(state)
        logit, correction, log_scale = jnp.unstack(outputs.reshape(n_pairs, *shape), axis=1)

        lowest, highest = self.constants.location_offsets
        offsets = jnp.linspace(lowest, highest, self.components, dtype=base.dtype)
        start = base[..., None] + offsets[None, None]
        return Mixture(
            log_weight=nn.log_softmax(logit),
            location=start + correction,
            scale=self.constants.min_scale + jnp.exp(log_scale - self.constants.log_scale_shift),
        )
