"""Explanations in words and small tables, for a reader who does not know what a fuzzy rule is."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from jqsp_jax.explanation.explanation import ByAttribute, Explanation, PairExplanation, QosRule
from jqsp_jax.explanation.units import Scale

_DOUBTFUL_R2 = 0.7
_FAINT = 0.005
_TIMES = "\N{MULTIPLICATION SIGN}"


class Section(NamedTuple):
    """Some lines of text, and perhaps a table under them."""

    lines: list[str]
    table: pd.DataFrame | None = None


def describe_rules(explanation: Explanation) -> Iterator[Section]:
    """How far to trust the rules, the rules, their slopes, and what their inputs mean."""
    yield _fidelity(explanation)
    yield from map(_rule, explanation.rules())
    yield from (_slopes(name, explanation) for name in explanation.scales)
    yield _glossary(explanation)
    yield Section(
        [
            "Inputs that a rule leaves out are medium. A pair between rules gets a blend of them.",
            "Rules show association, not cause.",
        ]
    )


def describe_pair(explanation: Explanation, pair: PairExplanation) -> Iterator[Section]:
    """The prediction, the inputs and rules behind it, and the closest measurements."""
    yield _prediction(pair, explanation)
    yield _effects(pair, explanation)
    yield _firing(pair, explanation)
    if pair.measurements.empty:
        yield Section(["No measurement shares a user, a service or a group with this pair."])
    else:
        yield Section(["The measurements that bear on it most directly:"], pair.measurements)


def number(value: float) -> str:
    """Three significant digits, with no exponent."""
    if np.isnan(value):
        return ""
    return np.format_float_positional(round(value, 12) + 0.0, precision=3, fractional=False, trim="-")


def headline(explanation: Explanation) -> str:
    count, name = len(explanation.system.shares), explanation.model.name
    subject = f"what {name} predicts" if explanation.of == "predictions" else "the measurements"
    return f"{count} rule{'s' * (count > 1)} for {subject}"


def _fidelity(explanation: Explanation) -> Section:
    fidelity, rows = explanation.fidelity.to_dict("index"), []
    for name, scale in explanation.scales.items():
        pairs, r2, error = fidelity[name].values()
        typical = f"a factor of {error:.2f}" if scale == "log" else number(error)
        rows.append([name, pairs, _r2(r2, scale), typical])
    lines = [f"{headline(explanation)}, in the units of the measurements.", *_doubts(explanation)]
    return Section(lines, pd.DataFrame(rows, columns=["", "held-out pairs", "R²", "median error"]))


def _doubts(explanation: Explanation) -> list[str]:
    return [
        f"The rules miss much of what moves {name}; read them as a rough guide to it."
        for name, r2 in explanation.fidelity["r2"].items()
        if r2 < _DOUBTFUL_R2
    ]


def _glossary(explanation: Explanation) -> Section:
    rows = [[one.name, one.meaning] for one in explanation.inputs]
    return Section([], pd.DataFrame(rows, columns=["input", "meaning"]))


def _rule(rule: QosRule) -> Section:
    conditions = _conditions(rule)
    lines = [f"  {'AND' if place else 'IF':<4} {text}" for place, text in enumerate(conditions)]
    return Section(
        [f"Rule {rule.number} ({rule.share:.0%} of pairs)", *lines, f"  THEN {_listed(rule.then)}"]
    )


def _conditions(rule: QosRule) -> list[str]:
    """Only those that set the rule apart."""
    telling = [
        f"{part.input} is {part.level}" + f" (about {number(part.around)})" * (part.level in ("low", "high"))
        for part in rule.conditions
        if part.level != "medium"
    ]
    return telling or ["every input is medium"]


def _slopes(name: str, explanation: Explanation) -> Section:
    rules, scale, rows = explanation.rules(), explanation.scales[name], []
    for column, one in enumerate(explanation.inputs):
        parts = [rule.conditions[column] for rule in rules]
        step = {"log": "doubles", "linear": f"rises by {number(parts[0].step)}", "flag": "turns to yes"}
        rows.append([one.name, step[one.scale], *(_change(part.effect[name], scale) for part in parts)])
    columns = ["where", "", *(f"rule {rule.number}" for rule in rules)]
    return Section([f"How {name} changes within each rule:"], pd.DataFrame(rows, columns=columns))


def _prediction(pair: PairExplanation, explanation: Explanation) -> Section:
    values = {"model": pair.predicted, "rules": pair.by_rules}
    values |= {"measured": pair.measured} if pair.measured else {}
    r2 = explanation.fidelity["r2"]
    rows = [
        [name, *(number(by.get(name, np.nan)) for by in values.values()), _r2(r2[name], scale)]
        for name, scale in explanation.scales.items()
    ]
    lines = [
        f"User {pair.user} on service {pair.service}, explained by {headline(explanation)}.",
        *(f"The {side} has no measurement, so others like it stand in for it." for side in pair.cold),
        *_doubts(explanation),
        *(f"The rules miss this pair's {name} by more than usual." for name in pair.missed),
    ]
    return Section(lines, pd.DataFrame(rows, columns=["", *values, "held-out R² of the rules"]))


def _effects(pair: PairExplanation, explanation: Explanation) -> Section:
    scales = explanation.scales
    rows: list[list[str]] = []
    for one, part in zip(explanation.inputs, pair.inputs, strict=True):
        here, typical = _value(part["value"], one.scale), _value(part["typical"], one.scale)
        rows.append([one.name, here, typical, *map(_change, part["effect"].values(), scales.values())])
    head = f"For a typical pair, {_listed(pair.typical)}. This one differs by:"
    return Section([head], pd.DataFrame(rows, columns=["input", "here", "typical", *scales]))


def _firing(pair: PairExplanation, explanation: Explanation) -> Section:
    rows = []
    for rule, part in sorted(
        zip(explanation.rules(), pair.rules, strict=True), key=lambda x: -x[1]["firing"]
    ):
        if part["firing"] >= _FAINT:
            first, *others = _conditions(rule)
            cells = [str(rule.number), f"{part['firing']:.0%}", *map(number, part["output"].values())]
            rows += [[*cells, first], *([""] * len(cells) + [f"and {other}"] for other in others)]
    columns = ["rule", "weight", *explanation.scales, "if"]
    return Section(["The rules that apply, and what each gives here:"], pd.DataFrame(rows, columns=columns))


def _change(effect: float, scale: Scale) -> str:
    return f"{_TIMES}{effect:.2f}" if scale == "log" else "+" * (effect >= 0) + number(effect)


def _value(value: float, scale: Scale) -> str:
    return ("yes" if value else "no") if scale == "flag" else number(value)


def _listed(values: ByAttribute) -> str:
    return ", ".join(f"{name} is about {number(value)}" for name, value in values.items())


def _r2(value: float, scale: Scale) -> str:
    return (
        "undefined: it never varies" if np.isnan(value) else f"{value:.3f}" + " (of logs)" * (scale == "log")
    )
