"""Fitted rules in the units of the measurements, where `fuzzy` has them partly in logarithms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from jqsp_jax.explanation.attribute_scale import AttributeScale, ByAttribute, ScaleKind
from jqsp_jax.explanation.fuzzy.fitting import NORMAL_TERCILE
from jqsp_jax.explanation.fuzzy.tsk_model import FuzzyRules
from jqsp_jax.explanation.pair_inputs import RuleInput

Level = Literal["low", "medium", "high", "no", "yes"]


@dataclass(frozen=True)
class RuleCondition:
    """What one rule says about one input.

    Attributes:
        input: The name of the input.
        level: "low", "medium" or "high". A yes-or-no input can also be "no" or "yes".
        around: The rule's centre. For a yes-or-no input, it is the fraction of yes.
        low: One standard deviation of the rule's Gaussian below the centre, within the input's range.
        high: The same above the centre.
        step: A change of the input. It is a factor on a log scale, and otherwise a difference.
        effect: How each attribute changes with that step, also as a factor or a difference.
    """

    input: str
    level: Level
    around: float
    low: float
    high: float
    step: float
    effect: ByAttribute


@dataclass(frozen=True)
class QosRule:
    """IF the `conditions` hold THEN each attribute is about `then`.

    Attributes:
        number: Counts from 1.
        share: The fraction of the pairs that the rule covers.
        conditions: One for each input.
        then: The value of each attribute at the rule's centre.
    """

    number: int
    share: float
    conditions: list[RuleCondition]
    then: ByAttribute


def qos_rules(system: FuzzyRules, inputs: Sequence[RuleInput], scale: AttributeScale) -> list[QosRule]:
    """Converts the rules of `system`, which was fitted to these inputs and to attributes on this scale."""
    statistics = system.input_scale
    rules = []
    for rule in system.rules():
        slopes = pd.DataFrame(rule.slopes)
        conditions = []
        for column, rule_input in enumerate(inputs):
            centre = rule.centre[rule_input.name]
            spread = rule.spread[rule_input.name]
            step = _step(rule_input.scale, statistics.spread[column])
            condition = RuleCondition(
                input=rule_input.name,
                level=_level(centre, statistics.centre[column], statistics.spread[column], rule_input.scale),
                around=rule_input.in_units(centre),
                low=rule_input.in_units(max(centre - spread, statistics.least[column])),
                high=rule_input.in_units(min(centre + spread, statistics.most[column])),
                step=rule_input.in_units(step),
                effect=scale.by_attribute(slopes.loc[rule_input.name].to_numpy() * step),
            )
            conditions.append(condition)
        at_centre = pd.Series(rule.intercepts) + pd.Series(rule.centre) @ slopes
        rules.append(QosRule(rule.number, rule.share, conditions, scale.by_attribute(at_centre.to_numpy())))
    return rules


def _step(kind: ScaleKind, deviation: float) -> float:
    """Chooses a change that is easy to read: a doubling, from no to yes, or a power of ten."""
    if kind == "log":
        return float(np.log(2))
    if kind == "flag":
        return 1.0
    return float(10 ** np.floor(np.log10(deviation)))


def _level(centre: float, mean: float, deviation: float, kind: ScaleKind) -> Level:
    """Labels a rule's centre by its distance from the input's mean.

    Terciles would not do here: most reliabilities are 1, so they would call 0.98 low.
    """
    if abs(centre - mean) <= NORMAL_TERCILE * deviation:
        return "medium"
    if centre > mean:
        return "yes" if kind == "flag" and centre > 0.5 else "high"
    return "no" if kind == "flag" and centre <= 0.5 else "low"
