"""The learning-rate schedule."""

import jax.numpy as jnp
import optax
from jax.typing import ArrayLike


def cosine(peak: float, steps: ArrayLike, warm_up: float = 0.0, floor: float = 0.0) -> optax.Schedule:
    """Rises over the share `warm_up` of the steps, and falls along a cosine to `floor * peak`.

    Unlike optax's schedules it takes a traced length, so a fit of another length compiles nothing.
    """

    def rate(step: ArrayLike) -> ArrayLike:
        rise = jnp.minimum(1.0, (step + 1) / (warm_up * steps + 1))
        fall = (1 + jnp.cos(jnp.pi * jnp.minimum(1.0, step / steps))) / 2
        return peak * rise * (floor + (1 - floor) * fall)

    return rate
