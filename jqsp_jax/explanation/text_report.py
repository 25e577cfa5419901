"""What `jqsp explain` prints, for a reader who does not know what a fuzzy rule is."""

from collections.abc import Iterator
from textwrap import wrap
from typing import NamedTuple

import numpy as np
import pandas as pd

from jqsp_jax.explanation.attribute_scale import ByAttribute
from jqsp_jax.explanation.explanation import Explanation
from jqsp_jax.explanation.pair_explanation import PairExplanation
from jqsp_jax.explanation.pair_inputs import RuleInput
from jqsp_jax.explanation.qos_rules import QosRule
from jqsp_jax.explanation.wording import (
    attribute_units,
    format_number,
    headline,
    input_value,
    rule_conditions,
    with_unit,
)

_POOR_R2 = 0.7  # below this, the report warns; it is a judgement, not a measured limit
_MIN_WEIGHT = 0.005  # a rule with less weight would be shown as 0%
_LINE_CHARACTERS = 100
_TIMES = "\N{MULTIPLICATION SIGN}"
_R2_HEADING = "R² (1 is a perfect match)"


class TextBlock(NamedTuple):
    """Some lines of text, and perhaps a table under them."""

    lines: list[str]
    table: pd.DataFrame | None = None


def describe_rules(explanation: Explanation) -> Iterator[TextBlock]:
    """Yields the report on a whole model: an introduction, the rules' fidelity, the rules, and details."""
    yield _introduction(explanation)
    yield _fidelity(explanation)
    for rule in explanation.rules():
        yield _rule(rule, explanation)
    yield _glossary(explanation)
    for attribute in explanation.scales:
        yield _slopes(attribute, explanation)


def describe_pair(explanation: Explanation, pair: PairExplanation) -> Iterator[TextBlock]:
    """Yields the report on one prediction: its values, the inputs and rules behind it, and measurements."""
    yield _prediction(pair, explanation)
    yield _effects(pair, explanation)
    yield _glossary(explanation)
    yield _matching_rules(pair, explanation)
    if pair.measurements.empty:
        yield TextBlock(["No measurement shares a user, a service or a group with this pair."])
    else:
        yield TextBlock(["Related measurements, the most closely related first:"], pair.measurements)


def _introduction(explanation: Explanation) -> TextBlock:
    text = (
        "A pair is one user with one service. Each rule describes a group of similar pairs (IF), and the "
        "values in the middle of that group (THEN). A pair between groups gets a weighted average of their "
        "rules. Values are in the units of your measurements. A rule shows a pattern, not its cause."
    )
    return TextBlock([headline(explanation), "", *wrap(text, _LINE_CHARACTERS)])


def _fidelity(explanation: Explanation) -> TextBlock:
    units = attribute_units(explanation)
    rows = []
    for name, (pairs, r2, error) in explanation.fidelity.iterrows():
        is_factor = explanation.scales[str(name)] == "log"
        difference = f"{error - 1:.0%}" if is_factor else format_number(error, units[str(name)])
        rows.append([name, int(pairs), difference, _r2(r2) + (" (of the logarithms)" if is_factor else "")])
    lines = [
        f"How well the rules match the {explanation.of}, on test pairs that were not used to make them.",
        *_warnings(explanation),
    ]
    return TextBlock(lines, pd.DataFrame(rows, columns=["", "test pairs", "median difference", _R2_HEADING]))


def _warnings(explanation: Explanation) -> list[str]:
    return [
        f"Warning: the rules match {name} poorly. Use them only as a rough guide to it."
        for name, r2 in explanation.fidelity["r2"].items()
        if r2 < _POOR_R2
    ]


def _rule(rule: QosRule, explanation: Explanation) -> TextBlock:
    first, *others = rule_conditions(rule, explanation)
    units = attribute_units(explanation)
    values = [f"{name} is about {format_number(value, units[name])}" for name, value in rule.then.items()]
    return TextBlock(
        [
            f"Rule {rule.number} ({rule.share:.0%} of the pairs)",
            f"  IF   {first}",
            *(f"  AND  {condition}" for condition in others),
            f"  THEN {', '.join(values)}",
        ]
    )


def _glossary(explanation: Explanation) -> TextBlock:
    """Explains the inputs. Those that are computed in the same way share one explanation."""
    labels: dict[str, list[str]] = {}
    for rule_input in explanation.inputs:
        labels.setdefault(rule_input.meaning, []).append(rule_input.label)
    lines = ["What the inputs mean:"]
    indent = " " * 6
    for meaning, group in labels.items():
        lines += [f"  {label}" for label in group]
        lines += wrap(meaning, _LINE_CHARACTERS, initial_indent=indent, subsequent_indent=indent)
    return TextBlock(lines)


def _slopes(attribute: str, explanation: Explanation) -> TextBlock:
    rules = explanation.rules()
    rows = []
    for column, rule_input in enumerate(explanation.inputs):
        conditions = [rule.conditions[column] for rule in rules]
        changes = [_change(condition.effect[attribute], attribute, explanation) for condition in conditions]
        rows.append([f"{rule_input.label} {_step(rule_input, conditions[0].step)}", *changes])
    heading = with_unit(attribute, attribute_units(explanation)[attribute])
    lines = [f"How {heading} changes in each rule, if one input changes and the others stay the same:"]
    if explanation.scales[attribute] == "log":
        lines.append(f"({_TIMES}1.20 means 20% higher, and {_TIMES}0.80 means 20% lower.)")
    return TextBlock(lines, pd.DataFrame(rows, columns=["if", *(f"rule {rule.number}" for rule in rules)]))


def _prediction(pair: PairExplanation, explanation: Explanation) -> TextBlock:
    sources = {"predicted by the model": pair.predicted, "given by the rules": pair.by_rules}
    if pair.measured:
        sources["measured"] = pair.measured
    rows = [[source, *_values(values, explanation)] for source, values in sources.items()]
    rows.append([f"the rules' {_R2_HEADING}", *map(_r2, explanation.fidelity["r2"])])
    lines = [
        f"User {pair.user} on service {pair.service}",
        "",
        f"This explanation uses {headline(explanation)}.",
        "It is only useful if the rules give values close to the model's. It shows patterns, not causes.",
        *(f"The {side} has no measurement, so the rules use those of similar {side}s." for side in pair.cold),
        *_warnings(explanation),
        *(
            f"Warning: the rules miss this pair's {name} by an unusually large amount."
            for name in pair.missed
        ),
    ]
    return TextBlock(lines, pd.DataFrame(rows, columns=["", *_attribute_headings(explanation)]))


def _effects(pair: PairExplanation, explanation: Explanation) -> TextBlock:
    rows = [["START: a typical pair", "", "", *_values(pair.typical, explanation)]]
    for rule_input, entry in zip(explanation.inputs, pair.inputs, strict=True):
        changes = [_change(effect, name, explanation) for name, effect in entry["effect"].items()]
        here = input_value(rule_input, entry["value"])
        typical = input_value(rule_input, entry["typical"])
        rows.append([rule_input.label, here, typical, *changes])
    rows.append(["RESULT: this pair, by the rules", "", "", *_values(pair.by_rules, explanation)])
    lines = [
        "Why this pair differs from a typical pair, whose inputs are all at their medians.",
        f"Read each column of values downwards: every input multiplies ({_TIMES}) the value, or adds to it.",
    ]
    columns = ["input", "this pair", "typical pair", *_attribute_headings(explanation)]
    return TextBlock(lines, pd.DataFrame(rows, columns=columns))


def _matching_rules(pair: PairExplanation, explanation: Explanation) -> TextBlock:
    rules = {rule.number: rule for rule in explanation.rules()}
    rows = []
    for entry in sorted(pair.rules, key=lambda entry: entry["firing"], reverse=True):
        if entry["firing"] < _MIN_WEIGHT:
            break
        first, *others = rule_conditions(rules[entry["rule"]], explanation)
        cells = [str(entry["rule"]), f"{entry['firing']:.0%}", *_values(entry["output"], explanation)]
        rows.append([*cells, first])
        rows.extend([""] * len(cells) + [f"and {condition}"] for condition in others)
    lines = ["The rules that are nearest to this pair. The result is a weighted average of their values:"]
    columns = ["rule", "weight", *_attribute_headings(explanation), "the rule is for pairs where"]
    return TextBlock(lines, pd.DataFrame(rows, columns=columns))


def _attribute_headings(explanation: Explanation) -> list[str]:
    return [with_unit(name, unit) for name, unit in attribute_units(explanation).items()]


def _values(values: ByAttribute, explanation: Explanation) -> list[str]:
    return [format_number(values.get(name, np.nan)) for name in explanation.scales]


def _step(rule_input: RuleInput, step: float) -> str:
    if rule_input.scale == "log":
        return "doubles"
    if rule_input.scale == "flag":
        return "changes from no to yes"
    return f"rises by {format_number(step, rule_input.unit)}"


def _change(effect: float, attribute: str, explanation: Explanation) -> str:
    """Writes a factor, or a difference that is rounded to about 1% of the attribute's standard deviation."""
    if explanation.scales[attribute] == "log":
        return f"{_TIMES}{effect:.2f}"
    deviation = explanation.system.target_scale.spread[explanation.system.tasks.index(attribute)]
    decimals = max(0, 2 - int(np.floor(np.log10(deviation))))
    return f"{effect:+z.{decimals}f}"


def _r2(value: float) -> str:
    return "none: the value is constant" if np.isnan(value) else f"{value:.3f}"
