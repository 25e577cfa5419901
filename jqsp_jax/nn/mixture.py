"""A mixture of logistic distributions, which is the form of every predicted distribution."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

_BISECTIONS = 22  # which leave 2**-22 of the range, close to the precision of float32
_BRACKET_MARGIN = 0.01  # a search that starts outside the bounds can end exactly on one
_QUADRATURE_POINTS = 25
_QUADRATURE_REACH = 9  # in scales; each tail beyond it holds about 0.01% of a logistic distribution

PerValue = Float[Array, "*pair attribute"]
PerComponent = Float[Array | np.ndarray, "*pair attribute component"]
Bound = Float[Array, " attribute"]
StackedComponents = Float[Array, "3 component *pair attribute"]
"""Weights, locations and scales."""


class Mixture(NamedTuple):
    """A mixture of logistic distributions for each pair and attribute.

    Its cumulative distribution function is `F(x) = Σ_k weight_k * sigmoid((x - location_k) / scale_k)`.

    The methods that take `low` and `high` treat it as *censored*: all probability beyond a bound lies on
    that bound. This is how real values pile up at a time-out, or at a reliability of 1.

    Attributes:
        log_weight: The logarithm of each component's weight. The weights add up to 1.
        location: Each component's median.
        scale: Each component's scale, which is positive.

    Examples:
        >>> import jax.numpy as jnp
        >>> from jqsp_jax.nn import Mixture
        >>> standard = Mixture(jnp.zeros((1, 1)), location=jnp.zeros((1, 1)), scale=jnp.ones((1, 1)))
        >>> standard.cdf(jnp.zeros(1)).tolist()
        [0.5]
    """

    log_weight: PerComponent
    location: PerComponent
    scale: PerComponent

    def log_likelihood(self, value: PerValue, low: Bound, high: Bound) -> PerValue:
        """Computes the censored log-likelihood, as in a Tobit model.

        Args:
            value: The measured values.
            low: The lower bound of each attribute.
            high: The upper bound of each attribute.

        Returns:
            The logarithm of `F(value)` for a value on the lower bound, of `1 - F(value)` for one on the upper
            bound, and of the density for one between them.
        """
        z = (value[..., None] - self.location) / self.scale
        log_below = jax.nn.log_sigmoid(z)
        log_above = log_below - z
        at_low = (value <= _like(value, low))[..., None]
        at_high = (value >= _like(value, high))[..., None]
        log_density = log_below + log_above - jnp.log(self.scale)
        terms = jnp.where(at_low, log_below, jnp.where(at_high, log_above, log_density))
        return jax.nn.logsumexp(self.log_weight + terms, axis=-1)

    def cdf(self, value: PerValue) -> PerValue:
        """Computes the cumulative distribution function, without censoring.

        Args:
            value: Where to evaluate it.

        Returns:
            The probability of `value` or less.
        """
        return _cdf(self._stacked(), value)

    def quantile(self, chance: Float[Array, " #attribute"], low: Bound, high: Bound) -> PerValue:
        """Finds a quantile by bisection.

        Args:
            chance: The probability below the quantile, for each attribute or for all. 0.5 gives the median.
            low: The lower bound of each attribute.
            high: The upper bound of each attribute.

        Returns:
            The quantile, which lies within the bounds.
        """
        components = self._stacked()
        start = jnp.broadcast_to(low - _BRACKET_MARGIN, self.location.shape[:-1])
        width = _like(start, high - low + 2 * _BRACKET_MARGIN)

        def halve(_: Array | int, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
            start, width = bracket
            middle = start + width / 2
            return jnp.where(_cdf(components, middle) < _like(middle, chance), middle, start), width / 2

        found, _ = jax.lax.fori_loop(0, _BISECTIONS, halve, (start, width))
        return _censor(found, low, high)

    def expectation(self, function: Callable[[Array], Array], low: Bound, high: Bound) -> PerValue:
        """Computes the mean of a function of the value, by the trapezoid rule on each component.

        Args:
            function: An elementwise function, such as the one that undoes a scale.
            low: The lower bound of each attribute.
            high: The upper bound of each attribute.

        Returns:
            The mean of `function(clip(value, low, high))`.
        """
        grid = jnp.linspace(-_QUADRATURE_REACH, _QUADRATURE_REACH, _QUADRATURE_POINTS, dtype=self.scale.dtype)
        density = jax.nn.sigmoid(grid) * jax.nn.sigmoid(-grid)
        weight, location, scale = self._stacked()

        def add_point(total: Array, point: tuple[Array, Array]) -> tuple[Array, None]:
            z, probability = point
            return total + probability * function(_censor(location + scale * z, low, high)), None

        means, _ = jax.lax.scan(add_point, jnp.zeros_like(location), (grid, density / density.sum()))
        return jnp.sum(means * weight, axis=0)

    def _stacked(self) -> StackedComponents:
        return jnp.moveaxis(jnp.stack([jnp.exp(self.log_weight), self.location, self.scale]), -1, 1)


def _like(values: Array, per_attribute: Array) -> Array:
    """Gives an array of one number per attribute as many axes as `values` has."""
    return jax.lax.broadcast_to_rank(per_attribute, values.ndim)


def _censor(values: Array, low: Array, high: Array) -> Array:
    return jnp.clip(values, _like(values, low), _like(values, high))


def _cdf(components: StackedComponents, value: Array) -> Array:
    # Written out, the terms fuse into one loop over the pairs, which is ten times as fast on a CPU.
    total = jnp.zeros_like(value)
    for weight, location, scale in zip(*components, strict=True):
        total += weight * jax.nn.sigmoid((value - location) / scale)
    return total


def average_mixtures(members: Mixture) -> Mixture:
    """Joins the mixtures of an ensemble, stacked along the first axis, into one with equal weight on each."""
    log_weight, location, scale = (jnp.concatenate(jnp.unstack(part), axis=-1) for part in members)
    return Mixture(log_weight - jnp.log(len(members.scale)), location, scale)
