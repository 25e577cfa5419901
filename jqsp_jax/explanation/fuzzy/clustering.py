"""Fuzzy c-means, which places the rules."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jqsp_jax.explanation.fuzzy.float64 import in_float64
from jqsp_jax.graph.build import padded, padded_size

_ROUNDS = 100
_SETTLED = 1e-4
_TINY = 1e-300


class Clusters(NamedTuple):
    """The clusters, in rising order of their centre's first coordinate."""

    centres: Float[np.ndarray, "rule input"]
    variances: Float[np.ndarray, "rule input"]

    def widths(self, factor: float) -> Float[np.ndarray, "rule input"]:
        """The variances of the rules' Gaussians. The floor serves an input that is constant in a cluster."""
        return np.asarray(np.maximum(factor * self.variances, 1e-6))


def starting_centres(
    points: Float[np.ndarray, "row input"], count: int, seed: int
) -> Float[np.ndarray, "rule input"]:
    """k-means++: each next centre is drawn in proportion to its squared distance from those before it."""
    random = np.random.default_rng(seed)
    chosen, nearest = [int(random.integers(len(points)))], np.full(len(points), np.inf)
    while len(chosen) < count:
        nearest = np.minimum(nearest, np.square(points - points[chosen[-1]]).sum(axis=1))
        odds = nearest + _TINY  # standardising can merge rows that differed by rounding
        chosen.append(random.choice(len(points), p=odds / odds.sum()))
    return points[chosen]


def cluster(
    points: Float[np.ndarray, "row input"],
    start: Float[np.ndarray, "rule input"],
    fuzzifier: float,
    tolerance: float = _SETTLED,
) -> Clusters:
    """Moves the centres from `start` until no coordinate moves by `tolerance`."""
    size = padded_size(len(points))
    real = np.arange(size) < len(points)
    centres, variances = map(np.asarray, _c_means(padded(points, size), real, start, fuzzifier, tolerance))
    order = np.argsort(centres[:, 0], kind="stable")
    return Clusters(centres[order], variances[order])


def memberships(
    points: Float[Array, "row input"], centres: Float[Array, "rule input"], fuzzifier: float
) -> Float[Array, "row rule"]:
    """In proportion to distance^(-2 / (m - 1)); through logs, since that power overflows as m nears 1."""
    distances = jnp.maximum(jnp.square(points[:, None] - centres).sum(axis=-1), 1e-12)
    return jax.nn.softmax(-jnp.log(distances) / (fuzzifier - 1))


@in_float64
@jax.jit
def _c_means(
    points: Array, real: Array, start: Array, fuzzifier: float, tolerance: float
) -> tuple[Array, Array]:
    def shares(centres: Array, power: float) -> Array:
        weights = jnp.where(real[:, None], memberships(points, centres, fuzzifier) ** power, 0.0)
        return weights / jnp.maximum(weights.sum(axis=0), _TINY)

    def move(state: tuple[Array, Array, int]) -> tuple[Array, Array, int]:
        centres, _, rounds = state
        moved = shares(centres, fuzzifier).T @ points
        return moved, jnp.abs(moved - centres).max(), rounds + 1

    centres, _, _ = jax.lax.while_loop(
        lambda state: (state[1] >= tolerance) & (state[2] < _ROUNDS), move, (start, jnp.asarray(jnp.inf), 0)
    )
    variances = (shares(centres, 1.0)[..., None] * jnp.square(points[:, None] - centres)).sum(axis=0)
    return centres, variances
