"""Questions about a net. A pattern is a dict, or a table's row, that gives each attribute a value."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jqsp_jax.errors import InputError
from jqsp_jax.io.formats import Source, read_table
from jqsp_jax.selection.preferences.candidates import check_units, read_patterns
from jqsp_jax.selection.preferences.net import TIE, Net, Patterns
from jqsp_jax.selection.preferences.ranking import select

_MOST_PATTERNS = 5_000_000


def violations(net: Net, candidates: Source, *, encoding: str | None = None) -> pd.DataFrame:
    """The violation matrix: a row per candidate, in their own order, and a column per attribute."""
    table = read_table(candidates, encoding=encoding)
    check_units(net, table)
    patterns = read_patterns(net, table)
    return pd.DataFrame(net.violations(patterns), columns=list(net.preferences))


def explain(net: Net, pattern: Mapping[str, Any]) -> pd.DataFrame:
    """By attribute: its `value`, the `rule` used (counted from 1), the `violation` and its `cost`."""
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
    """-1 if `first` is better, 1 if `second` is, and 0 if they tie: the signs that sorting expects."""
    one, other = net.scores(net.violations(np.concatenate([_encode(net, first), _encode(net, second)])))
    return 0 if abs(one - other) <= TIE else -1 if one < other else 1


def best_pattern(net: Net) -> dict[str, str]:
    """The pattern with no violation, whatever the weights: each attribute's best value, parents first."""
    best: dict[str, str] = {}
    for name in net.parents_first():
        rules = net.preferences[name].rules
        best[name] = next(rule.prefer[0] for rule in rules if rule.when.items() <= best.items())
    return {name: best[name] for name in net.preferences}


def all_patterns(net: Net) -> pd.DataFrame:
    """Every pattern of the domain, ranked as by `select`."""
    domains = {name: preference.values for name, preference in net.preferences.items()}
    if (count := math.prod(map(len, domains.values()))) > _MOST_PATTERNS:
        raise InputError(f"{net.name} has {count:,} patterns; at most {_MOST_PATTERNS:,} can be listed")
    patterns = pd.MultiIndex.from_product(list(domains.values()), names=list(domains)).to_frame(index=False)
    return select(_by_value(net, {name: values[0] for name, values in domains.items()}), patterns)


def _encode(net: Net, pattern: Mapping[str, Any]) -> Patterns:
    # A row of nothing but NaN would be skipped as a blank line.
    cells = {name: "" if pd.isna(cell) else cell for name, cell in pattern.items()}
    return read_patterns(_by_value(net, cells), read_table(pd.DataFrame([cells])))


def _by_value(net: Net, cells: Mapping[str, Any]) -> Net:
    """The net that reads a cell named after an attribute, and takes a label in place of a number."""
    preferences = dict(net.preferences)
    for name in preferences.keys() & cells.keys():
        is_label = isinstance(cells[name], str) and cells[name] in preferences[name].values
        preferences[name] = replace(
            preferences[name], column=name, bins=() if is_label else preferences[name].bins
        )
    return replace(net, preferences=preferences, tie_break=())
