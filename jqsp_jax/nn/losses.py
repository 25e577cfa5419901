"""Losses of a residual, which is a prediction minus its target. Each works element by element."""

from collections.abc import Callable
from typing import Literal

import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

Residuals = Float[Array, "*value"]
Loss = Callable[[Array], Array]
OwnLoss = Callable[[Array, Array], Array]
"""From predictions and targets to the loss of each, as the losses of optax are called."""
LossName = Literal["squared", "absolute", "huber", "cauchy"]


def _cauchy(residual: Residuals) -> Residuals:
    return jnp.log1p(jnp.square(residual))


LOSSES: dict[str, Loss] = {
    "squared": jnp.square,
    "absolute": jnp.abs,
    "huber": optax.huber_loss,
    "cauchy": _cauchy,
}
"""The built-in losses. Huber's and Cauchy's are quadratic for residuals well below 1."""
