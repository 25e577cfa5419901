"""From the pooled distribution of the parts to medians, means and intervals in the caller's units."""

import math
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jqsp_jax.core.column_names import SIDES
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.scale import Scale
from jqsp_jax.graph.padding import in_chunks
from jqsp_jax.models.batches import in_batches
from jqsp_jax.models.interface import Forecast, Rows, Values
from jqsp_jax.models.pool.parts import Part
from jqsp_jax.models.pool.scaling import Bounds, is_bounded, standardise_bounds, to_caller_units
from jqsp_jax.models.pool.weighting import pooled
from jqsp_jax.nn.mixture import Mixture

PAIRS_PER_CHUNK = 1024
_PAIRS_PER_SMALL_CHUNK = 128
_MOST_PAIRS_FOR_SMALL_CHUNKS = 50_000
THREADS = min(os.cpu_count() or 1, 8)
_PAIRS_PER_BATCH = 64 * PAIRS_PER_CHUNK
_MEAN_REACH = 0.5  # how far above its median a pair's values count towards its mean, at the least


def chunk_size(data: Measurements) -> int:
    """How many pairs to predict at once. In a small network, a full chunk would be mostly padding.

    Only measured nodes count, so that a newcomer never changes the size.
    """
    possible_pairs = math.prod(int(np.count_nonzero(~data.cold(side))) for side in SIDES)
    return _PAIRS_PER_SMALL_CHUNK if possible_pairs <= _MOST_PAIRS_FOR_SMALL_CHUNKS else PAIRS_PER_CHUNK


@dataclass(frozen=True, eq=False)
class Pool:
    """Fitted parts, with all that turns their distributions into predictions.

    Attributes:
        parts: The parts by name.
        weights: Each part's weight for each attribute.
        scale: The scale of the parts' values.
        bounds: The limits of all predictions.
        chunk: How many pairs to summarise at once.
    """

    parts: Mapping[str, Part]
    weights: Mapping[str, Float[np.ndarray, " attribute"]]
    scale: Scale
    bounds: Bounds
    chunk: int = PAIRS_PER_CHUNK

    def predict(self, user: Rows, service: Rows) -> Values:
        """Gives the point predictions."""
        return np.concatenate([self.points(mixture) for mixture in self._mixtures(user, service)])

    def forecast(self, user: Rows, service: Rows, level: Float[np.ndarray, " attribute"]) -> Forecast:
        """Gives the points, the means, and the central intervals that hold `level` of each distribution."""
        most = self.scale.transform(self.scale.most).astype(np.float32)
        summarise = partial(_point_mean_and_interval, level=level, most=most)
        batches = [self.summarise(summarise, mixture) for mixture in self._mixtures(user, service)]
        columns = (np.concatenate(column) for column in zip(*batches, strict=True))
        return Forecast(*(to_caller_units(self.scale, self.bounds, column) for column in columns))

    def points(self, mixture: Mixture) -> Values:
        """The point predictions of these distributions."""
        return to_caller_units(self.scale, self.bounds, self.summarise(_point_prediction, mixture))

    def summarise(self, function: Callable[..., Any], mixture: Mixture, *columns: np.ndarray) -> Any:
        """Computes `function(mixture, scale, bounds, *columns)`, a chunk of pairs at a time."""
        scale, bounds = jax.device_put((self.scale, standardise_bounds(self.scale, self.bounds)))

        def on_chunk(log_weight: Array, location: Array, spread: Array, *columns: np.ndarray) -> Any:
            return function(Mixture(log_weight, location, spread), scale, bounds, *columns)

        return in_chunks(on_chunk, *mixture, *columns, size=self.chunk, threads=THREADS)

    def _mixtures(self, user: Rows, service: Rows) -> Iterator[Mixture]:
        for batch in in_batches(len(user), _PAIRS_PER_BATCH):
            yield pooled(
                {name: part(user[batch], service[batch]) for name, part in self.parts.items()}, self.weights
            )


@jax.jit
def _point_prediction(mixture: Mixture, scale: Scale, bounds: Array) -> Array:
    """The median. A share or a rating gets the mean, as its median is nearly always one of a few values."""
    unwarp = partial(scale.unwarp, numpy=jnp)
    median = unwarp(mixture.quantile(jnp.array([0.5]), *bounds))
    bounded = is_bounded(scale)
    point: Array = jax.lax.cond(
        bounded.any(),
        lambda: jnp.where(bounded, mixture.expectation(unwarp, *bounds), median),
        lambda: median,
    )
    return point


@jax.jit
def _point_mean_and_interval(
    mixture: Mixture, scale: Scale, bounds: Array, level: Array, most: Array
) -> tuple[Array, Array, Array, Array]:
    unwarp = partial(scale.unwarp, numpy=jnp)
    median = mixture.quantile(jnp.array([0.5]), *bounds)
    low = unwarp(mixture.quantile((1 - level) / 2, *bounds))
    high = unwarp(mixture.quantile((1 + level) / 2, *bounds))
    # Nothing is known of the tail above the greatest measured value, and a heavy one would rule the mean.
    bounded = is_bounded(scale)[None]
    reach = jnp.where(bounded, jnp.inf, jnp.maximum(most[None], median + _MEAN_REACH))
    mean = mixture.expectation(lambda value: unwarp(jnp.minimum(value, reach[None])), *bounds)
    point = jnp.where(bounded, mean, unwarp(median))
    # A point that is a mean may lie outside the central interval, which then grows to hold it.
    return point, mean, jnp.minimum(low, point), jnp.maximum(high, point)
