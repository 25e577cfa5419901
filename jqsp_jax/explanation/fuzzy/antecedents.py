"""The IF parts: how strongly each rule fires, and the features in which the system is linear."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jqsp_jax.explanation.fuzzy.float64 import in_float64
from jqsp_jax.graph.padding import in_chunks

_CHUNK = 512


class Antecedents(NamedTuple):
    """A Gaussian per rule and input, in standard units. The widths are variances."""

    centres: Float[np.ndarray, "rule input"]
    widths: Float[np.ndarray, "rule input"]

    def firing(self, points: Float[np.ndarray, "row input"]) -> Float[np.ndarray, "row rule"]:
        """Each row sums to 1."""
        return np.asarray(in_chunks(lambda rows: _firing(rows, self), points, size=_CHUNK))

    def dictionary(self, points: Float[np.ndarray, "row input"]) -> Float[np.ndarray, "row term"]:
        """A row is [f₁·(1, x), f₂·(1, x), ...], where fₖ is the firing of rule k."""
        terms = self.firing(points)[:, :, None] * with_intercept(points)[:, None, :]
        return np.asarray(terms.reshape(len(points), -1))


def with_intercept(points: Float[np.ndarray, "row input"]) -> Float[np.ndarray, "row 1+input"]:
    return np.column_stack([np.ones(len(points)), points])


@in_float64
@jax.jit
def _firing(points: Float[Array, "row input"], rules: Antecedents) -> Float[Array, "row rule"]:
    # Far from every centre, a product of Gaussians would be 0 / 0. A softmax of their logs is not.
    distances = jnp.square(points[:, None] - rules.centres) / rules.widths
    return jax.nn.softmax(-distances.sum(axis=-1) / 2)
