"""Cutting the training pairs into batches, once for all epochs.

A tower costs far more than a dot product, and many pairs share a user or a service. So a batch lists its
distinct users and services, each of which passes its tower once, and its pairs point into those lists.
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jqsp_jax.core.column_names import SIDES, Side
from jqsp_jax.graph import padded
from jqsp_jax.models.two_tower.presets import Preset

# The default batch size. Both values are tuned choices.
_BATCHES_PER_EPOCH = 16
_MAX_DEFAULT_BATCH = 65_536


class TowerPairs(NamedTuple):
    """Pairs and their scaled values. Padding has the weight 0, and every real pair the weight 1."""

    user: Int[np.ndarray, "*batch pair"]
    service: Int[np.ndarray, "*batch pair"]
    target: Float[np.ndarray, "*batch pair"]
    weight: Float[np.ndarray, "*batch pair"]

    def take(self, rows: np.ndarray) -> "TowerPairs":
        """Selects pairs by their rows, or by a mask."""
        return TowerPairs(*(column[rows] for column in self))


class TowerBatches(NamedTuple):
    """All batches, with one row for each.

    Attributes:
        nodes: The distinct users, and the distinct services, of each batch.
        pairs: The pairs of each batch. Their `user` and `service` are positions in `nodes`.
    """

    nodes: dict[Side, Int[np.ndarray, "batch distinct"]]
    pairs: TowerPairs


def shuffled_batches(pairs: TowerPairs, service_count: int, preset: Preset, seed: int) -> TowerBatches:
    """Shuffles the training pairs, and cuts them into batches of the size that `preset` asks for."""
    count = len(pairs.target)
    random = np.random.default_rng(seed)
    pairs = pairs.take(random.permutation(count))
    if preset.group_by_service:  # so that an epoch runs each service's text through the CNN about once
        place_of_service = random.permutation(service_count)
        pairs = pairs.take(place_of_service[pairs.service].argsort(kind="stable"))
    size = preset.batch or min(math.ceil(count / _BATCHES_PER_EPOCH), _MAX_DEFAULT_BATCH)
    return cut_batches(pairs, min(size, count))


def cut_batches(pairs: TowerPairs, size: int) -> TowerBatches:
    """Cuts `pairs`, in their order, into batches of `size`. The last batch is padded."""
    count = math.ceil(len(pairs.target) / size)
    batched = TowerPairs(*(padded(column, count * size).reshape(count, size) for column in pairs))
    nodes = {}
    positions = {}
    for side in SIDES:
        uniques = [np.unique_inverse(batch) for batch in getattr(batched, side)]
        most = max(len(unique.values) for unique in uniques)
        nodes[side] = np.stack([padded(unique.values, most) for unique in uniques]).astype(np.int32)
        positions[side] = np.stack([unique.inverse_indices for unique in uniques]).astype(np.int32)
    return TowerBatches(nodes, batched._replace(user=positions["user"], service=positions["service"]))
