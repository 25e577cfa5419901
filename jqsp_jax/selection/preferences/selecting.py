"""Ranking candidates, with the reasons for each score."""

import numpy as np
import pandas as pd
from jaxtyping import Int

from jqsp_jax.core.credentials import without_credentials
from jqsp_jax.errors import check_count
from jqsp_jax.io.formats import Source, read_table
from jqsp_jax.selection.preferences.net import Net, Patterns, dense_ranks
from jqsp_jax.selection.preferences.patterns import (
    check_units,
    factorise_rows,
    read_patterns,
    tie_break_keys,
    with_numeric_columns,
)
from jqsp_jax.selection.preferences.preference import Preference, Rule


def select(
    net: Net, candidates: Source, k: int | None = None, *, encoding: str | None = None
) -> pd.DataFrame:
    """Ranks a table of candidates by a preference net, and gives the reasons for each score.

    Args:
        net: The preferences.
        candidates: A file or a DataFrame, with a row per service and the columns that the net reads.
        k: How many of the best to keep. By default, all.
        encoding: The text encoding of the file, if it is detected wrongly.

    Returns:
        A row per candidate, best first: `rank`, the candidates' own columns, `score` (lower is better) and
        `reasons`. A column of the candidates that has one of these three names is kept as `candidate_rank`,
        and so on. Passwords and tokens are left out, as from every table.

    Raises:
        InputError: If a column is missing, a cell is blank or unlisted and its attribute has no `other`, or
            a column is clearly in a different unit from its bins.

    Examples:
        >>> import pandas as pd
        >>> import jqsp_jax as jq
        >>> net = jq.load_net("data/preferences.toml")
        >>> offers = pd.DataFrame({"rt": [0.3, 0.5], "tp": [50, 120], "country": ["Peru", "Germany"]})
        >>> jq.select(net, offers)[["rank", "country", "score"]]
           rank  country  score
        0     1  Germany    0.6
        1     2     Peru    1.0
    """
    if k is not None:
        check_count("k", k)
    table = with_numeric_columns(net, read_table(candidates, encoding=encoding))
    check_units(net, table)
    # Many candidates share a pattern, which is scored and put into words only once.
    patterns, pattern_of = factorise_rows(read_patterns(net, table))
    scores = net.scores(net.violations(patterns)).round(12)  # 0.6, and not 0.6000000000000001
    order = _top_rows(dense_ranks(scores)[pattern_of], tie_break_keys(net, table), k)
    position, shown = pd.factorize(pattern_of[order])

    ranked = without_credentials(
        table.frame.take(order).reset_index(drop=True), keep=map(table.find, net.columns)
    )
    for name in ("rank", "score", "reasons"):
        ranked = _free_column_name(ranked, name)
    ranked.insert(0, "rank", np.arange(1, len(order) + 1))
    return ranked.assign(
        score=scores[pattern_of[order]], reasons=_reasons(net, patterns[shown]).array.take(position)
    )


def _top_rows(
    score_rank: Int[np.ndarray, " row"], tie_keys: list[np.ndarray], k: int | None
) -> Int[np.ndarray, " best"]:
    """The best `k` rows, by score and then by each tie-break key. Rows that score worse are not sorted."""
    rows = np.arange(len(score_rank))
    if k is not None and k < len(score_rank):
        rows = rows[score_rank <= np.partition(score_rank, k - 1)[k - 1]]
    return rows[np.lexsort([key[rows] for key in (*reversed(tie_keys), score_rank)])[:k]]


def _free_column_name(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    """Renames a column `name` to `candidate_name`, and likewise any column that has that name."""
    if name not in frame.columns:
        return frame
    return _free_column_name(frame, f"candidate_{name}").rename(columns={name: f"candidate_{name}"})


def _reasons(net: Net, patterns: Patterns) -> "pd.Series[str]":
    """Explains each pattern, as in `rt fast (best); country elsewhere (+1, prefers Germany)`."""
    used = net.rules_used(patterns)
    costs = net.costs(net.violations(patterns))
    clauses = []
    for axis, preference in enumerate(net.preferences.values()):
        # Each combination of a rule, a value and a cost is put into words once.
        cost_codes, amounts = pd.factorize(costs[:, axis])
        cases, case_of = factorise_rows(np.column_stack([used[:, axis], patterns[:, axis], cost_codes]))
        words = [
            _reason(preference, preference.rules[rule], value, amounts[cost]) for rule, value, cost in cases
        ]
        clauses.append(pd.Series(pd.array(words, dtype="str").take(case_of)))
    return sum(("; " + clause for clause in clauses[1:]), start=clauses[0])


def _reason(preference: Preference, rule: Rule, code: int, cost: float) -> str:
    """Explains what one attribute adds to a score."""
    value = preference.values[code]
    verdict = f"{cost:+.3g}, prefers {rule.prefer[0]}" if rule.violation(value) else "best"
    condition = " and ".join(f"{parent} is {wanted}" for parent, wanted in rule.when.items())
    if condition:
        verdict += f" when {condition}"
    return f"{preference.name} {value} ({verdict})"
