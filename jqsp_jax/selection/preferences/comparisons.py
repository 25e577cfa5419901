"""A user's feedback in terms of a net's violations. Its pairs are visited in blocks, to bound memory."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from jqsp_jax.selection.preferences.feedback import Feedback
from jqsp_jax.selection.preferences.net import TIE_TOLERANCE, Net, Patterns, Violations, dense_ranks
from jqsp_jax.selection.preferences.pattern_pairs import PatternPairs, Tile
from jqsp_jax.selection.preferences.patterns import factorise_rows

MAX_LISTED_PAIRS = 100_000
"""The most rows in a table of pairs. A long ranking can have millions more, which are only counted."""
# Up to this many patterns, a count for each pair of them is small, and far quicker than pairs of services.
_FEW_PATTERNS = 512
# A tile of numbers fits a processor's cache.
_TILE_SIDE = 256

PairTest = Callable[[np.ndarray, np.ndarray], Bool[np.ndarray, "..."]]
"""A question about preferred patterns and others, which broadcast against each other."""


@dataclass(frozen=True)
class Comparisons:
    """Feedback, with the violations of its services.

    Attributes:
        feedback: What the user did.
        violations: The violations of each distinct pattern.
        pattern_of: Each service's pattern.
        violation_ranks: The dense ranks of each attribute's violations. Those that differ by rounding tie.
        count: How many pairs the feedback holds.
        alike: How many of them have the same violations on both sides.
    """

    feedback: Feedback
    violations: Violations
    pattern_of: Int[np.ndarray, " service"]
    violation_ranks: Int[np.ndarray, "attribute pattern"]
    count: int
    alike: int

    @classmethod
    def of(cls, net: Net, patterns: Patterns, feedback: Feedback) -> "Comparisons":
        """The comparisons among services with these `patterns`, a row for each of `feedback.rows`."""
        distinct, pattern_of = factorise_rows(patterns)
        violations = net.violations(distinct)
        # Gaps of 0.1 and 0.2 under one rule equal a gap of 0.3 under another, whatever the rounding says.
        violation_ranks = np.array([dense_ranks(axis) for axis in violations.T])
        _, group_of_pattern = factorise_rows(violation_ranks.T)
        group = group_of_pattern[pattern_of]
        count = 0
        alike = 0
        for preferred, other in feedback.blocks():
            is_pair = feedback.is_pair(preferred, other)
            count += int(is_pair.sum())
            alike += int((is_pair & (group[preferred] == group[other])).sum())
        return cls(feedback, violations, pattern_of, violation_ranks, count, alike)

    def distinguishable(self, preferred: np.ndarray, other: np.ndarray) -> Bool[np.ndarray, "..."]:
        """Whether the two patterns differ in some violation."""
        return np.asarray(self._is_ever_better(preferred, other) | self._is_ever_better(other, preferred))

    def depends_on_weights(self, preferred: np.ndarray, other: np.ndarray) -> Bool[np.ndarray, "..."]:
        """Whether each of the two patterns is better on some attribute."""
        return np.asarray(self._is_ever_better(preferred, other) & self._is_ever_better(other, preferred))

    def conflicts(self, net: Net) -> pd.DataFrame:
        """The pairs in which `net` does not score the preferred service lower."""
        scores = net.scores(self.violations)
        return self._table_of_pairs(
            lambda preferred, other: (
                (scores[other] - scores[preferred] <= TIE_TOLERANCE) & self.distinguishable(preferred, other)
            )
        )

    def impossible(self) -> pd.DataFrame:
        """The pairs in which the preferred service is worse on some attribute, and better on none."""
        return self._table_of_pairs(self._is_impossible)

    def pairs(self, test: PairTest) -> PatternPairs:
        """The pairs that pass `test`, to fit to."""
        if self.feedback.other is None and len(self.violations) > _FEW_PATTERNS:
            return PatternPairs(self.violations, self._grid_tiles(test))
        cases, counts = self._counted_pattern_pairs()
        passes = test(*cases.T)
        return PatternPairs.listed(self.violations, cases[passes], counts[passes])

    def _is_ever_better(self, one: np.ndarray, another: np.ndarray) -> Bool[np.ndarray, "..."]:
        """Whether the pattern `one` is better than `another` on at least one attribute."""
        found = np.zeros(np.broadcast_shapes(one.shape, another.shape), bool)
        for ranks in self.violation_ranks:
            found |= ranks[one] < ranks[another]
        return found

    def _is_impossible(self, preferred: np.ndarray, other: np.ndarray) -> Bool[np.ndarray, "..."]:
        return np.asarray(self._is_ever_better(other, preferred) & ~self._is_ever_better(preferred, other))

    def _table_of_pairs(self, test: PairTest) -> pd.DataFrame:
        """The first pairs that pass `test`, with the number of all that do in `attrs["count"]`."""
        count = 0
        listed = [np.empty((2, 0), int)]
        for block in self.feedback.blocks():
            passes = self._passing(test, *block)
            if count < MAX_LISTED_PAIRS:
                listed.append(np.array([side[passes] for side in np.broadcast_arrays(*block)]))
            count += int(passes.sum())
        pairs = np.hstack(listed)[:, :MAX_LISTED_PAIRS]
        preferred, other = map(self.feedback.ids.take, pairs)
        impossible = self._is_impossible(*self.pattern_of[pairs])
        table = pd.DataFrame({"preferred": preferred, "other": other, "impossible": impossible})
        table.attrs["count"] = count
        return table

    def _passing(self, test: PairTest, preferred: np.ndarray, other: np.ndarray) -> Bool[np.ndarray, "..."]:
        """Which of these services form a pair whose patterns pass `test`."""
        passes = test(self.pattern_of[preferred], self.pattern_of[other])
        return np.asarray(self.feedback.is_pair(preferred, other) & passes)

    def _counted_pattern_pairs(self) -> tuple[Int[np.ndarray, "case 2"], Int[np.ndarray, " case"]]:
        """The distinct pairs of patterns, and how many pairs of services each stands for."""
        feedback = self.feedback
        if feedback.other is not None:
            pairs = np.column_stack([feedback.preferred, feedback.other])
            cases, case_of = factorise_rows(self.pattern_of[pairs])
            return cases, np.bincount(case_of)
        size = len(self.violations)
        counts = np.zeros(size * size, int)
        for preferred, other in feedback.blocks():
            cells = self.pattern_of[preferred] * size + self.pattern_of[other]
            counts += np.bincount(cells[feedback.is_pair(preferred, other)], minlength=len(counts))
        return np.argwhere(counts.reshape(size, size)), counts[counts > 0]

    def _grid_tiles(self, test: PairTest) -> list[Tile]:
        """Tiles that hold each pair as one bit."""
        ranks = self.feedback.ranks
        services = np.arange(len(self.pattern_of)) if ranks is None else np.argsort(ranks)
        # In the order of a ranking, the tiles below the diagonal are empty, and are left out.
        leaders = self.feedback.preferred if ranks is None else services
        tiles = []
        for rows, columns in product(_tile_sides(leaders), _tile_sides(services)):
            preferred = rows[:, None]
            other = columns[None]
            is_pair = self._passing(test, preferred, other) & (preferred >= 0) & (other >= 0)
            if is_pair.any():
                bits = np.packbits(is_pair, axis=1)
                tiles.append(
                    Tile(self.pattern_of[preferred], self.pattern_of[other], bits, np.ones_like(preferred))
                )
        return tiles


def _tile_sides(services: Int[np.ndarray, " service"]) -> Int[np.ndarray, "run side"]:
    """Cuts `services` into the sides of tiles, and pads the last with -1."""
    return np.pad(services, (0, -len(services) % _TILE_SIDE), constant_values=-1).reshape(-1, _TILE_SIDE)
