"""A mixture of logistic distributions, as the output of a network."""

from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

_NARROWEST = 0.004  # repeated values would otherwise drive a scale to 0 and the likelihood to infinity
_BISECTIONS = 22
_NODES = 25

Values = Float[Array, "*pair attribute"]
Bound = Float[Array, " attribute"]
Components = Float[Array, "3 component *pair attribute"]
"""Weights, locations and scales."""


class Mixture(NamedTuple):
    """One distribution per pair and attribute.

    Methods that take `low` and `high` move the mass beyond a bound onto it. That is how values pile up
    at a time-out, or at a reliability of 1.
    """

    log_weight: Float[Array, "*pair attribute component"]
    location: Float[Array, "*pair attribute component"]
    scale: Float[Array, "*pair attribute component"]

    def log_likelihood(self, value: Values, low: Bound, high: Bound) -> Values:
        z = (value[..., None] - self.location) / self.scale
        below = jax.nn.log_sigmoid(z)
        above = below - z
        at_low, at_high = (value <= low)[..., None], (value >= high)[..., None]
        terms = jnp.where(at_low, below, jnp.where(at_high, above, below + above - jnp.log(self.scale)))
        return jax.nn.logsumexp(self.log_weight + terms, axis=-1)

    def cdf(self, value: Values) -> Values:
        return _cdf(self._components(), value)

    def quantile(self, chance: Float[Array, " #attribute"], low: Bound, high: Bound) -> Values:
        components = self._components()

        def halve(_: Array | int, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
            start, width = bracket
            middle = start + width / 2
            return jnp.where(_cdf(components, middle) < chance, middle, start), width / 2

        # Starting outside the bounds lets the result land exactly on one.
        bracket = jnp.broadcast_to(low - 0.01, self.location.shape[:-1]), high - low + 0.02
        return jnp.clip(jax.lax.fori_loop(0, _BISECTIONS, halve, bracket)[0], low, high)

    def expectation(self, function: Callable[[Array], Array], low: Bound, high: Bound) -> Values:
        """The mean of `function(value)`, by the trapezoid rule on each component."""
        z = jnp.linspace(-9, 9, _NODES, dtype=self.scale.dtype)
        density = jax.nn.sigmoid(z) * jax.nn.sigmoid(-z)
        weight, location, scale = self._components()

        def add(total: Array, node: tuple[Array, Array]) -> tuple[Array, None]:
            return total + node[1] * function(jnp.clip(location + scale * node[0], low, high)), None

        means, _ = jax.lax.scan(add, jnp.zeros_like(location), (z, density / density.sum()))
        return jnp.sum(means * weight, axis=0)

    def _components(self) -> Components:
        parts = jnp.exp(self.log_weight), self.location, self.scale
        return jnp.moveaxis(jnp.stack(parts), -1, 1)


def _cdf(components: Components, value: Array) -> Array:
    # Written out, the terms fuse into one loop over the pairs, which is ten times as fast on a CPU.
    terms = zip(*components, strict=True)
    return sum((w * jax.nn.sigmoid((value - at) / scale) for w, at, scale in terms), jnp.zeros_like(value))


def pool(members: Mixture) -> Mixture:
    """The mixture that gives equal weight to each member of an ensemble, stacked along the first axis."""
    log_weight, location, scale = (jnp.concatenate(jnp.unstack(part), axis=-1) for part in members)
    return Mixture(log_weight - jnp.log(len(members.scale)), location, scale)


class MixtureHead(nn.Module):
    """Turns a pair's state into a `Mixture` that starts out spread around `base`."""

    components: int = 8

    @nn.compact
    def __call__(self, state: Float[Array, "pair width"], base: Float[Array, "pair attribute"]) -> Mixture:
        outputs = nn.Dense(3 * base.shape[1] * self.components, kernel_init=nn.initializers.normal(0.01))(
            state
        )
        logit, offset, log_scale = jnp.unstack(outputs.reshape(len(base), 3, -1, self.components), axis=1)
        start = base[..., None] + jnp.linspace(-0.3, 0.6, self.components, dtype=base.dtype)
        return Mixture(nn.log_softmax(logit), start + offset, _NARROWEST + jnp.exp(log_scale - 1.5))
