"""Weights that maximise the likelihood of held-out values: of a pool's parts, and within one part."""

from collections.abc import Mapping
from functools import reduce

import jax
import numpy as np
from jaxtyping import Array, Float

from jqsp_jax.graph.padding import in_chunks
from jqsp_jax.models.interface import Rows, Values
from jqsp_jax.models.pool.parts import PartFit
from jqsp_jax.nn.mixture import Mixture

_ITERATIONS = 100
_MOST_PAIRS = 4096  # enough for a handful of weights
_PRIOR_PAIRS_PER_PART = 3.0

# The errors of a part that gives only a location and a deviation follow a mixture of these logistic
# distributions, in units of that deviation. The prior weights make a shape like Student's t.
_LOCATIONS = np.array([0.0, 0.0, 0.0, 0.0, 2.5, -2.5])
_SCALES = np.array([0.15, 0.45, 1.0, 3.0, 1.2, 1.2])
_PRIOR_PAIRS = np.array([1.0, 4.0, 3.0, 0.5, 0.5, 0.5])

ErrorShape = Float[np.ndarray, "3 attribute component"]
"""The log weights, the locations and the scales of a mixture, in units of a pair's deviation."""


def fit_error_shape(location: Values, deviation: Values, values: Values, bounds: np.ndarray) -> ErrorShape:
    """Fits the shape of the errors of held-out predictions, which may be skewed and have heavy tails."""
    rows = slice(None, None, 1 + len(values) // _MOST_PAIRS)
    n_attributes = values.shape[1]
    log_likelihoods = []
    for offset, scale in zip(_LOCATIONS, _SCALES, strict=True):
        alone = np.tile(np.reshape([0, offset, scale], (3, 1, 1)), (1, n_attributes, 1))
        component = with_error_shape(location[rows], deviation[rows], alone)
        log_likelihoods.append(log_likelihood(component, values[rows], bounds))
    weights = _mixing_weights(np.stack(log_likelihoods, axis=-1), _PRIOR_PAIRS)
    return np.stack(np.broadcast_arrays(np.log(weights), _LOCATIONS, _SCALES))


def with_error_shape(location: Values, deviation: Values, shape: ErrorShape) -> Mixture:
    """The distribution of pairs with these locations and deviations."""
    log_weight, offset, scale = shape
    arrays = log_weight, location[..., None] + deviation[..., None] * offset, deviation[..., None] * scale
    return Mixture(*(array.astype(np.float32) for array in np.broadcast_arrays(*arrays)))


def held_out_by_all(fits: Mapping[str, PartFit]) -> tuple[Rows, dict[str, Mixture]]:
    """The measured pairs that every part can predict without their values, and those predictions."""
    rows = reduce(np.intersect1d, (fit.rows for fit in fits.values()))
    return rows, {name: fit.held_out_at(rows) for name, fit in fits.items()}


def weigh(
    fits: Mapping[str, PartFit], values: Values, bounds: np.ndarray
) -> dict[str, Float[np.ndarray, " attribute"]]:
    """Weighs the parts by their held-out predictions (stacking). `values` are those of all measured pairs."""
    if len(fits) == 1:
        return {name: np.ones(values.shape[1]) for name in fits}
    rows, held_out = held_out_by_all(fits)
    log_likelihoods = np.stack(
        [log_likelihood(part, values[rows], bounds) for part in held_out.values()], axis=-1
    )
    enough = slice(None, None, 1 + len(rows) // _MOST_PAIRS)
    weights = _mixing_weights(log_likelihoods[enough], np.full(len(fits), _PRIOR_PAIRS_PER_PART))
    return dict(zip(fits, weights.T, strict=True))


def pooled(mixtures: Mapping[str, Mixture], weights: Mapping[str, np.ndarray]) -> Mixture:
    """Joins the parts' distributions into one."""
    weighted = [
        mixture._replace(log_weight=mixture.log_weight + np.log(weights[name], dtype=np.float32)[:, None])
        for name, mixture in mixtures.items()
    ]
    log_weight, location, scale = (np.concatenate(arrays, axis=-1) for arrays in zip(*weighted, strict=True))
    log_weight -= np.log(np.exp(log_weight).sum(axis=-1, keepdims=True))
    return Mixture(log_weight, location, scale)


def log_likelihood(mixture: Mixture, values: Values, bounds: np.ndarray) -> Values:
    """The censored log-likelihood of standardised values; NaN where there is no value."""

    def on_chunk(values: Values, *arrays: Array) -> Array:
        result: Array = _log_likelihood(Mixture(*arrays), values, *bounds)
        return result

    return np.asarray(in_chunks(on_chunk, values.astype(np.float32), *mixture, size=1024), float)


_log_likelihood = jax.jit(Mixture.log_likelihood)


def _mixing_weights(
    log_likelihoods: Float[np.ndarray, "pair attribute member"], prior_pairs: Float[np.ndarray, " member"]
) -> Float[np.ndarray, "attribute member"]:
    """Expectation maximisation with a Dirichlet prior, which keeps every weight above 0."""
    likelihoods = np.exp(log_likelihoods - log_likelihoods.max(axis=-1, keepdims=True))
    weights = np.tile(prior_pairs / prior_pairs.sum(), (log_likelihoods.shape[1], 1))
    for _ in range(_ITERATIONS):
        joint = likelihoods * weights
        counts = np.nansum(joint / joint.sum(axis=-1, keepdims=True), axis=0) + prior_pairs
        weights = counts / counts.sum(axis=-1, keepdims=True)
    return weights
