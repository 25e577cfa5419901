"""Numbers, inputs and conditions in plain English, for the text report and the plot."""

import numpy as np

from jqsp_jax.explanation.explanation import Explanation
from jqsp_jax.explanation.pair_inputs import RuleInput
from jqsp_jax.explanation.qos_rules import QosRule, RuleCondition

_ALMOST_ALWAYS = 0.95  # a yes-or-no condition that holds for this fraction of pairs is stated as a fact


def format_number(value: float, unit: str | None = None) -> str:
    """Writes three significant digits with no exponent, and then any unit. NaN is left blank."""
    if np.isnan(value):
        return ""
    rounded = round(value, 12) + 0.0  # drops rounding error, and the sign of -0.0
    digits = np.format_float_positional(rounded, precision=3, fractional=False, trim="-")
    return f"{digits} {unit}" if _is_written(unit) else digits


def with_unit(name: str, unit: str | None) -> str:
    """Writes the heading of a column or an axis, such as "rt (ms)"."""
    return f"{name} ({unit})" if _is_written(unit) else name


def attribute_units(explanation: Explanation) -> dict[str, str | None]:
    """Returns the unit of each attribute, where it is known."""
    return {attribute.name: attribute.unit for attribute in explanation.model.data.attributes}


def headline(explanation: Explanation) -> str:
    """Says how many rules there are, and what they describe."""
    count = len(explanation.system.shares)
    rules = "1 rule that summarises" if count == 1 else f"{count} rules that summarise"
    if explanation.of == "predictions":
        return f"{rules} the predictions of {explanation.model.name}"
    return f"{rules} the measurements"


def input_value(rule_input: RuleInput, value: float, usual: str = "usual") -> str:
    """Writes a value of an input, such as "yes", "120 ms" or "20% higher than usual"."""
    if rule_input.scale == "flag":
        return "yes" if value else "no"
    if rule_input.relative_to is None:
        return format_number(value, rule_input.unit)
    if rule_input.scale == "log":
        difference = round(value - 1, 2)
        size = f"{abs(difference):.0%}"
    else:
        difference = round(value, 12)
        size = format_number(abs(difference), rule_input.unit)
    if difference == 0:
        return f"the same as {usual}"
    return f"{size} {'higher' if difference > 0 else 'lower'} than {usual}"


def rule_conditions(rule: QosRule, explanation: Explanation) -> list[str]:
    """Writes a sentence for each condition that sets the rule apart. Medium inputs are left out."""
    sentences = []
    for column, (rule_input, condition) in enumerate(zip(explanation.inputs, rule.conditions, strict=True)):
        if condition.level == "medium":
            continue
        if rule_input.scale == "flag":
            overall = explanation.system.input_scale.centre[column]
            sentences.append(_flag_condition(rule_input, condition, overall))
        elif rule_input.relative_to is not None:
            around = input_value(rule_input, condition.around, usual=rule_input.relative_to)
            sentences.append(f"{rule_input.label} is about {around}")
        else:
            around = input_value(rule_input, condition.around)
            typical = input_value(rule_input, rule_input.in_units(explanation.medians[column]))
            sentences.append(f"{rule_input.label} is {condition.level}: about {around} (typical: {typical})")
    return sentences or ["all inputs are near their average"]


def _flag_condition(rule_input: RuleInput, condition: RuleCondition, overall: float) -> str:
    """The centre of a yes-or-no input is the fraction of the rule's pairs for which the answer is yes."""
    if condition.around >= _ALMOST_ALWAYS:
        return f"the user and the service are in the {rule_input.label}"
    if condition.around <= 1 - _ALMOST_ALWAYS:
        return f"the user and the service are not in the {rule_input.label}"
    how_often = "more often" if condition.around > overall else "less often"
    return (
        f"the user and the service are {how_often} in the {rule_input.label}: "
        f"{condition.around:.0%} of these pairs (all pairs: {overall:.0%})"
    )


def _is_written(unit: str | None) -> bool:
    return unit not in (None, "fraction")
