"""Which parts are worth their cost. `docs/jqsp-plus.md` states these rules. Their numbers are tuned."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.scale import Scale
from jqsp_jax.models.pool.parts import PartFit
from jqsp_jax.models.pool.scaling import standardise


class _Limits(NamedTuple):
    """Numbers of pairs.

    Attributes:
        network_never: Up to here the network takes most of the time, and adds little.
        network_always: Above this it is trained whatever the other parts achieve.
        others: Above this the Gaussian process and the coordinates take too long.
    """

    network_never: int
    network_always: int
    others: int


_LIMITS = {
    "quick": _Limits(network_never=1000, network_always=3000, others=3000),
    "standard": _Limits(network_never=500, network_always=3000, others=12_000),
    "best": _Limits(network_never=200, network_always=200, others=50_000),
}
_MESH_FACTOR = 5  # coordinates are at their best on a mesh, so there they may take longer
_SMALL_LOG_ERROR = 0.15


def wants_other_parts(data: Measurements, effort: str) -> bool:
    """Whether to fit the Gaussian process and the coordinates."""
    return len(data) <= _LIMITS[effort].others * (_MESH_FACTOR if data.schema.mesh else 1)


def wants_network(data: Measurements, effort: str, scale: Scale, others: Iterable[PartFit]) -> bool:
    """Whether to train the network. On data of middle size it is skipped if the others leave little error."""
    limits = _LIMITS[effort]
    if not limits.network_never < len(data) <= limits.network_always:
        return len(data) > limits.network_always
    values = standardise(scale, data.values)
    log_errors = (scale.spread * np.min([fit.errors(values) for fit in others], axis=0))[scale.log]
    return not len(log_errors) or bool(log_errors.max() > _SMALL_LOG_ERROR)
