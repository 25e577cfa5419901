"""Weighted CP-nets (Wang et al., ICSOC 2012): conditional preferences, and the score of a pattern."""

from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int

from jqsp_jax.selection.preferences.mlp_scorer import Network

TIE = 1e-9
"""Scores that differ by no more than this are equal."""

Patterns = Int[np.ndarray, "pattern attribute"]
"""Each attribute's value, as a position in `Preference.values`."""
Violations = Float[np.ndarray, "pattern attribute"]
Weights = Float[np.ndarray, " attribute"]


@dataclass(frozen=True)
class Rule:
    """Where the parents have the values `when`, values rank as in `prefer`, with the gaps `by` between."""

    when: dict[str, str]
    prefer: tuple[str, ...]
    by: tuple[float, ...]

    def violation(self, value: str) -> float:
        """The sum of the gaps above `value`."""
        return float(sum(self.by[: self.prefer.index(value)]))


@dataclass(frozen=True)
class Preference:
    """What the user wants of one attribute.

    Attributes:
        name: The attribute, as other attributes' rules name it.
        column: The column of the candidates that it reads.
        values: Its domain. With `bins`, these start with the labels, from low to high.
        rules: The first that matches a pattern applies.
        bins: The edges that cut a number into labels.
        other: The value of a cell that is blank or unlisted.
    """

    name: str
    column: str
    values: tuple[str, ...]
    rules: tuple[Rule, ...]
    bins: tuple[float, ...] = ()
    other: str | None = None

    @property
    def parents(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(parent for rule in self.rules for parent in rule.when))


@dataclass(frozen=True)
class Origin:
    """The file that a net was loaded from, and the bytes that it held."""

    path: Path
    content: bytes


@dataclass(frozen=True)
class Net:
    """A user's preferences, from `load_net` or `make_net`. A lower score is better.

    Attributes:
        preferences: By attribute, in the order of every array's attribute axis.
        weights: Those in force, by attribute; positive, with a sum of 1.
        tie_break: Columns that order equal scores, smallest first, or largest first after a `-`.
        network: If present, it scores in place of the weights.
        name: Where the net came from, for messages.
        stated: The weights that the user stated, before any adjustment, with a sum of 1.
        origin: Its file, whose text `save_net` keeps.
    """

    preferences: dict[str, Preference]
    weights: dict[str, float]
    tie_break: tuple[str, ...] = ()
    network: Network | None = None
    name: str = field(default="the net", compare=False)
    stated: dict[str, float] = field(default_factory=dict, compare=False)
    origin: Origin | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        if self.stated.keys() != self.weights.keys():
            object.__setattr__(self, "stated", self.weights)

    @property
    def weight_vector(self) -> Weights:
        return np.array([self.weights[name] for name in self.preferences])

    @property
    def tie_columns(self) -> list[str]:
        return [entry.removeprefix("-") for entry in self.tie_break]

    @property
    def columns(self) -> list[str]:
        """All that it reads of the candidates."""
        return [*(preference.column for preference in self.preferences.values()), *self.tie_columns]

    def parents_first(self) -> list[str]:
        graph = {name: preference.parents for name, preference in self.preferences.items()}
        return list(TopologicalSorter(graph).static_order())

    def rules_used(self, patterns: Patterns) -> Int[np.ndarray, "pattern attribute"]:
        """The position of each attribute's first rule that matches the pattern's own parent values."""
        codes = dict(zip(self.preferences, patterns.T, strict=True))
        used = np.zeros_like(patterns)
        for axis, preference in enumerate(self.preferences.values()):
            for position, rule in reversed(list(enumerate(preference.rules))):
                matches = np.ones(len(patterns), bool)
                for parent, value in rule.when.items():
                    matches &= codes[parent] == self.preferences[parent].values.index(value)
                used[matches, axis] = position
        return used

    def violations(self, patterns: Patterns) -> Violations:
        """How far each value lies below the best one, by the rule that applies."""
        used, found = self.rules_used(patterns), np.empty(patterns.shape)
        for axis, preference in enumerate(self.preferences.values()):
            table = np.array([list(map(rule.violation, preference.values)) for rule in preference.rules])
            found[:, axis] = table[used[:, axis], patterns[:, axis]]
        return found

    def scores(self, violations: Violations) -> Float[np.ndarray, " pattern"]:
        return np.asarray(self.network(violations) if self.network else violations @ self.weight_vector)

    def costs(self, violations: Violations) -> Violations:
        """What each attribute adds to the score."""
        return self.network.costs(violations) if self.network else violations * self.weight_vector


def levels(scores: Float[np.ndarray, " pattern"]) -> Int[np.ndarray, " pattern"]:
    """0 for the lowest score, 1 for the next and so on. Scores that tie share a level."""
    order = np.argsort(scores)
    found = np.empty(len(order), np.min_scalar_type(len(order)))  # narrow integers sort faster
    found[order] = np.cumsum(np.diff(scores[order], prepend=scores[order[:1]]) > TIE)
    return found
