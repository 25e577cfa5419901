"""Collaborative filtering by Pearson similarity, as the official WS-DREAM benchmark computes it.

    prediction = mean[node] + sum(similarity * deviation) / sum(similarity)

The sums run over the node's most similar neighbours that have measured the item, and a deviation is a
neighbour's value minus its own mean. In UPCC the *nodes* are users and the *items* are services. In IPCC it
is the other way round.
"""

from collections.abc import Callable, Iterator
from itertools import combinations_with_replacement, pairwise

import numpy as np
from jaxtyping import Float, UInt32

from jqsp_jax.models.fallback import node_means
from jqsp_jax.models.interface import Rows

_PerPair = Float[np.ndarray, " pair"]

# Similarities are computed in float64 and kept in 32-bit fixed point. That halves the memory, and makes
# values that differ only by rounding into exact ties, which go to the lower index.
FIXED_POINT_ONE = 2**31
_INDEX_BITS = 31  # what an int64 has left beside such a similarity
_MIN_SHARED_ITEMS = 2  # as in the official code
_ROUNDING = 1e-12  # a relative difference below this is rounding error
# The work is cut into pieces that fit the processor's cache. Both sizes are tuned choices for speed.
_TILE_NODES = 384
_CHUNK_SIMILARITIES = 2**16


def similarities(
    node: Rows, item: Rows, deviation: _PerPair, shape: tuple[int, int]
) -> UInt32[np.ndarray, "node node"]:
    """Computes the Pearson similarity of every two nodes, over the items that they share.

    Args:
        node: The node of each measured pair.
        item: The item of each measured pair.
        deviation: Each pair's value, minus the mean of all values of its node.
        shape: The number of nodes and the number of items.

    Returns:
        The similarities, multiplied by `FIXED_POINT_ONE`. A similarity is 0 where it would be negative, on
        the diagonal, and for nodes that share fewer than two items.
    """
    centred = np.zeros(shape)
    centred[node, item] = deviation
    squared = np.square(centred)
    measured = np.zeros(shape)
    measured[node, item] = 1
    measured_float32 = measured.astype(np.float32)  # exact for counting, and faster

    node_count = shape[0]
    similarity = np.empty((node_count, node_count), np.uint32)
    tiles = [slice(start, start + _TILE_NODES) for start in range(0, node_count, _TILE_NODES)]
    for rows, columns in combinations_with_replacement(tiles, 2):
        shared_items = measured_float32[rows] @ measured_float32[columns].T
        covariance = np.maximum(centred[rows] @ centred[columns].T, 0) * (shared_items >= _MIN_SHARED_ITEMS)
        norm = np.sqrt((squared[rows] @ measured[columns].T) * (measured[rows] @ squared[columns].T))
        # Where the norm is 0, so is the covariance.
        tile = np.rint(covariance * FIXED_POINT_ONE / np.maximum(norm, np.finfo(float).tiny)).astype(
            np.uint32
        )
        similarity[rows, columns] = tile
        similarity[columns, rows] = tile.T
    np.fill_diagonal(similarity, 0)
    return similarity


def neighbour_scorer(
    node: Rows,
    item: Rows,
    value: _PerPair,
    shape: tuple[int, int],
    neighbours: int,
    factors: Float[np.ndarray, "node rank"] | None = None,
) -> Callable[[Rows, Rows], _PerPair]:
    """Prepares the prediction of one attribute.

    Args:
        node: The node of each pair.
        item: The item of each pair.
        value: Each pair's value, or NaN.
        shape: The number of nodes and the number of items.
        neighbours: How many neighbours a prediction uses.
        factors: If given, nodes are compared by their positive factors, and not by their values.

    Returns:
        A function from nodes and items to predictions. Where there is no neighbour, or the result would not
        be positive, it gives the node's mean.
    """
    by_item = np.lexsort((node, item))
    by_item = by_item[~np.isnan(value[by_item])]
    node = node[by_item].astype(np.int64)
    item = item[by_item]
    value = value[by_item]
    node_count, item_count = shape
    item_starts = np.searchsorted(item, np.arange(item_count + 1))

    means, deviation = _centred(node, value, node_count)
    if factors is None:
        flat_similarity = similarities(node, item, deviation, shape).ravel()
    else:
        flat_similarity = _factor_similarities(factors).ravel()

    def score(asked_node: Rows, asked_item: Rows) -> _PerPair:
        shift = np.zeros(len(asked_node))
        row_starts = asked_node.astype(np.int64)[:, None] * node_count
        for one_item, asked in _group_by_item(asked_item):
            candidates = slice(item_starts[one_item], item_starts[one_item + 1])
            candidate_count = candidates.stop - candidates.start
            if candidate_count == 0:
                continue
            chunk_size = max(1, _CHUNK_SIMILARITIES // candidate_count)
            for start in range(0, len(asked), chunk_size):
                chunk = asked[start : start + chunk_size]
                similarity = flat_similarity.take(row_starts[chunk] + node[candidates])
                shift[chunk] = _mean_of_nearest(similarity, deviation[candidates], neighbours)
        mean = means[asked_node]
        predicted: _PerPair = mean + np.where(mean + shift > 0, shift, 0)
        return predicted

    return score


def _centred(node: Rows, value: _PerPair, node_count: int) -> tuple[Float[np.ndarray, " node"], _PerPair]:
    """Returns each node's mean, and each value's deviation from the mean of its node."""
    means = np.nan_to_num(node_means(node, value[:, None], node_count)[:, 0])
    # A node with constant values deviates only by rounding, which must not pass for a correlation.
    return means, np.where(np.isclose(value, means[node], rtol=_ROUNDING, atol=0), 0, value - means[node])


def _factor_similarities(factors: Float[np.ndarray, "node rank"]) -> UInt32[np.ndarray, "node node"]:
    """Treats each factor as an item. A factor of 0 counts as unmeasured, as in the official code."""
    node, factor = np.nonzero(factors > 0)
    _, deviation = _centred(node, factors[node, factor], len(factors))
    return similarities(node, factor, deviation, (len(factors), factors.shape[1]))


def _group_by_item(item: Rows) -> Iterator[tuple[int, Rows]]:
    """Yields each distinct item, with the positions at which it occurs."""
    order = np.argsort(item, kind="stable")
    items, starts = np.unique(item[order], return_index=True)
    for one_item, (start, end) in zip(items, pairwise([*starts, len(order)]), strict=True):
        yield one_item, order[start:end]


def _mean_of_nearest(
    similarity: UInt32[np.ndarray, "pair candidate"],
    deviation: Float[np.ndarray, " candidate"],
    neighbours: int,
) -> _PerPair:
    """Averages the deviations of the most similar candidates, weighted by their similarity."""
    # Each key holds a similarity in its high bits and the candidate's index in its low bits, so one partition
    # both selects and breaks ties. The index counts from the end, so that an earlier candidate wins.
    count = len(deviation)
    keys = (similarity.astype(np.int64) << _INDEX_BITS) | np.arange(count - 1, -1, -1)
    if count > neighbours:
        keys.partition(count - neighbours, axis=1)
    nearest = keys[:, -neighbours:]
    weight = nearest >> _INDEX_BITS
    index_from_end = nearest & (2**_INDEX_BITS - 1)
    weighted_sum = (weight * deviation[::-1][index_from_end]).sum(axis=1)
    mean: _PerPair = weighted_sum / np.maximum(weight.sum(axis=1), 1)
    return mean
