"""Weighted CP-nets (Wang et al., ICSOC 2012): conditional preferences, and the score of a pattern."""

import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int

from jqsp_jax.errors import InputError, listing
from jqsp_jax.selection.preferences.field_types import DistinctNames, Weight
from jqsp_jax.selection.preferences.mlp_scorer import MlpScorer
from jqsp_jax.selection.preferences.preference import Preference
from jqsp_jax.selection.preferences.rule_coverage import check_rules, topological_order
from jqsp_jax.validation import validate_fields

TIE_TOLERANCE = 1e-9
"""Scores that differ by no more than this are equal."""
# Loose enough for weights that were normalised in 32-bit floats.
_WEIGHT_SUM_TOLERANCE = 1e-6

Patterns = Int[np.ndarray, "pattern attribute"]
"""Each attribute's value, as a position in `Preference.values`."""
Violations = Float[np.ndarray, "pattern attribute"]
WeightVector = Float[np.ndarray, " attribute"]


@dataclass(frozen=True)
class LoadedText:
    """The file that a net was loaded from, and the bytes that it held."""

    path: Path
    content: bytes


@dataclass(frozen=True)
class Net:
    """A user's conditional preferences, as a weighted CP-net. Get one from `load_net` or `make_net`.

    The score of a service is `sum(weight * violation)` over the attributes, and a lower score is better.
    A violation says how far the attribute's value lies below the best one, by the rule that applies.

    Attributes:
        preferences: The rules of each attribute. Their order is that of the attribute axis of every array.
        weights: The weight of each attribute. Weights are positive and sum to 1.
        tie_break: Columns that order equal scores: smallest first, or largest first after a `-`.
        network: A neural network from `reweight`. If there is one, it scores in place of the weights.
        name: What messages call the net.
        stated: The weights that the user stated, before any adjustment. They also sum to 1.
        origin: The text of the net's file, which `save_net` keeps.

    Raises:
        InputError: If the rules or the weights have a mistake, also when the net is constructed directly.

    Examples:
        >>> import jqsp_jax as jq
        >>> net = jq.load_net("data/preferences.toml")
        >>> {name: round(weight, 2) for name, weight in net.weights.items()}
        {'rt': 0.6, 'tp': 0.2, 'country': 0.2}
        >>> net.preferences["country"].parents
        ('rt',)
    """

    preferences: dict[str, Preference]
    weights: dict[str, Weight]
    tie_break: DistinctNames = ()
    network: MlpScorer | None = None
    name: str = field(default="the net", compare=False)
    stated: dict[str, Weight] = field(default_factory=dict, compare=False)
    origin: LoadedText | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        validate_fields(self, ["preferences", "weights", "tie_break", "stated"])
        if self.stated.keys() != self.weights.keys():
            object.__setattr__(self, "stated", self.weights)
        if not self.preferences:
            raise InputError("it has no attributes; add a table such as [attributes.rt]")
        for name, preference in self.preferences.items():
            if preference.name != name:
                raise InputError(f"attribute {name!r}: its preference is named {preference.name!r}")
        if self.weights.keys() != self.preferences.keys():
            raise InputError(
                f"it weighs {listing(self.weights)}, and the net has {listing(self.preferences)}"
            )
        total = sum(self.weights.values())
        if not math.isclose(total, 1, abs_tol=_WEIGHT_SUM_TOLERANCE):
            raise InputError(f"the weights sum to {total:g}; divide them by that, so that they sum to 1")
        if self.network is not None and len(self.network.hidden) != len(self.preferences):
            raise InputError(
                f"the network reads {len(self.network.hidden)} attributes, "
                f"and the net has {len(self.preferences)}"
            )
        check_rules(self.preferences)

    @property
    def weight_vector(self) -> WeightVector:
        """The weights, in the order of the attributes."""
        return np.array([self.weights[name] for name in self.preferences])

    @property
    def tie_columns(self) -> list[str]:
        """The columns that `tie_break` names."""
        return [entry.removeprefix("-") for entry in self.tie_break]

    @property
    def columns(self) -> list[str]:
        """Every column of the candidates that the net reads."""
        return [*(preference.column for preference in self.preferences.values()), *self.tie_columns]

    def parents_first(self) -> list[str]:
        """Sorts the attributes topologically.

        Returns:
            Their names, each after those of its parents.
        """
        return topological_order(self.preferences)

    def rules_used(self, patterns: Patterns) -> Int[np.ndarray, "pattern attribute"]:
        """Finds the rule that applies to each attribute of each pattern.

        Args:
            patterns: For each pattern and attribute, the position of its value among the attribute's values.

        Returns:
            The position of the first rule whose condition the pattern meets.
        """
        codes = dict(zip(self.preferences, patterns.T, strict=True))
        used = np.zeros_like(patterns)
        for axis, preference in enumerate(self.preferences.values()):
            # Going backwards lets an earlier rule overwrite a later one.
            for position, rule in reversed(list(enumerate(preference.rules))):
                matches = np.ones(len(patterns), bool)
                for parent, value in rule.when.items():
                    matches &= codes[parent] == self.preferences[parent].values.index(value)
                used[matches, axis] = position
        return used

    def violations(self, patterns: Patterns) -> Violations:
        """Looks up how far each value lies below the best one, by the rule that applies.

        Args:
            patterns: For each pattern and attribute, the position of its value among the attribute's values.

        Returns:
            The violation of each pattern and attribute.
        """
        used = self.rules_used(patterns)
        violations = np.empty(patterns.shape)
        for axis, preference in enumerate(self.preferences.values()):
            by_rule_and_value = np.array(
                [[rule.violation(value) for value in preference.values] for rule in preference.rules]
            )
            violations[:, axis] = by_rule_and_value[used[:, axis], patterns[:, axis]]
        return violations

    def scores(self, violations: Violations) -> Float[np.ndarray, " pattern"]:
        """Scores patterns by the weighted sum of their violations, or by the network if there is one.

        Args:
            violations: The violation of each pattern and attribute.

        Returns:
            A score for each pattern. Lower is better.
        """
        return np.asarray(self.network(violations) if self.network else violations @ self.weight_vector)

    def costs(self, violations: Violations) -> Violations:
        """Divides each score among the attributes.

        Args:
            violations: The violation of each pattern and attribute.

        Returns:
            What each attribute adds to the score: weight times violation, or for a network its
            integrated gradient.
        """
        return self.network.costs(violations) if self.network else violations * self.weight_vector


def dense_ranks(scores: Float[np.ndarray, " pattern"]) -> Int[np.ndarray, " pattern"]:
    """Gives 0 to the lowest score, 1 to the next and so on. Scores that tie share a rank."""
    order = np.argsort(scores)
    ranks = np.empty(len(order), np.min_scalar_type(len(order)))  # narrow integers sort faster
    ranks[order] = np.cumsum(np.diff(scores[order], prepend=scores[order[:1]]) > TIE_TOLERANCE)
    return ranks
