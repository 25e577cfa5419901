"""What one more probe is worth, given those that are already in the plan."""

import math
from typing import Literal, Protocol

import numpy as np
import pandas as pd

from jqsp_jax.models.interface import Rows
from jqsp_jax.selection.planning.candidates import Pairs, PerPair
from jqsp_jax.selection.planning.doubts import Doubts

GoalName = Literal["choice", "accuracy"]
"""What a plan aims at."""

_LOGISTIC_SCALE = math.sqrt(3) / math.pi  # of a logistic distribution with a standard deviation of 1
_CHANCE_OF_RETURN = 0.2  # that a service which is down answers the next probe
_TEMPERING = 0.3  # a tuned choice


class Goal(Protocol):
    """Values probes. A gain must not grow when another probe is added."""

    def gain(self, rows: Rows) -> PerPair:
        """What a probe of each of these pairs is worth."""

    def add_probe(self, row: int) -> None:
        """Takes account of a probe that has joined the plan."""


class BetterChoices:
    """Values a probe by its knowledge gradient: how much better the user's choice is expected to become.

    A probe moves the expected cost of its pair. That helps if a challenger then passes the first choice, or
    if the first choice then falls behind the second.

    Attributes:
        leader: For each pair, the row of the first choice among the pairs that it competes with.
    """

    def __init__(self, pairs: Pairs, doubts: Doubts):
        self._pairs = pairs
        self._doubts = doubts
        order = np.lexsort((pairs.cost, pairs.is_down, pairs.decision))
        place = pd.Series(order).groupby(pairs.decision[order]).cumcount().to_numpy()
        first, second = order[place == 0], order[place == 1]
        self.leader = first[pairs.decision]
        self._best = pairs.cost[first]
        self._second = np.full(len(first), np.inf)
        second = second[~pairs.is_down[second]]
        self._second[pairs.decision[second]] = pairs.cost[second]
        # What the probes in the plan are expected to gain. Any further probe must beat that too.
        self._gained = np.zeros(len(first))

    def gain(self, rows: Rows) -> PerPair:
        """The expected fall in the cost of each pair's choice."""
        decision = self._pairs.decision[rows]
        best = self._best[decision]
        is_leader = self.leader[rows] == rows
        gap = np.where(is_leader, self._second[decision] - best, self._pairs.cost[rows] - best)
        gain = _expected_excess(gap + self._gained[decision], self._doubts.shift(rows))
        return np.asarray(gain * _chance_of_answer(self._pairs, rows))

    def add_probe(self, row: int) -> None:
        """Raises the bar for the other pairs of this choice, and shrinks the doubt about similar pairs."""
        self._gained[self._pairs.decision[row]] += self.gain(np.array([row]))[0]
        self._doubts.add_probe(row)


class LowerError:
    """Values a probe by the variance that it removes from the predictions of all pairs."""

    def __init__(self, pairs: Pairs, doubts: Doubts):
        self._pairs = pairs
        self._doubts = doubts

    def gain(self, rows: Rows) -> PerPair:
        """The variance that a probe of each pair removes."""
        own, of_others = self._doubts.explained(rows)
        return np.asarray((own + of_others) * _chance_of_answer(self._pairs, rows))

    def add_probe(self, row: int) -> None:
        """Shrinks the doubt about similar pairs."""
        self._doubts.add_probe(row)


def with_tempered_doubt(pairs: Pairs) -> Pairs:
    """Pulls the doubts about unmeasured pairs towards their median.

    The widest doubts are those about odd pairs, whose probes teach little about the rest. A plan for a lower
    error that took them at face value would spend its budget there.
    """
    is_tempered = ~pairs.is_measured
    if not is_tempered.any():
        return pairs
    tempered = pairs.doubt**_TEMPERING * np.median(pairs.doubt[is_tempered]) ** (1 - _TEMPERING)
    return pairs._replace(doubt=np.where(is_tempered, tempered, pairs.doubt))


def _chance_of_answer(pairs: Pairs, rows: Rows) -> PerPair:
    return np.where(pairs.is_down[rows], _CHANCE_OF_RETURN, 1.0)


def _expected_excess(gap: PerPair, deviation: PerPair) -> PerPair:
    """E[max(0, X - gap)] for a logistic X around 0. Errors of latencies have tails too heavy for a normal."""
    scale = _LOGISTIC_SCALE * deviation
    distance = np.divide(gap, scale, out=np.full(len(gap), np.inf), where=scale > 0)
    return np.asarray(scale * np.logaddexp(0, -distance))
