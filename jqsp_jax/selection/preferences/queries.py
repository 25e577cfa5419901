"""Questions about a net. A pattern is a dict, or a table's row, that gives each attribute a value."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jqsp_jax.errors import InputError
from jqsp_jax.io.formats import Source, read_table
from jqsp_jax.selection.preferences.net import TIE_TOLERANCE, Net, Patterns
from jqsp_jax.selection.preferences.patterns import check_units, read_patterns
from jqsp_jax.selection.preferences.selecting import select

# The list of all patterns is held in memory, with a text of reasons for each.
_MAX_PATTERNS = 5_000_000


def violations(net: Net, candidates: Source, *, encoding: str | None = None) -> pd.DataFrame:
    """Computes how far each candidate lies below the best value of each attribute.

    Args:
        net: The preferences.
        candidates: A file or a DataFrame, with a row per service and the columns that the net reads.
        encoding: The text encoding of the file, if it is detected wrongly.

    Returns:
        The violation matrix: a row per candidate, in their own order, and a column per attribute.

    Raises:
        InputError: If the net cannot read the table, as in `select`.

    Examples:
        >>> from jqsp_jax.selection.preferences import load_net, violations
        >>> net = load_net("data/preferences.toml")
        >>> violations(net, "data/candidates.csv").head(2)
            rt   tp  country
        0  1.0  0.0      0.0
        1  4.0  4.0      1.0
    """
    table = read_table(candidates, encoding=encoding)
    check_units(net, table)
    patterns = read_patterns(net, table)
    return pd.DataFrame(net.violations(patterns), columns=list(net.preferences))


def explain(net: Net, pattern: Mapping[str, Any]) -> pd.DataFrame:
    """Explains the score of one pattern, attribute by attribute.

    Args:
        net: The preferences.
        pattern: A dict, or a row of a table, with a value for each attribute. An attribute with bins
            takes a number or a label.

    Returns:
        A row per attribute: its `value`, the `rule` that applies (counted from 1), the `violation`, and the
        `cost` that it adds to the score.

    Raises:
        InputError: If the pattern lacks an attribute, or has an unknown value.

    Examples:
        >>> from jqsp_jax.selection.preferences import explain, load_net
        >>> net = load_net("data/preferences.toml")
        >>> explain(net, {"rt": 0.3, "tp": "medium", "country": "Peru"}).round(2).loc["country"].to_dict()
        {'value': 'elsewhere', 'rule': 1, 'violation': 4.0, 'cost': 0.8}
    """
    codes = _encode(net, pattern)
    found = net.violations(codes)
    columns = {
        "value": [each.values[code] for each, code in zip(net.preferences.values(), codes[0], strict=True)],
        "rule": net.rules_used(codes)[0] + 1,
        "violation": found[0],
        "cost": net.costs(found)[0],
    }
    return pd.DataFrame(columns, index=pd.Index(net.preferences, name="attribute"))


def compare(net: Net, first: Mapping[str, Any], second: Mapping[str, Any]) -> int:
    """Tells which of two patterns the net prefers.

    Args:
        net: The preferences.
        first: A dict, or a row of a table, with a value for each attribute. An attribute with bins
            takes a number or a label.
        second: Another pattern.

    Returns:
        -1 if `first` is better, 1 if `second` is, and 0 if they tie. Sorting expects these signs.

    Raises:
        InputError: If a pattern lacks an attribute, or has an unknown value.

    Examples:
        >>> from jqsp_jax.selection.preferences import compare, load_net
        >>> net = load_net("data/preferences.toml")
        >>> fast = {"rt": "fast", "tp": "high", "country": "Germany"}
        >>> compare(net, fast, fast | {"rt": "slow"})
        -1
    """
    one, other = net.scores(net.violations(np.concatenate([_encode(net, first), _encode(net, second)])))
    if abs(one - other) <= TIE_TOLERANCE:
        return 0
    return -1 if one < other else 1


def best_pattern(net: Net) -> dict[str, str]:
    """Finds the pattern that has no violation, and so is the best under any weights.

    Args:
        net: The preferences.

    Returns:
        The best value of each attribute, given the best values of its parents.

    Examples:
        >>> from jqsp_jax.selection.preferences import best_pattern, load_net
        >>> net = load_net("data/preferences.toml")
        >>> best_pattern(net)
        {'rt': 'fast', 'tp': 'high', 'country': 'United Kingdom'}
    """
    best: dict[str, str] = {}
    for name in net.parents_first():
        rules = net.preferences[name].rules
        best[name] = next(rule.prefer[0] for rule in rules if rule.when.items() <= best.items())
    return {name: best[name] for name in net.preferences}


def all_patterns(net: Net) -> pd.DataFrame:
    """Ranks every combination of the attributes' values.

    Args:
        net: The preferences.

    Returns:
        A row per pattern, best first: `rank`, a column per attribute, `score` and `reasons`.

    Raises:
        InputError: If there are more than 5 million patterns.

    Examples:
        >>> from jqsp_jax.selection.preferences import all_patterns, load_net
        >>> net = load_net("data/preferences.toml")
        >>> len(all_patterns(net))  # three attributes with three values each
        27
    """
    domains = {name: preference.values for name, preference in net.preferences.items()}
    if (count := math.prod(map(len, domains.values()))) > _MAX_PATTERNS:
        raise InputError(f"{net.name} has {count:,} patterns; at most {_MAX_PATTERNS:,} can be listed")
    patterns = pd.MultiIndex.from_product(list(domains.values()), names=list(domains)).to_frame(index=False)
    return select(
        _reading_by_attribute_name(net, {name: values[0] for name, values in domains.items()}), patterns
    )


def _encode(net: Net, pattern: Mapping[str, Any]) -> Patterns:
    """Reads one pattern, as an array with one row."""
    # A row of nothing but NaN would be skipped as a blank line.
    cells = {
        name: "" if pd.api.types.is_scalar(cell) and pd.isna(cell) else cell for name, cell in pattern.items()
    }
    return read_patterns(_reading_by_attribute_name(net, cells), read_table(pd.DataFrame([cells])))


def _reading_by_attribute_name(net: Net, cells: Mapping[str, Any]) -> Net:
    """A copy of the net that reads cells named after its attributes, and takes labels for numbers."""
    preferences = dict(net.preferences)
    for name in preferences.keys() & cells.keys():
        is_label = isinstance(cells[name], str) and cells[name] in preferences[name].values
        preferences[name] = replace(
            preferences[name], column=name, bins=() if is_label else preferences[name].bins
        )
    return replace(net, preferences=preferences, tie_break=())
