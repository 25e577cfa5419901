"""Hard-concrete gates, which make an L0 penalty differentiable (Louizos, Welling and Kingma, 2018)."""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

# The constants of MCCF (Wang et al., 2020). A sigmoid is stretched to run from `STRETCH_LOW` to
# `STRETCH_HIGH` and then clipped, so that a gate can be exactly 0 or exactly 1.
TEMPERATURE = 2 / 3
STRETCH_LOW = -0.1
STRETCH_HIGH = 1.1
MAX_LOG_ALPHA = math.log(100)
"""Training keeps each `log_alpha` within this distance of 0, so that a gate can still open or close."""

_INITIAL_DEVIATION = 0.01  # every gate starts about half open
_NOISE_MARGIN = 1e-6  # keeps the uniform noise away from 0 and 1, where its logit is infinite


class HardConcrete(nn.Module):
    """Multiplies each row of a weight array by a learned gate between 0 and 1.

    ```
    training:    gate = clip(1.2 * sigmoid((logit(u) + log_alpha) / (2/3)) - 0.1, 0, 1)
    prediction:  gate = clip(1.2 * sigmoid(log_alpha) - 0.1, 0, 1)
    ```

    Each row has one parameter `log_alpha`, and one uniform draw `u` in each call. `l0_penalty` finds the
    gates of every such module in a network.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from jqsp_jax.nn import HardConcrete
        >>> variables = {"params": {"log_alpha": jnp.array([-4.0, 4.0])}}  # one closed gate, and one open
        >>> jax.jit(HardConcrete().apply)(variables, jnp.array([[1.0, 2.0], [3.0, 4.0]])).tolist()
        [[0.0, 0.0], [3.0, 4.0]]
    """

    @nn.compact
    def __call__(
        self, weights: Float[Array, "*row width"], *, train: bool = False
    ) -> Float[Array, "*row width"]:
        """Applies the gates.

        Args:
            weights: The array to gate. Its last axis is a row.
            train: Whether to draw the gates at random, from the "noise" stream.

        Returns:
            The gated weights.
        """
        shape = weights.shape[:-1]
        log_alpha = self.param("log_alpha", nn.initializers.normal(_INITIAL_DEVIATION), shape)
        if not train:
            return weights * gate(log_alpha)[..., None]
        key = self.make_rng("noise")
        uniform = jax.random.uniform(key, shape, log_alpha.dtype, _NOISE_MARGIN, 1 - _NOISE_MARGIN)
        return weights * gate(log_alpha, uniform)[..., None]


def gate(
    log_alpha: Float[Array, "*gate"], uniform: Float[Array, "*gate"] | None = None
) -> Float[Array, "*gate"]:
    """The gates' values in [0, 1]: a draw if `uniform` noise is given, and otherwise those for prediction."""
    logit = log_alpha if uniform is None else (jax.scipy.special.logit(uniform) + log_alpha) / TEMPERATURE
    return jnp.clip(nn.sigmoid(logit) * (STRETCH_HIGH - STRETCH_LOW) + STRETCH_LOW, 0, 1)


def open_probability(log_alpha: Float[Array, "*gate"]) -> Float[Array, "*gate"]:
    """The probability that a drawn gate is above 0."""
    return nn.sigmoid(log_alpha - TEMPERATURE * math.log(-STRETCH_LOW / STRETCH_HIGH))


def is_gate(params: Any) -> Any:
    """A tree like `params` that is true at the parameters of gates, in the form of an optax mask."""
    return jax.tree.map_with_path(lambda path, _: path[-1].key == "log_alpha", params)


def l0_penalty(params: Any) -> Float[Array, ""]:
    """Computes the expected fraction of gates that are open during training.

    Args:
        params: A tree of Flax parameters. Only those of `HardConcrete` modules count.

    Returns:
        The mean over all gates of the probability that the gate is above 0. With no gates it is 0.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from jqsp_jax.nn import l0_penalty
        >>> round(float(jax.jit(l0_penalty)({"gates": {"log_alpha": jnp.zeros(5)}})), 3)
        0.832
    """
    log_alpha = _all_log_alphas(params)
    return open_probability(log_alpha).sum() / max(log_alpha.size, 1)


def closed_share(params: Any) -> Float[Array, ""]:
    """Computes the fraction of gates that are exactly 0 at prediction.

    Args:
        params: A tree of Flax parameters. Only those of `HardConcrete` modules count.

    Returns:
        The fraction. With no gates it is 0.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from jqsp_jax.nn import closed_share
        >>> float(jax.jit(closed_share)({"gates": {"log_alpha": jnp.array([-4.0, 0.0, 1.0, 4.0])}}))
        0.25
    """
    log_alpha = _all_log_alphas(params)
    return (gate(log_alpha) == 0).sum() / max(log_alpha.size, 1)


def _all_log_alphas(params: Any) -> Array:
    """The parameters of all gates as one vector, which may be empty."""
    leaves = zip(jax.tree.leaves(params), jax.tree.leaves(is_gate(params)), strict=True)
    return jnp.concatenate([jnp.zeros(0), *(leaf.ravel() for leaf, gated in leaves if gated)])
