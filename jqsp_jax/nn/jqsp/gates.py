"""Hard-concrete gates, which make an L0 penalty differentiable (Louizos, Welling and Kingma, 2018)."""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

TEMPERATURE, LOW, HIGH = 2 / 3, -0.1, 1.1
LIMIT = math.log(100)
"""Training keeps each `log_alpha` within this distance of 0, so that a gate can still change its mind."""


def gate(
    log_alpha: Float[Array, "*gate"], uniform: Float[Array, "*gate"] | None = None
) -> Float[Array, "*gate"]:
    """The gates' values in [0, 1]: a draw if `uniform` noise is given, and otherwise those for prediction."""
    logit = log_alpha if uniform is None else (jax.scipy.special.logit(uniform) + log_alpha) / TEMPERATURE
    return jnp.clip(nn.sigmoid(logit) * (HIGH - LOW) + LOW, 0, 1)


def open_probability(log_alpha: Float[Array, "*gate"]) -> Float[Array, "*gate"]:
    """The chance that a drawn gate is above 0."""
    return nn.sigmoid(log_alpha - TEMPERATURE * math.log(-LOW / HIGH))


class HardConcrete(nn.Module):
    """Multiplies each row of a weight array by a gate of its own. Training draws from the "noise" stream."""

    @nn.compact
    def __call__(
        self, weights: Float[Array, "*row width"], *, train: bool = False
    ) -> Float[Array, "*row width"]:
        shape = weights.shape[:-1]
        log_alpha = self.param("log_alpha", nn.initializers.normal(0.01), shape)
        if not train:
            return weights * gate(log_alpha)[..., None]
        uniform = jax.random.uniform(self.make_rng("noise"), shape, log_alpha.dtype, 1e-6, 1 - 1e-6)
        return weights * gate(log_alpha, uniform)[..., None]


def is_gate(params: Any) -> Any:
    """A tree like `params` that is true at the parameters of gates, as optax takes masks."""
    return jax.tree.map_with_path(lambda path, _: path[-1].key == "log_alpha", params)


def l0_penalty(params: Any) -> Float[Array, ""]:
    """The expected share of open gates in `params`; 0 if it has none."""
    log_alpha = _log_alphas(params)
    return open_probability(log_alpha).sum() / max(log_alpha.size, 1)


def closed_share(params: Any) -> Float[Array, ""]:
    """The share of the gates in `params` that are exactly 0 at prediction; 0 if it has none."""
    log_alpha = _log_alphas(params)
    return (gate(log_alpha) == 0).sum() / max(log_alpha.size, 1)


def _log_alphas(params: Any) -> Array:
    leaves = zip(jax.tree.leaves(params), jax.tree.leaves(is_gate(params)), strict=True)
    return jnp.concatenate([jnp.zeros(0), *(leaf.ravel() for leaf, gated in leaves if gated)])
