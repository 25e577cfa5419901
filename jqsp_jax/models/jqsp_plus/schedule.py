"""The rules of thumb that fit the training of jqsp-plus to the size of the data.

The numbers here are tuned choices. They affect only new fits, so a model does not store them.
"""

import math

import jax
import numpy as np

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.graph.build import edge_ends
from jqsp_jax.graph.neighbourhoods import NeighbourhoodGraph
from jqsp_jax.models.jqsp_plus.task import TARGET_FRACTION
from jqsp_jax.training.schedule import TrainingSchedule

_WANTED_VALIDATION_PAIRS = 2000  # enough to calibrate coverage to about 1%
_MIN_VALIDATION_FRACTION = 0.04
_MAX_VALIDATION_FRACTION = 0.15
_MAX_VALIDATION_PAIRS = 30_000

_REFERENCE_VALUES = 100_000  # the size of data for which the setting `passes` holds as it is
_MAX_LENGTH = 3  # as a multiple of `passes`
_LEAST_GAIN = 0.02  # in log-likelihood per value, from doubling the number of steps
_MAX_PAIRS_TO_STRETCH = 350_000  # a stretched fit is no more work than `passes` epochs over this many pairs

_BATCH_PER_ROOT_OF_EDGES = 1.6
_MAX_BATCH = 2048
_MIN_BATCHES_IN_GRAPH = 8

_DEGREE_QUANTILE = 0.9
_WINDOW_STEP = 8  # window lengths are rounded, so that similar data sets share a compiled program
_ROUNDING = 1e-9  # an interpolated quantile may fall just short of a whole number

_MIN_VALIDATIONS = 3
_ROUNDS_PER_VALIDATION = 8
_MAX_VALIDATIONS = 20
_PATIENCE = 6  # validations with no new best
_AVERAGING_WINDOWS = 30  # the moving average of the weights spans about 1/30 of all steps


def validation_fraction(n_pairs: int) -> float:
    """The fraction of pairs to hold out: enough for calibration, if the data can spare them."""
    wanted = max(_WANTED_VALIDATION_PAIRS / n_pairs, _MIN_VALIDATION_FRACTION)
    return min(wanted, _MAX_VALIDATION_FRACTION, _MAX_VALIDATION_PAIRS / n_pairs)


def batch_size(n_edges: int) -> int:
    """A power of two that grows with the square root of the graph's size, within two upper limits."""
    power_of_two: int = 2 ** round(math.log2(_BATCH_PER_ROOT_OF_EDGES * math.sqrt(n_edges)))
    return min(power_of_two, _MAX_BATCH, n_edges // _MIN_BATCHES_IN_GRAPH)


def raters_in_training(graph: NeighbourhoodGraph, raters: int) -> int:
    """Shortens the window of raters to what most edges can fill, which saves time on sparse data.

    No weight depends on a window's length, so predictions still use the full length.
    """
    graph = jax.device_get(graph)
    _, service_of_edge = edge_ends(graph)
    high_degree = np.quantile(graph.sides["service"]["degree"][service_of_edge], _DEGREE_QUANTILE)
    next_multiple = _WINDOW_STEP * (math.floor(high_degree / _WINDOW_STEP + _ROUNDING) + 1)
    return min(raters, next_multiple)


def training_schedule(
    data: Measurements, passes: float, steps_per_round: int, *, may_stretch: bool
) -> TrainingSchedule:
    """Plans a fit. Less data starts with more passes, and the validation curve then decides."""
    n_values = np.count_nonzero(~np.isnan(data.values), axis=0).max()
    length = min(_MAX_LENGTH, math.sqrt(_REFERENCE_VALUES / n_values))
    longest = min(_MAX_LENGTH, _MAX_PAIRS_TO_STRETCH / len(data)) if may_stretch else length
    rounds = math.ceil(passes * length / TARGET_FRACTION)
    return TrainingSchedule(
        rounds,
        validations=min(_MAX_VALIDATIONS, _MIN_VALIDATIONS + rounds // _ROUNDS_PER_VALIDATION),
        patience=_PATIENCE,
        averaging=1 - min(1, _AVERAGING_WINDOWS / (rounds * steps_per_round)),
        steps_per_round=steps_per_round,
        stretch=max(1, longest / length),
        least_gain=_LEAST_GAIN,
    )
