"""What a user wants of one attribute: its conditional preference table, as a list of rules."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from jqsp_jax.errors import InputError, listing, unknown
from jqsp_jax.selection.preferences.error_places import errors_at
from jqsp_jax.selection.preferences.field_types import DistinctNames, FiniteNumber, Name, Ordered, ValueOrder
from jqsp_jax.validation import validate_fields


@dataclass(frozen=True)
class Rule:
    """An order of an attribute's values, which holds under a condition. It is checked when it is made.

    Attributes:
        when: The condition: the values that other attributes, the parents, must have.
        prefer: Every value of the attribute, best first.
        by: The gap between each value and the next.
    """

    when: dict[str, Name]
    prefer: ValueOrder
    by: Ordered[FiniteNumber]

    def __post_init__(self) -> None:
        validate_fields(self, ["when", "prefer", "by"])
        steps = len(self.prefer) - 1
        if len(self.by) != steps:
            raise InputError(f"by needs one gap between each two values, so {steps}, not {len(self.by)}")
        if (smallest := min(self.by, default=0)) < 0:
            raise InputError(f"the gap {smallest:g} is negative; use 0 or more, and reorder prefer instead")
        if math.isinf(sum(self.by)):
            raise InputError("the gaps are too large to add up; scale them down")

    def violation(self, value: str) -> float:
        """The sum of the gaps above `value`."""
        return float(sum(self.by[: self.prefer.index(value)]))


@dataclass(frozen=True)
class Preference:
    """What the user wants of one attribute. It is checked when it is made.

    Attributes:
        name: The name of the attribute, which the rules of other attributes use.
        column: The column of the candidates that it reads.
        values: The values that it can take. With `bins`, these start with the labels, from low to high.
        rules: The first rule that matches a pattern applies.
        bins: The edges that cut a number into labels.
        other: The value of a cell that is blank or unlisted.
    """

    name: str
    column: Name
    values: DistinctNames
    rules: Ordered[Rule]
    bins: Ordered[FiniteNumber] = ()
    other: Name | None = None

    def __post_init__(self) -> None:
        with errors_at(f"attribute {self.name!r}"):
            validate_fields(self, ["name", "column", "values", "rules", "bins", "other"])
            if not self.rules:
                raise InputError('it has no rule; add one such as { prefer = ["a", "b"] }')
            if self.other is not None and self.other not in self.values:
                raise unknown("other value", self.other, self.values)
            if self.bins:
                check_bins(self.bins, self.labels)
            for number, rule in enumerate(self.rules, 1):
                with errors_at(f"rule {number}"):
                    check_order(rule.prefer, self.values)

    @property
    def parents(self) -> tuple[str, ...]:
        """The attributes that its rules depend on."""
        return tuple(dict.fromkeys(parent for rule in self.rules for parent in rule.when))

    @property
    def labels(self) -> tuple[str, ...]:
        """The values that name its bins: all of them, except an `other` that follows the last label."""
        other_is_extra = self.values[len(self.bins) + 1 :] == (self.other,)
        return self.values[:-1] if other_is_extra else self.values


def check_bins(bins: Sequence[float], labels: Sequence[str]) -> None:
    """Raises an `InputError` unless the edges increase, and each bin has one label."""
    if not bins:
        raise InputError("labels need bins, the edges between them")
    if any(low >= high for low, high in pairwise(bins)):
        raise InputError(f"bins must increase, and {list(bins)} do not")
    if len(labels) != len(bins) + 1:
        raise InputError(f"the bins {list(bins)} need {len(bins) + 1} labels, not {len(labels)}")


def check_order(prefer: Sequence[str], values: Sequence[str]) -> None:
    """Raises an `InputError` unless a rule's `prefer` lists exactly the attribute's `values`."""
    for value in prefer:
        if value not in values:
            raise unknown("value", value, values, "Every rule of an attribute orders the same values.")
    if omitted := [repr(value) for value in values if value not in prefer]:
        raise InputError(f"prefer omits {listing(omitted)}; list every value, best first")
