"""Fuzzy rules on plain tables."""

import logging
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from jqsp_jax.core.scale import Scale
from jqsp_jax.errors import InputError
from jqsp_jax.explanation import fuzzy
from jqsp_jax.explanation.fuzzy.antecedents import Antecedents
from jqsp_jax.explanation.fuzzy.config import RuleConfig
from jqsp_jax.explanation.fuzzy.fitting import fit_rules
from jqsp_jax.explanation.fuzzy.search import search_rules
from jqsp_jax.explanation.fuzzy.solver import solve, squared_loss
from jqsp_jax.explanation.fuzzy.tsk_model import load_rules
from jqsp_jax.storage import save_tree


def draw(rows, seed=0):
    """Two kinked targets, in units far from the standard ones. No line fits either."""
    random = np.random.default_rng(seed)
    x = pd.DataFrame({"load": random.uniform(0, 200, rows), "size": random.normal(5, 0.1, rows)})
    kink = abs(x["load"] - 100)
    return x, pd.DataFrame({"delay": 1000 + 3 * kink, "cost": 0.01 * kink + x["size"]})


X, Y = draw(180)


@pytest.fixture(scope="module")
def system():
    return fit_rules(X, Y, rules=3, width=1, alpha=0.1)


@pytest.fixture
def warned(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("jqsp_jax"), "propagate", True)  # a command turns it off
    return caplog


def test_rules_learn_what_a_line_cannot(system):
    x, y = draw(100, seed=1)
    assert ((system.predict(x) - y).pow(2).mean() < 0.1 * y.var()).all()


def test_one_rule_without_a_penalty_is_the_least_squares_line():
    (rule,) = fit_rules(X, 7 + 2 * X["load"] - 30 * X["size"], rules=1, alpha=0, tolerance=1e-10).rules()
    assert rule.intercepts == pytest.approx({"y1": 7})
    assert rule.slopes["y1"] == pytest.approx({"load": 2, "size": -30})
    assert rule.centre == pytest.approx(X.mean().to_dict())
    assert str(rule).endswith("THEN y1 = 7 + 2 load - 30 size")


def test_the_readable_rules_alone_reproduce_the_predictions(system):
    def gaussian(rule):
        return np.exp(-(((X - pd.Series(rule.centre)) / pd.Series(rule.spread)) ** 2).sum(axis=1) / 2)

    rules = system.rules()
    firing = [gaussian(rule) / sum(map(gaussian, rules)) for rule in rules]
    lines = [rule.intercepts["cost"] + X @ pd.Series(rule.slopes["cost"]) for rule in rules]
    assert_allclose(np.sum(np.multiply(firing, lines), axis=0), system.predict(X, "cost"), rtol=1e-9)
    assert_allclose([rule.share for rule in rules], np.mean(firing, axis=1))


def test_labels_follow_the_terciles_even_where_they_coincide():
    x = pd.DataFrame({"load": np.linspace(0, 100, 180), "size": np.repeat([5.0, 6], [150, 30])})
    labels = [tuple(rule.labels.values()) for rule in fit_rules(x, x.load, rules=3).rules()]
    assert labels == [("low", "medium"), ("medium", "medium"), ("high", "high")]


def test_a_worked_explanation(system):
    points = np.array([[-2, -1, -0.5, 0, 0.5, 1, 2]]).T
    targets = np.column_stack([abs(points), 2 * abs(points), [-2, -1, 0, 1, 0, 1, 2]])
    antecedents = Antecedents(np.array([[-1.0], [1.0]]), np.ones((2, 1)))
    config = RuleConfig(alpha=0.5, beta=0.45, tolerance=1e-9)
    worked = replace(
        system,
        inputs=("x",),
        tasks=("a", "b", "c"),
        input_scale=Scale.of(points),
        target_scale=Scale.of(targets),
        antecedents=antecedents,
        solution=solve(squared_loss(antecedents, points, targets), config),
        shares=np.full(2, 0.5),
    )
    assert_allclose(worked.predict([[0.5]]), [[0.452751, 0.905502, 0.687013]], atol=1e-5)
    parts = worked.explain([0.5], "c")
    assert_allclose(parts.rules["contribution"], [0.154217, 0.532796], atol=1e-5)
    assert_allclose([parts.shared, parts.specific], [-0.029086, 0.716099], atol=1e-5)
    assert parts.rank == 1
    assert [norm > 0 for norm in parts.specific_norms.values()] == [False, False, True]


@pytest.mark.parametrize(
    "row", [X.iloc[3], X.iloc[[3]], X.iloc[3].to_dict(), X.to_numpy()[3], X.iloc[3, ::-1]]
)
def test_an_explanation_adds_up_in_real_units(system, row):
    parts = system.explain(row, "delay")
    totals = [parts.prediction, parts.rules["contribution"].sum(), parts.shared + parts.specific]
    assert_allclose(totals, system.predict(X, "delay")[3])


def test_both_layouts_agree_where_they_hold_the_same_rows():
    first = X.index < 70
    gaps = pd.DataFrame({"delay": Y.delay.where(first), "cost": Y.cost.where(~first)})
    inputs = {"delay": X[first], "cost": X[~first].iloc[:, ::-1]}
    targets = {"cost": Y.cost[~first], "delay": Y.delay[first]}
    named = fit_rules(inputs, targets, rules=3).predict(X)
    assert_frame_equal(named, fit_rules(X, gaps, rules=3).predict(X))
    listed = fit_rules(
        [X.to_numpy()[first], X.to_numpy()[~first]],
        [targets["delay"].to_numpy(), list(targets["cost"])],
        rules=3,
    )
    assert_allclose(listed.predict(X.to_numpy())[["y1", "y2"]], named)


def test_a_small_task_gains_from_a_large_one_like_it():
    (x, y), noise = draw(100, seed=1), np.random.default_rng(0).normal(0, 30, 10)
    few = X[:10], Y.delay[:10] + noise
    together = fit_rules(
        {"many": X, "few": few[0]}, {"many": Y.delay, "few": few[1]}, rules=3, width=1, beta=0.99
    )
    alone = fit_rules(*few, rules=3, width=1)
    assert (together.predict(x, "few") - y.delay).std() < (alone.predict(x, "delay") - y.delay).std()


def test_units_do_not_matter(system):
    scaled = fit_rules(X * 1e6, Y * 1e-3, rules=3, width=1, alpha=0.1)
    assert_allclose(scaled.predict(X * 1e6), system.predict(X) * 1e-3, rtol=1e-6)


def test_constant_columns_and_far_inputs():
    flat = fit_rules(X.assign(size=0.1), Y.assign(cost=0.1), rules=3)
    predicted = flat.predict([[50, 0.1], [50, 7], [1e9, 0.1]])
    assert np.isfinite(predicted).all(axis=None)
    assert_allclose(predicted.iloc[0], predicted.iloc[1], rtol=1e-6)
    assert_allclose(predicted.cost[0], 0.1)


def test_predictions_keep_the_index_and_take_columns_by_name(system):
    assert_frame_equal(system.predict(X.iloc[[9, 2], ::-1]), system.predict(X).iloc[[9, 2]])
    assert system.predict(X[:0]).shape == (0, 2)


def test_saving_and_loading(system, tmp_path):
    system.save(tmp_path / "rules.jqsp")
    loaded = load_rules(tmp_path / "rules.jqsp")
    assert_frame_equal(loaded.predict(X), system.predict(X), check_exact=True)
    assert (loaded.rules(), loaded.config) == (system.rules(), system.config)
    save_tree(tmp_path / "model.jqsp", "model", {})
    with pytest.raises(InputError, match="not a jqsp rules file"):
        load_rules(tmp_path / "model.jqsp")


def test_search_finds_that_a_kink_needs_rules():
    found, again = (search_rules(X, Y, rules=(1, 3, 500), width=1, alpha=(0.1, 300), folds=3) for _ in "12")
    assert (found.best.config.rules, found.best.config.alpha) == (3, 0.1)
    assert len(found.scores) == 4
    assert found.scores.error.iloc[-1] == pytest.approx(1, abs=0.05)  # no better than the mean
    assert_frame_equal(found.scores, again.scores)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"iterations": 2}, "limit of 2 iterations"),
        ({"fuzzifier": 2}, "same centre"),
        ({"beta": 0.1}, "share nothing"),
        ({"beta": 2}, "no task has a part of its own"),
    ],
)
def test_warnings(warned, settings, words):
    blob = pd.DataFrame(np.random.default_rng(0).normal(size=(180, 12)))
    fit_rules(blob, Y, rules=3, fuzzifier=1.1)
    assert not warned.text
    fit_rules(blob, Y, **{"rules": 3, "fuzzifier": 1.1} | settings)
    assert words in warned.text


@pytest.mark.parametrize(
    ("inputs", "targets", "settings", "words"),
    [
        (X.assign(size=np.nan), Y, {}, "inputs: column 'size' is nan at position 0"),
        (
            {"a": X, "b": X.assign(load=np.inf)},
            {"a": Y.cost, "b": Y.cost},
            {},
            "task 'b': column 'load' is inf",
        ),
        (X, Y.assign(cost=np.inf), {}, "targets: column 'cost' is inf"),
        (X, Y.assign(cost=np.nan), {}, "task 'cost' has no value"),
        ({"a": X}, {"a": Y.cost * np.nan}, {}, "targets of task 'a'.* is nan"),
        ({"a": X, "b": X[:0]}, {"a": Y.cost, "b": Y.cost[:0]}, {}, "task 'b' has no value"),
        (X, Y[:5], {}, "180 rows but targets .* has 5"),
        ({"a": X}, {"a": Y.cost[:5]}, {}, "targets of task 'a': need one column of 180 rows"),
        ({"a": X}, {"b": Y.cost}, {}, "tasks a, but targets has b"),
        ({"a": X}, Y, {}, "targets: tasks with their own rows need a dict"),
        (
            {"a": X, "b": X[["load"]]},
            {"a": Y.cost, "b": Y.cost},
            {},
            "task 'b': the columns must be load, size",
        ),
        (X.assign(size="big"), Y, {}, "column 'size' is not numeric"),
        (X[["load", "load"]], Y, {}, "each with its own name"),
        (np.ones((2, 2, 2)), Y, {}, "inputs is not a table"),
        (X.round(-3), Y, {"rules": 2}, "only 1 distinct rows"),
        (X, Y, {"rules": 0}, "rules cannot be 0"),
        (X, Y, {"fuzzifier": 1}, "fuzzifier cannot be 1"),
        (X, Y, {"width": 0}, "width cannot be 0"),
        (X, Y, {"alpha": -1}, "alpha cannot be -1"),
        (X, Y, {"beta": -1}, "beta cannot be -1"),
        (X, Y, {"growth": 1}, "growth cannot be 1"),
        (X, Y, {"schedule": "fast"}, "'balanced' or 'paper'"),
        (X, Y, {"rule": 3}, "did you mean 'rules'"),
    ],
)
def test_mistakes_in_fitting(inputs, targets, settings, words):
    with pytest.raises(InputError, match=words):
        fit_rules(inputs, targets, **settings)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda system: system.predict(X, "dealy"), "did you mean 'delay'"),
        (
            lambda system: system.predict(X.assign(extra=1)),
            "must be load, size, but they are load, size, extra",
        ),
        (lambda system: system.predict(np.ones((1, 3))), "must be load, size"),
        (lambda system: system.explain(X.iloc[0]), "name the task"),
        (lambda system: system.explain(X, "cost"), "one row at a time"),
        (lambda _: search_rules(X, Y, folds=1), "folds cannot be 1"),
        (lambda _: search_rules(X, Y, rules=500), "rules up to 144"),
        (lambda _: search_rules(X, Y.assign(cost=Y.cost[:1])), "task 'cost' has too few rows"),
    ],
)
def test_mistakes_in_use(system, call, words):
    with pytest.raises(InputError, match=words):
        call(system)


def test_settings_are_checked_when_constructed_directly():
    with pytest.raises(InputError, match="fuzzifier cannot be 1"):
        RuleConfig(fuzzifier=1)


def test_the_regressor_imports_nothing_about_qos():
    general = (
        r"explanation\.fuzzy\.|core\.(scale|seeds) |errors |files |settings |storage |training\.float64 "
    )
    padding = r"graph\.padding |graph\.\w+ import padded, padded_size$"
    for file in Path(fuzzy.__file__).parent.glob("*.py"):
        imports = re.findall(r"^ *from jqsp_jax\.(.*)", file.read_text("utf-8"), re.MULTILINE)
        assert [line for line in imports if not re.match(f"{general}|{padding}", line)] == []
