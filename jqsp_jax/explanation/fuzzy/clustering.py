"""Fuzzy c-means, which places the rules."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jqsp_jax.graph.padding import padded, padded_size
from jqsp_jax.training.float64 import in_float64

_MAX_ITERATIONS = 100
_TOLERANCE = 1e-4  # in standard deviations of the inputs
_MIN_VARIANCE = 1e-6  # an input that is constant in a cluster would give a Gaussian of no width
_MIN_SQUARED_DISTANCE = 1e-12  # a point that lies on a centre would give log(0)
_TINY = 1e-300  # keeps a sum of weights above 0


class Clusters(NamedTuple):
    """The clusters, in rising order of their centre's first coordinate."""

    centres: Float[np.ndarray, "rule input"]
    variances: Float[np.ndarray, "rule input"]

    def widths(self, factor: float) -> Float[np.ndarray, "rule input"]:
        """Returns the variances of the rules' Gaussians: those of the clusters, times `factor`."""
        return np.asarray(np.maximum(factor * self.variances, _MIN_VARIANCE))


def starting_centres(
    points: Float[np.ndarray, "row input"], count: int, seed: int
) -> Float[np.ndarray, "rule input"]:
    """Draws `count` rows by k-means++: in proportion to their squared distance from the earlier ones."""
    random = np.random.default_rng(seed)
    chosen = [int(random.integers(len(points)))]
    nearest = np.full(len(points), np.inf)
    while len(chosen) < count:
        nearest = np.minimum(nearest, np.square(points - points[chosen[-1]]).sum(axis=1))
        odds = nearest + _TINY  # standardising can merge rows that differed by rounding
        chosen.append(random.choice(len(points), p=odds / odds.sum()))
    return points[chosen]


def cluster(
    points: Float[np.ndarray, "row input"],
    start: Float[np.ndarray, "rule input"],
    fuzzifier: float,
    tolerance: float = _TOLERANCE,
) -> Clusters:
    """Runs fuzzy c-means from the centres `start`, until no coordinate moves by `tolerance`."""
    size = padded_size(len(points))
    is_real = np.arange(size) < len(points)
    found = _c_means(padded(points, size), is_real, start, fuzzifier, tolerance)
    centres, variances = map(np.asarray, found)
    order = np.argsort(centres[:, 0], kind="stable")
    return Clusters(centres[order], variances[order])


def memberships(
    points: Float[Array, "row input"], centres: Float[Array, "rule input"], fuzzifier: float
) -> Float[Array, "row rule"]:
    """Computes each row's membership in each cluster, in proportion to distance^(-2 / (fuzzifier - 1))."""
    # The power overflows when the fuzzifier is near 1, and a softmax of its logarithm does not.
    distances = jnp.maximum(jnp.square(points[:, None] - centres).sum(axis=-1), _MIN_SQUARED_DISTANCE)
    return jax.nn.softmax(-jnp.log(distances) / (fuzzifier - 1))


@in_float64
@jax.jit
def _c_means(
    points: Array, is_real: Array, start: Array, fuzzifier: float, tolerance: float
) -> tuple[Array, Array]:
    """Returns the centres and variances of the clusters. Rows where `is_real` is false are padding."""

    def row_weights(centres: Array, power: float) -> Array:
        weights = jnp.where(is_real[:, None], memberships(points, centres, fuzzifier) ** power, 0.0)
        return weights / jnp.maximum(weights.sum(axis=0), _TINY)

    def is_moving(state: tuple[Array, Array, int]) -> Array:
        _, movement, iteration = state
        return (movement >= tolerance) & (iteration < _MAX_ITERATIONS)

    def move(state: tuple[Array, Array, int]) -> tuple[Array, Array, int]:
        centres, _, iteration = state
        moved = row_weights(centres, fuzzifier).T @ points
        return moved, jnp.abs(moved - centres).max(), iteration + 1

    centres, _, _ = jax.lax.while_loop(is_moving, move, (start, jnp.asarray(jnp.inf), 0))
    variances = (row_weights(centres, 1.0)[..., None] * jnp.square(points[:, None] - centres)).sum(axis=0)
    return centres, variances
