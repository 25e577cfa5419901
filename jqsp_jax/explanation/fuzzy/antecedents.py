"""The IF parts of the rules: their firing strengths, and the design matrix that follows from them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jqsp_jax.graph.padding import in_chunks
from jqsp_jax.training.float64 import in_float64

_ROWS_PER_CHUNK = 512  # rows are padded to this size, so that one compiled program serves every table


class Antecedents(NamedTuple):
    """A Gaussian membership function for each rule and input, on standardised inputs.

    Attributes:
        centres: The means of the Gaussians.
        widths: Their variances.
    """

    centres: Float[np.ndarray, "rule input"]
    widths: Float[np.ndarray, "rule input"]

    def firing(self, points: Float[np.ndarray, "row input"]) -> Float[np.ndarray, "row rule"]:
        """Computes the normalised firing strength of each rule. Each row sums to 1."""
        return np.asarray(in_chunks(lambda rows: _firing(rows, self), points, size=_ROWS_PER_CHUNK))

    def design_matrix(self, points: Float[np.ndarray, "row input"]) -> Float[np.ndarray, "row term"]:
        """Computes Φ, in which the model is linear: a row is [f₁·(1, x), f₂·(1, x), ...] for firing f."""
        terms = self.firing(points)[:, :, None] * with_intercept(points)[:, None, :]
        return np.asarray(terms.reshape(len(points), -1))


def with_intercept(points: Float[np.ndarray, "row input"]) -> Float[np.ndarray, "row 1+input"]:
    """Puts a column of ones before the inputs."""
    return np.column_stack([np.ones(len(points)), points])


@in_float64
@jax.jit
def _firing(points: Float[Array, "row input"], rules: Antecedents) -> Float[Array, "row rule"]:
    # Far from every centre, a product of Gaussians would be 0 / 0. A softmax of their logs is not.
    distances = jnp.square(points[:, None] - rules.centres) / rules.widths
    return jax.nn.softmax(-distances.sum(axis=-1) / 2)
