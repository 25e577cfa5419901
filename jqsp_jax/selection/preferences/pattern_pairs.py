"""Pairs of patterns, stored as one bit each, since a ranking of n services has about n²/2 of them."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from jqsp_jax.selection.preferences.net import TIE_TOLERANCE, Violations

# The differences of hashes that are sorted at once, to find the repeated ones.
_HASHES_AT_ONCE = 2**19


class Tile(NamedTuple):
    """A block of pairs. `preferred` and `other` broadcast against each other.

    Attributes:
        preferred: A column of patterns.
        other: A column, for a list of pairs, or a row, for a grid of them.
        bits: Which cells are pairs, packed along each row.
        counts: How often the pairs of each row occurred.
    """

    preferred: Int[np.ndarray, "row 1"]
    other: Int[np.ndarray, "#row #column"]
    bits: UInt8[np.ndarray, "row byte"]
    counts: Int[np.ndarray, "row 1"]

    @property
    def is_pair(self) -> Bool[np.ndarray, "row column"]:
        """Which cells of the tile are pairs."""
        return np.unpackbits(self.bits, axis=1, count=self.other.shape[1]).view(bool)

    def gaps(self, values: np.ndarray) -> np.ndarray:
        """For each cell, the other pattern's value minus the preferred one's."""
        return np.asarray(values[self.other] - values[self.preferred])


@dataclass(frozen=True)
class PatternPairs:
    """Pairs of a preferred pattern and another: one tile that lists them, or several grids of one shape.

    Attributes:
        violations: Each pattern's violations. A pair's *difference* is the other pattern's violations minus
            the preferred one's, and its *margin* is the same for their scores.
        tiles: The pairs.
    """

    violations: Violations
    tiles: list[Tile]

    @classmethod
    def listed(
        cls, violations: Violations, pairs: Int[np.ndarray, "pair 2"], counts: Int[np.ndarray, " pair"]
    ) -> "PatternPairs":
        """Stores a list of pairs: rows of a preferred pattern and another, which occurred `counts` times."""
        bits = np.packbits(np.ones((len(pairs), 1), bool), axis=1)
        return cls(violations, [Tile(pairs[:, :1], pairs[:, 1:], bits, counts[:, None])])

    def __bool__(self) -> bool:
        return any(tile.bits.any() for tile in self.tiles)

    def most_violated(
        self, scores: Float[np.ndarray, " pattern"], below: float, count: int
    ) -> Float[np.ndarray, "pair attribute"]:
        """The differences of up to `count` pairs whose margins are the lowest, and under `below`."""
        margins = []
        pairs = []
        for tile in self.tiles:
            gaps = np.where(tile.is_pair, tile.gaps(scores), np.inf)
            # One pair from each row is enough, and gives pairs that are less alike.
            column = gaps.argmin(axis=1, keepdims=True)
            other = np.take_along_axis(np.broadcast_to(tile.other, gaps.shape), column, axis=1)
            margins.append(gaps.min(axis=1))
            pairs.append(np.hstack([tile.preferred, other]))
        margin = np.concatenate(margins)
        lowest = np.argsort(margin)[:count]
        preferred, other = np.concatenate(pairs)[lowest[margin[lowest] < below]].T
        return np.asarray(self.violations[other] - self.violations[preferred])

    def squared_hinge_loss(
        self, scores: Float[np.ndarray, " pattern"], margin: float
    ) -> tuple[float, Float[np.ndarray, " pattern"]]:
        """Σ max(0, margin - the pair's margin)², with each pair counted once, and its gradient by score."""
        total = 0.0
        gradient = np.zeros(len(scores))
        for tile in self.tiles:
            short = (margin + scores[tile.preferred]) - scores[tile.other]
            short *= tile.is_pair & (short > 0)
            total += float(np.einsum("ij,ij", short, short))
            by_other = short.sum(axis=0) if len(tile.other) == 1 else short.ravel()
            np.add.at(gradient, tile.preferred.ravel(), 2 * short.sum(axis=1))
            np.add.at(gradient, tile.other.ravel(), -2 * by_other)
        return total, gradient

    def sum_of_squares(self) -> float:
        """The sum of the squared entries of all the pairs' differences."""
        return float(
            sum(
                np.sum(tile.gaps(axis) ** 2 * tile.is_pair)
                for tile in self.tiles
                for axis in self.violations.T
            )
        )

    def distinct(self) -> "PatternPairs":
        """Keeps one pair for each distinct difference."""
        if len(self.tiles) > 1:
            return self._distinct_by_hash()
        (tile,) = self.tiles
        cells = np.flatnonzero(tile.is_pair)
        differences = tile.gaps(self.violations)[tile.is_pair].round(12)
        first = np.unique(differences, axis=0, return_index=True)[1]
        bits = np.zeros_like(tile.bits)
        _set_bits(bits, *np.divmod(cells[first], tile.other.shape[1]))
        return replace(self, tiles=[tile._replace(bits=bits)])

    def _distinct_by_hash(self) -> "PatternPairs":
        """Finds the distinct differences of many tiles by their hashes, without holding the differences."""
        # The hash is linear, so that of a difference is the difference of its two patterns' hashes.
        factors = np.random.default_rng(0).integers(2**64, size=self.violations.shape[1], dtype=np.uint64)
        hashes = (np.round(self.violations / TIE_TOLERANCE) % 2**63).astype(np.uint64) @ factors
        shape = (len(self.tiles), *self.tiles[0].is_pair.shape)
        bits = np.zeros((len(self.tiles), *self.tiles[0].bits.shape), np.uint8)
        # Each round takes one range of hashes, so that memory does not grow with the pairs.
        rounds = 2 + math.prod(shape) // _HASHES_AT_ONCE
        width = 2**64 // rounds + 1
        for start in range(0, 2**64, width):
            keys = []
            cells = []
            for position, tile in enumerate(self.tiles):
                gaps = hashes[tile.other] - (hashes[tile.preferred] + np.uint64(start))
                within = np.flatnonzero((gaps < min(width, 2**64 - start)) & tile.is_pair)
                found, first = np.unique(gaps.ravel()[within], return_index=True)
                keys.append(found)
                cells.append(position * gaps.size + within[first])
            first = np.unique(np.concatenate(keys), return_index=True)[1]
            _set_bits(bits, *np.unravel_index(np.concatenate(cells)[first], shape))
        tiles = [tile._replace(bits=kept) for tile, kept in zip(self.tiles, bits, strict=True)]
        return replace(self, tiles=tiles)


def _set_bits(bits: UInt8[np.ndarray, "... byte"], *index: Int[np.ndarray, " cell"]) -> None:
    """Sets cells of an array from `np.packbits`, by their indices before packing."""
    byte, bit = np.divmod(index[-1], 8)
    np.bitwise_or.at(bits, (*index[:-1], byte), (0b1000_0000 >> bit).astype(np.uint8))
