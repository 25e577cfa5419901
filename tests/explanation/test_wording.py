"""The sentences that `jqsp explain` prints, for a made-up network whose facts are known."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest

import jqsp_jax as jq
from jqsp_jax.explanation.pair_inputs import RuleInput
from jqsp_jax.explanation.text_report import describe_pair, describe_rules
from jqsp_jax.explanation.wording import input_value, rule_conditions


@dataclass(frozen=True)
class Borders:
    """Predicts 10 ms inside a country and 200 ms between two. A quarter of the pairs are inside one."""

    def fit(self, data, run):
        return jq.Fit({}, [])

    def scorer(self, state, data):
        return lambda user, service: np.where(user % 4 == service % 4, 10.0, 200.0)[:, None]


@pytest.fixture(scope="module")
def explanation():
    user, service = np.indices((20, 20)).reshape(2, -1)
    log = pd.DataFrame(
        {"user": user, "service": service, "rt_ms": np.random.default_rng(0).uniform(1, 300, 400)}
    )
    countries = pd.DataFrame({"country": ["FR", "US", "IN", "BR"] * 5})
    data = jq.read(log, users=countries.assign(user=range(20)), services=countries.assign(service=range(20)))
    return jq.explain(jq.fit(data, Borders), rules=2, alpha=0, tolerance=1e-8)


def test_rules_are_sentences_with_units(explanation):
    lines = [line for block in describe_rules(explanation) for line in block.lines]
    inside = lines.index("  IF   the user and the service are in the same country")
    abroad = lines.index("  IF   the user and the service are not in the same country")
    assert lines[inside + 1] == "  THEN rt_ms is about 10 ms"
    assert lines[abroad + 1] == "  THEN rt_ms is about 200 ms"


def test_a_yes_or_no_input_that_is_mixed_is_a_percentage_of_pairs(explanation):
    rule = explanation.rules()[0]
    mixed = replace(rule, conditions=[replace(rule.conditions[0], level="high", around=0.331)])
    (sentence,) = rule_conditions(mixed, explanation)
    assert "are more often in the same country: 33% of these pairs (all pairs: 2" in sentence


def test_one_prediction_is_a_calculation_from_a_typical_pair(explanation):
    _, effects, *_ = describe_pair(explanation, explanation.pair(0, 4))
    assert effects.table.to_numpy().tolist() == [
        ["START: a typical pair", "", "", "200"],
        ["same country", "yes", "no", "\N{MULTIPLICATION SIGN}0.05"],
        ["RESULT: this pair, by the rules", "", "", "10"],
    ]


@pytest.mark.parametrize(
    ("scale", "value", "words"),
    [
        ("log", 0.3, "70% lower than usual"),
        ("log", 2.5, "150% higher than usual"),
        ("log", 1.001, "the same as usual"),
        ("linear", -2.0, "2 ms lower than usual"),
        ("linear", 1e-17, "the same as usual"),
    ],
)
def test_a_relative_input_is_compared_with_the_usual(scale, value, words):
    assert input_value(RuleInput("", "", "", scale, "ms", relative_to="the usual rt"), value) == words
