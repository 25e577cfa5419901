"""The evidence in terms of a net's violations. Pairs are visited a block at a time, and never all held."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from jqsp_jax.selection.preferences.candidates import distinct_rows
from jqsp_jax.selection.preferences.feedback import Evidence
from jqsp_jax.selection.preferences.net import TIE, Net, Patterns, Violations, levels
from jqsp_jax.selection.preferences.pairs import Pairs, Tile

MOST_LISTED = 100_000
"""The rows of a table of pairs. A long ranking can have millions of conflicts, which are only counted."""
# Up to this many patterns, a count for each pair of them is small, and far quicker than pairs of services.
_FEW_PATTERNS = 512
# A tile of numbers fits a processor's cache.
_TILE_SIDE = 256

Mask = Bool[np.ndarray, "..."]
Test = Callable[[np.ndarray, np.ndarray], Mask]
"""A question about preferred patterns and others, which broadcast against each other."""


@dataclass(frozen=True)
class Comparisons:
    """Evidence, with the violations of its services.

    Attributes:
        evidence: What the user did.
        violations: Of each distinct pattern.
        pattern_of: Each service's pattern.
        levels: The order of each attribute's violations, in which those that differ by rounding are equal.
        count: How many pairs the evidence holds.
        alike: How many of them have the same violations on both sides.
    """

    evidence: Evidence
    violations: Violations
    pattern_of: Int[np.ndarray, " service"]
    levels: Int[np.ndarray, "attribute pattern"]
    count: int
    alike: int

    @classmethod
    def of(cls, net: Net, patterns: Patterns, evidence: Evidence) -> "Comparisons":
        """The comparisons among services with these `patterns`, a row for each of `evidence.rows`."""
        distinct, pattern_of = distinct_rows(patterns)
        violations = net.violations(distinct)
        # Gaps of 0.1 and 0.2 under one rule equal a gap of 0.3 under another, whatever the rounding says.
        ordered = np.array([levels(axis) for axis in violations.T])
        group = distinct_rows(ordered.T)[1][pattern_of]
        count = alike = 0
        for preferred, other in evidence.blocks():
            is_pair = evidence.is_pair(preferred, other)
            count += int(is_pair.sum())
            alike += int((is_pair & (group[preferred] == group[other])).sum())
        return cls(evidence, violations, pattern_of, ordered, count, alike)

    def distinguishable(self, preferred: np.ndarray, other: np.ndarray) -> Mask:
        """Whether the two patterns differ in some violation."""
        return np.asarray(self._is_ever_better(preferred, other) | self._is_ever_better(other, preferred))

    def depends_on_weights(self, preferred: np.ndarray, other: np.ndarray) -> Mask:
        """Whether each of the two patterns is better on some attribute."""
        return np.asarray(self._is_ever_better(preferred, other) & self._is_ever_better(other, preferred))

    def conflicts(self, net: Net) -> pd.DataFrame:
        """The pairs in which `net` does not score the preferred service lower."""
        scores = net.scores(self.violations)
        return self._table(
            lambda preferred, other: (
                (scores[other] - scores[preferred] <= TIE) & self.distinguishable(preferred, other)
            )
        )

    def impossible(self) -> pd.DataFrame:
        """The pairs in which the preferred service is worse on some attribute, and better on none."""
        return self._table(self._is_impossible)

    def pairs(self, test: Test) -> Pairs:
        """The pairs that pass `test`, to fit to."""
        if self.evidence.other is None and len(self.violations) > _FEW_PATTERNS:
            return Pairs(self.violations, self._grids(test))
        cases, counts = self._cases()
        passes = test(*cases.T)
        return Pairs.listed(self.violations, cases[passes], counts[passes])

    def _is_ever_better(self, one: np.ndarray, another: np.ndarray) -> Mask:
        found = np.zeros(np.broadcast_shapes(one.shape, another.shape), bool)
        for level in self.levels:
            found |= level[one] < level[another]
        return found

    def _is_impossible(self, preferred: np.ndarray, other: np.ndarray) -> Mask:
        return np.asarray(self._is_ever_better(other, preferred) & ~self._is_ever_better(preferred, other))

    def _table(self, test: Test) -> pd.DataFrame:
        """The first pairs that pass `test`, with the number of all that do in `attrs["count"]`."""
        count = 0
        listed = [np.empty((2, 0), int)]
        for block in self.evidence.blocks():
            passes = self._passing(test, *block)
            if count < MOST_LISTED:
                listed.append(np.array([side[passes] for side in np.broadcast_arrays(*block)]))
            count += int(passes.sum())
        pairs = np.hstack(listed)[:, :MOST_LISTED]
        preferred, other = map(self.evidence.ids.take, pairs)
        impossible = self._is_impossible(*self.pattern_of[pairs])
        table = pd.DataFrame({"preferred": preferred, "other": other, "impossible": impossible})
        table.attrs["count"] = count
        return table

    def _passing(self, test: Test, preferred: np.ndarray, other: np.ndarray) -> Mask:
        """Which of these services form a pair whose patterns pass `test`."""
        passes = test(self.pattern_of[preferred], self.pattern_of[other])
        return np.asarray(self.evidence.is_pair(preferred, other) & passes)

    def _cases(self) -> tuple[Int[np.ndarray, "case 2"], Int[np.ndarray, " case"]]:
        """The distinct pairs of patterns, and how many pairs of services each stands for."""
        evidence = self.evidence
        if evidence.other is not None:
            pairs = np.column_stack([evidence.preferred, evidence.other])
            cases, case_of = distinct_rows(self.pattern_of[pairs])
            return cases, np.bincount(case_of)
        size = len(self.violations)
        counts = np.zeros(size * size, int)
        for preferred, other in evidence.blocks():
            cells = self.pattern_of[preferred] * size + self.pattern_of[other]
            counts += np.bincount(cells[evidence.is_pair(preferred, other)], minlength=len(counts))
        return np.argwhere(counts.reshape(size, size)), counts[counts > 0]

    def _grids(self, test: Test) -> list[Tile]:
        """Tiles that hold each pair as one bit."""
        ranks = self.evidence.ranks
        services = np.arange(len(self.pattern_of)) if ranks is None else np.argsort(ranks)
        # In the order of a ranking, the tiles below the diagonal are empty, and are left out.
        leaders = self.evidence.preferred if ranks is None else services
        tiles = []
        for rows, columns in product(_runs(leaders), _runs(services)):
            preferred, other = rows[:, None], columns[None]
            is_pair = self._passing(test, preferred, other) & (preferred >= 0) & (other >= 0)
            if is_pair.any():
                bits = np.packbits(is_pair, axis=1)
                tiles.append(
                    Tile(self.pattern_of[preferred], self.pattern_of[other], bits, np.ones_like(preferred))
                )
        return tiles


def _runs(services: Int[np.ndarray, " service"]) -> Int[np.ndarray, "run side"]:
    """`services` cut into sides of tiles, the last of which is filled up with -1."""
    return np.pad(services, (0, -len(services) % _TILE_SIDE), constant_values=-1).reshape(-1, _TILE_SIDE)
