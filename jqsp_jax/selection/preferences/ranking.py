"""Ranking candidates, with the reasons for each score."""

import numpy as np
import pandas as pd
from jaxtyping import Int

from jqsp_jax.core.credentials import without_credentials
from jqsp_jax.errors import InputError
from jqsp_jax.io.formats import Source, read_table
from jqsp_jax.selection.preferences.candidates import (
    check_units,
    distinct_rows,
    read_patterns,
    tie_keys,
    with_quantities,
)
from jqsp_jax.selection.preferences.net import Net, Patterns, Preference, Rule, levels


def select(
    net: Net, candidates: Source, k: int | None = None, *, encoding: str | None = None
) -> pd.DataFrame:
    """The best `k` candidates, or all of them, best first.

    Returns:
        `rank`, the candidates' own columns, `score` (lower is better) and `reasons`. A column of the
        candidates that has one of these three names is kept as `candidate_rank`, and so on. Passwords and
        tokens are left out, as from every table.
    """
    if k is not None and k < 1:
        raise InputError(f"k must be 1 or more, not {k}")
    table = with_quantities(net, read_table(candidates, encoding=encoding))
    check_units(net, table)
    # Many candidates share a pattern, which is scored and put into words only once.
    patterns, pattern_of = distinct_rows(read_patterns(net, table))
    scores = net.scores(net.violations(patterns)).round(12)  # 0.6, and not 0.6000000000000001
    order = _best_first(levels(scores)[pattern_of], tie_keys(net, table), k)
    position, shown = pd.factorize(pattern_of[order])

    ranked = without_credentials(
        table.frame.take(order).reset_index(drop=True), keep=map(table.find, net.columns)
    )
    for name in ("rank", "score", "reasons"):
        ranked = _vacate(ranked, name)
    ranked.insert(0, "rank", np.arange(1, len(order) + 1))
    return ranked.assign(
        score=scores[pattern_of[order]], reasons=_reasons(net, patterns[shown]).array.take(position)
    )


def _best_first(
    level: Int[np.ndarray, " row"], keys: list[np.ndarray], k: int | None
) -> Int[np.ndarray, " best"]:
    rows = np.arange(len(level))
    if k is not None and k < len(level):
        rows = rows[level <= np.partition(level, k - 1)[k - 1]]
    return rows[np.lexsort([key[rows] for key in (*reversed(keys), level)])[:k]]


def _vacate(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    if name not in frame.columns:
        return frame
    return _vacate(frame, f"candidate_{name}").rename(columns={name: f"candidate_{name}"})


def _reasons(net: Net, patterns: Patterns) -> "pd.Series[str]":
    """Such as `rt fast (best); country elsewhere (+1, prefers Germany when rt is fast)`."""
    used, costs = net.rules_used(patterns), net.costs(net.violations(patterns))
    clauses = []
    for axis, preference in enumerate(net.preferences.values()):
        cases, case_of = distinct_rows(
            np.column_stack([used[:, axis], patterns[:, axis], pd.factorize(costs[:, axis])[0]])
        )
        amounts = pd.unique(costs[:, axis])
        words = [
            _clause(preference, preference.rules[rule], value, amounts[cost]) for rule, value, cost in cases
        ]
        clauses.append(pd.Series(pd.array(words, dtype="str").take(case_of)))
    return sum(("; " + clause for clause in clauses[1:]), start=clauses[0])


def _clause(preference: Preference, rule: Rule, code: int, cost: float) -> str:
    value = preference.values[code]
    verdict = f"{cost:+.3g}, prefers {rule.prefer[0]}" if rule.violation(value) else "best"
    condition = " and ".join(f"{parent} is {wanted}" for parent, wanted in rule.when.items())
    return f"{preference.name} {value} ({verdict}{condition and ' when ' + condition})"
