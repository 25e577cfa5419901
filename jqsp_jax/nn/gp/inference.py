"""Exact inference in a Gaussian process, with Student-t noise by expectation maximisation.

The formulas are those of Rasmussen and Williams, Gaussian Processes for Machine Learning (2006), chapters 2
and 5. They need float64.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Bool, Float, Int

from jqsp_jax.nn.gp.kernel import AnyArray, Covariance


class Observations(NamedTuple):
    """The measured pairs, padded to a fixed number.

    Attributes:
        value: The standardised values; 0 for padding.
        is_real: False for padding.
        reverse: The row of the pair that joins the same nodes the other way round, or else the pair's own.
    """

    value: Float[AnyArray, " pair"]
    is_real: Bool[AnyArray, " pair"]
    reverse: Int[AnyArray, " pair"]


class Posterior(NamedTuple):
    """All that predictions need from the observations.

    Attributes:
        precision: The inverse of their covariance matrix, with zeros for padding.
        weights: The precision times the values.
    """

    precision: Float[Array, "pair pair"]
    weights: Float[Array, " pair"]


class Normal(NamedTuple):
    """A normal distribution for each pair."""

    mean: Float[AnyArray, " pair"]
    variance: Float[AnyArray, " pair"]


def condition(covariance: Covariance, observed: Observations) -> tuple[Float[Array, ""], Posterior]:
    """Returns the negative log marginal likelihood, without its constant, and the posterior.

    Only the likelihood has a gradient.
    """
    both_real = observed.is_real[:, None] & observed.is_real[None]
    identity = jnp.eye(len(both_real))
    total = covariance.signal + covariance.link_noise + jnp.diag(covariance.own_noise)
    total = jnp.where(both_real, total, identity)

    fixed = jax.lax.stop_gradient(total)
    factor = jax.lax.linalg.cholesky(fixed, symmetrize_input=False)
    precision = cho_solve((factor, True), identity) * both_real
    weights = precision @ observed.value
    loss = weights @ observed.value / 2 + jnp.log(jnp.diag(factor)).sum()
    # This term is 0, and has the loss's gradient. That is far cheaper than differentiating the factorisation.
    slope = jnp.vdot(precision - jnp.outer(weights, weights), total - fixed) / 2
    return loss + slope, Posterior(precision, weights)


def predict(posterior: Posterior, with_observed: Covariance, with_themselves: Covariance) -> Normal:
    """Predicts pairs from their covariance with the observations, and with themselves."""
    cross = with_observed.signal + with_observed.link_noise
    prior = jnp.diag(with_themselves.signal) + _noise_variance(with_themselves)
    explained = jnp.sum((cross @ posterior.precision) * cross, axis=1)
    return Normal(cross @ posterior.weights, jnp.maximum(prior - explained, with_themselves.own_noise))


def leave_one_out(
    posterior: Posterior,
    covariance: Covariance,
    observed: Observations,
    noise_scale: Float[AnyArray, " pair"],
) -> Normal:
    """Predicts each observed pair from all others but its reverse, in closed form."""
    own = jnp.arange(len(observed.value))
    diagonal = jnp.where(observed.is_real, jnp.diag(posterior.precision), 1)
    reverse_diagonal = diagonal[observed.reverse]
    coupling = jnp.where(observed.reverse == own, 0, posterior.precision[own, observed.reverse])
    determinant = diagonal * reverse_diagonal - jnp.square(coupling)
    error = (
        reverse_diagonal * posterior.weights - coupling * posterior.weights[observed.reverse]
    ) / determinant
    # A pair's noise scale comes from its own value, so it is set back to that of an unseen pair.
    noise = _noise_variance(covariance)
    variance = jnp.maximum(reverse_diagonal / determinant - noise, 0) + noise / noise_scale
    return Normal(observed.value - error, variance)


def new_noise_scales(
    posterior: Posterior,
    covariance: Covariance,
    observed: Observations,
    noise_scale: Float[AnyArray, " pair"],
    freedom: Float[AnyArray, ""] | float,
) -> Float[Array, " pair"]:
    """One step of expectation maximisation: a pair that the others cannot explain gets more noise.

    Args:
        posterior: The posterior under the present scales.
        covariance: That of the observations under these scales.
        observed: The observations.
        noise_scale: The present scales.
        freedom: The degrees of freedom of the Student-t noise. Fewer mean heavier tails.

    Returns:
        The new scales. Both directions of a link get the same one.
    """
    own = jnp.arange(len(observed.value))
    reverse = observed.reverse
    noise = _noise_variance(covariance)
    shared = jnp.where(reverse == own, 0, covariance.link_noise[own, reverse])
    diagonal = jnp.diag(posterior.precision)

    mean = noise * posterior.weights + shared * posterior.weights[reverse]
    explained = noise**2 * diagonal + shared**2 * diagonal[reverse]
    explained += 2 * noise * shared * posterior.precision[own, reverse]
    relative_square = (jnp.square(mean) + noise - explained) * noise_scale / noise
    of_link = (relative_square + relative_square[reverse]) / 2
    return jnp.where(observed.is_real, (freedom + of_link) / (freedom + 1), 1)


def _noise_variance(covariance: Covariance) -> Float[Array, " pair"]:
    return jnp.diag(covariance.link_noise) + covariance.own_noise
