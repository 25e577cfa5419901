"""Conformal calibration of the intervals.

A pool's own 90% interval may hold more or fewer than 90% of new values. So each held-out value gets a
conformity score: the lowest level at which the pool's interval holds it. To cover 90%, the model then asks
the pool for the level that is the 90% quantile of these scores.

The coverage is approximate, and not guaranteed as in the textbook method: the same pairs also choose some
weights, and a few uniform scores are added to theirs.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jqsp_jax.core.scale import Scale
from jqsp_jax.models.interface import Values
from jqsp_jax.models.pool.forecasting import Pool
from jqsp_jax.models.pool.scaling import standardise
from jqsp_jax.nn.mixture import Mixture

_TABLE_ROWS = 1001
# A pool that needs no calibration has uniform scores. Adding this many keeps the table sensible when
# held-out pairs are few. The number is a tuned choice.
_PRIOR_SCORES = 30

LevelTable = Float[np.ndarray, "level attribute"]
"""For evenly spaced coverages from 0 to 1, the level to ask of the pool."""


def calibrate(pool: Pool, held_out: Mixture, values: Values) -> LevelTable:
    """Makes the table from the pool's held-out predictions of these values."""
    scores = pool.summarise(_conformity_scores, held_out, standardise(pool.scale, values).astype(np.float32))
    prior = np.linspace(0, 1, _PRIOR_SCORES)
    coverages = np.linspace(0, 1, _TABLE_ROWS)
    return np.stack([np.nanquantile(np.append(column, prior), coverages) for column in scores.T], axis=1)


def calibrated_level(table: LevelTable, coverage: float) -> Float[np.ndarray, " attribute"]:
    """Looks up the level to ask of the pool, so that its intervals have this coverage."""
    coverages = np.linspace(0, 1, len(table))
    return np.array([np.interp(coverage, coverages, levels) for levels in table.T], np.float32)


@jax.jit
def _conformity_scores(mixture: Mixture, scale: Scale, bounds: Array, value: Array) -> Array:
    """The lowest level whose central interval holds each value: `|2 F(value) - 1|` inside the range.

    The distribution is censored, so an interval holds a value on a bound as soon as it reaches that bound.
    """
    low, high = bounds
    signed_level = 2 * mixture.cdf(value) - 1
    to_reach_up = jnp.where(value <= low, 0, signed_level)
    to_reach_down = jnp.where(value >= high, 0, -signed_level)
    return jnp.maximum(to_reach_up, to_reach_down).clip(0)
