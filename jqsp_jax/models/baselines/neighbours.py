"""UPCC, IPCC and UIPCC (Zheng et al., 2011), as the official WS-DREAM benchmark computes them.

A prediction is a node's mean plus the deviations of its most similar peers. UPCC's peers are users and
IPCC's are services, so the code speaks of a *node* and of the *item* on the other side of its pair.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import combinations_with_replacement, pairwise
from typing import ClassVar

import numpy as np
from jaxtyping import Float, UInt32

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.errors import InputError
from jqsp_jax.models.baselines.means import NonParametric
from jqsp_jax.models.fallback import node_means, with_cold_fallback
from jqsp_jax.models.interface import Rows, Scorer, Values
from jqsp_jax.settings import require
from jqsp_jax.storage import Tree
from jqsp_jax.training.run import Fit, Run

Column = Float[np.ndarray, " pair"]

# Similarities are computed in float64 and kept in 32-bit fixed point. That halves the memory, and makes
# values that differ only by rounding into exact ties, which go to the lower index.
ONE = 2**31
_TILE = 384
_CACHED_CELLS = 2**16
_OFFICIAL_USER_WEIGHT = {"time": 0.1, "rate": 0.9}


def similarities(
    node: Rows, item: Rows, deviation: Column, shape: tuple[int, int]
) -> UInt32[np.ndarray, "node node"]:
    """Pearson similarity over shared items, in units of 1 / `ONE`.

    It is 0 where it would be negative, on the diagonal, and for nodes that share fewer than two items.
    """
    centred, measured = np.zeros(shape), np.zeros(shape)
    centred[node, item], measured[node, item] = deviation, 1
    squared, counted = np.square(centred), measured.astype(np.float32)
    similar = np.empty((shape[0], shape[0]), np.uint32)
    tiles = [slice(start, start + _TILE) for start in range(0, shape[0], _TILE)]
    for a, b in combinations_with_replacement(tiles, 2):
        product = np.maximum(centred[a] @ centred[b].T, 0) * (counted[a] @ counted[b].T > 1)
        norm = np.sqrt((squared[a] @ measured[b].T) * (measured[a] @ squared[b].T))
        # Where the norm is 0 so is the product.
        tile = np.rint(product * ONE / np.maximum(norm, np.finfo(float).tiny)).astype(np.uint32)
        similar[a, b], similar[b, a] = tile, tile.T
    np.fill_diagonal(similar, 0)
    return similar


def peer_scorer(
    node: Rows, item: Rows, value: Column, shape: tuple[int, int], neighbours: int
) -> Callable[[Rows, Rows], Column]:
    """Predicts one attribute for (node, item) pairs from the peers that have measured the item."""
    order = np.lexsort((node, item))
    order = order[~np.isnan(value[order])]
    node, item, value = node[order].astype(np.int64), item[order], value[order]
    means = np.nan_to_num(node_means(node, value[:, None], shape[0])[:, 0])
    # A node with constant values deviates only by rounding, which must not pass for a correlation.
    deviation = np.where(np.isclose(value, means[node], rtol=1e-12, atol=0), 0, value - means[node])
    similar = similarities(node, item, deviation, shape).ravel()
    starts = np.searchsorted(item, np.arange(shape[1] + 1))

    def score(asked_node: Rows, asked_item: Rows) -> Column:
        shift, row_start = np.zeros(len(asked_node)), asked_node.astype(np.int64)[:, None] * shape[0]
        by_item = np.argsort(asked_item, kind="stable")
        items, firsts = np.unique(asked_item[by_item], return_index=True)
        for one, (first, last) in zip(items, pairwise([*firsts, len(by_item)]), strict=True):
            peers = slice(starts[one], starts[one + 1])
            if count := peers.stop - peers.start:
                step = max(1, _CACHED_CELLS // count)
                for start in range(first, last, step):
                    rows = by_item[start : min(start + step, last)]
                    block = similar.take(row_start[rows] + node[peers])
                    shift[rows] = _mean_of_nearest(block, deviation[peers], neighbours)
        mean = means[asked_node]
        predicted: Column = mean + np.where(mean + shift > 0, shift, 0)
        return predicted

    return score


def _mean_of_nearest(
    similar: UInt32[np.ndarray, "pair peer"], deviation: Float[np.ndarray, " peer"], neighbours: int
) -> Column:
    # With each peer's place packed under its similarity, one partition selects and breaks ties.
    count = len(deviation)
    keys = (similar.astype(np.int64) << 31) | np.arange(count)[::-1]
    if count > neighbours:
        keys.partition(count - neighbours, axis=1)
    nearest = keys[:, -neighbours:]
    weight, place = nearest >> 31, nearest & (2**31 - 1)
    shift: Column = (weight * deviation[::-1][place]).sum(axis=1) / np.maximum(weight.sum(axis=1), 1)
    return shift


@dataclass(frozen=True)
class _Neighbourhood(NonParametric):
    """What the three share.

    Attributes:
        neighbours: How many peers a prediction rests on.
        max_gib: Data whose dense similarity matrices need more memory than this is refused.
    """

    neighbours: int = 10
    max_gib: float = 4.0
    sides: ClassVar[tuple[str, ...]]

    def __post_init__(self) -> None:
        require(self, positive="neighbours max_gib")

    def fit(self, data: Measurements, run: Run) -> Fit:
        if self._gib(data) > self.max_gib:
            raise self._refusal(data, f"the limit is {self.max_gib:g} GiB (the setting max_gib)")
        return Fit({})

    def update(self, state: Tree, data: Measurements) -> Tree:
        return self.fit(data, Run()).state

    def scorer(self, state: Tree, data: Measurements) -> Scorer:
        try:
            parts = {side: self._side_scorer(data, side) for side in self.sides}
        except MemoryError:
            raise self._refusal(data, "this machine cannot spare that") from None
        return with_cold_fallback(self._blend(parts, data), data)

    def _blend(self, parts: Mapping[str, Scorer], data: Measurements) -> Scorer:
        (only,) = parts.values()
        return only

    def _side_scorer(self, data: Measurements, side: str) -> Scorer:
        way = 1 if side == "user" else -1
        node, item = (data.user, data.service)[::way]
        nodes, items = (len(data.users), len(data.services))[::way]
        scorers = [peer_scorer(node, item, value, (nodes, items), self.neighbours) for value in data.values.T]
        return lambda *pairs: np.stack([score(*pairs[::way]) for score in scorers], axis=1)

    def _gib(self, data: Measurements) -> float:
        counts = {"user": len(data.users), "service": len(data.services)}
        kept = 4 * len(data.attributes) * sum(counts[side] ** 2 for side in self.sides)
        return (kept + 28 * counts["user"] * counts["service"]) / 2**30

    def _refusal(self, data: Measurements, reason: str) -> InputError:
        return InputError(
            f"dense similarities for {len(data.users):,} users and {len(data.services):,} services need "
            f"{self._gib(data):,.1f} GiB, and {reason}; jqsp-plus has no such limit"
        )


@dataclass(frozen=True)
class Upcc(_Neighbourhood):
    """UPCC: what similar users measured for the service."""

    sides = ("user",)


@dataclass(frozen=True)
class Ipcc(_Neighbourhood):
    """IPCC: what the user measured for similar services."""

    sides = ("service",)


@dataclass(frozen=True)
class Uipcc(_Neighbourhood):
    """UIPCC: a blend of UPCC and IPCC.

    Attributes:
        user_weight: UPCC's share. By default the official 0.1 for response time and 0.9 for throughput,
            and a half for other attributes.
    """

    user_weight: float | None = None
    sides = ("user", "service")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= (self.user_weight or 0) <= 1:
            raise InputError(f"setting user_weight cannot be {self.user_weight}: it must lie between 0 and 1")

    def _blend(self, parts: Mapping[str, Scorer], data: Measurements) -> Scorer:
        official = [_OFFICIAL_USER_WEIGHT.get(attribute.kind, 0.5) for attribute in data.attributes]
        share = np.asarray(official if self.user_weight is None else self.user_weight)

        def score(user: Rows, service: Rows) -> Values:
            by_users, by_services = parts["user"](user, service), parts["service"](user, service)
            blend: Values = share * by_users + (1 - share) * by_services
            return blend

        return score
