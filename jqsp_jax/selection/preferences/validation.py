"""From a parsed document to a net, refusing every mistake by attribute and rule."""

import logging
import math
from collections.abc import Mapping, Sequence
from graphlib import CycleError
from itertools import pairwise
from typing import Any

from jqsp_jax.errors import InputError, listing, unknown
from jqsp_jax.selection.preferences import fields
from jqsp_jax.selection.preferences.learned import with_learned
from jqsp_jax.selection.preferences.net import Net, Preference, Rule
from jqsp_jax.selection.preferences.weights import stated_weights

FORMAT_VERSION = 2
logger = logging.getLogger(__name__)


def make_net(document: Mapping[str, Any], name: str = "the net") -> Net:
    """A checked net from nested dicts and lists with the keys of the TOML format."""
    net = stated_net(document, name)
    for preference in net.preferences.values():
        _warn_of_idle_rules(net, preference)
    with fields.inside(name):
        return with_learned(net, document)


def stated_net(document: Mapping[str, Any], name: str) -> Net:
    """The net as the user states it, without what `reweight` has learned."""
    with fields.inside(name):
        # The version comes first, since a newer format may bring keys that this one does not know.
        version = fields.mapping(document, "a net").get("format", FORMAT_VERSION)
        if version not in range(1, FORMAT_VERSION + 1):
            raise InputError(
                f"it has format {version!r}; this jqsp_jax reads up to format {FORMAT_VERSION}, so upgrade"
            )
        fields.record(
            document, required="attributes", optional="format importance tie_break adjusted network"
        )
        attributes = fields.mapping(document["attributes"], "attributes")
        if not attributes:
            raise InputError("it has no attributes; add a table such as [attributes.rt]")
        preferences = {key: _preference(key, node) for key, node in attributes.items()}
        weights = stated_weights(attributes, document.get("importance"))
        tie_break = fields.distinct(document.get("tie_break", []), "tie_break")
        net = Net(preferences, weights, tie_break, name=name)
        _check_parents(net)
        for preference in net.preferences.values():
            _check_coverage(net, preference)
        return net


def _preference(name: str, node: Any) -> Preference:
    with fields.inside(f"attribute {name!r}"):
        node = fields.record(node, required="rules", optional="weight column bins labels other")
        rules = tuple(
            _rule(position, rule) for position, rule in enumerate(fields.items(node["rules"], "rules"), 1)
        )
        if not rules:
            raise InputError('it has no rule; add one such as { prefer = ["a", "b"] }')
        bins, labels = _bins(node)
        other = fields.text(node["other"], "other") if "other" in node else None
        # Without labels the longest list is the domain, so that a shorter one is blamed for its omission.
        values = labels or max((rule.prefer for rule in rules), key=len)
        if other is not None and other not in values:
            values = (*values, other)
        for position, rule in enumerate(rules, 1):
            with fields.inside(f"rule {position}"):
                _check_order(rule, values)
        return Preference(name, fields.text(node.get("column", name), "column"), values, rules, bins, other)


def _bins(node: Mapping[str, Any]) -> tuple[tuple[float, ...], tuple[str, ...]]:
    if "bins" not in node and "labels" not in node:
        return (), ()
    bins, labels = (
        fields.numbers(node.get("bins", []), "bins"),
        fields.distinct(node.get("labels", []), "labels"),
    )
    if not bins:
        raise InputError("labels need bins, the edges between them")
    if any(low >= high for low, high in pairwise(bins)):
        raise InputError(f"bins must increase, and {list(bins)} do not")
    if len(labels) != len(bins) + 1:
        raise InputError(f"the bins {list(bins)} need {len(bins) + 1} labels, not {len(labels)}")
    return bins, labels


def _rule(position: int, node: Any) -> Rule:
    with fields.inside(f"rule {position}"):
        node = fields.record(node, required="prefer", optional="when by")
        when = fields.mapping(node.get("when", {}), "when")
        prefer = fields.distinct(node["prefer"], "prefer")
        if not prefer:
            raise InputError("prefer is empty; list every value, best first")
        by = fields.numbers(node.get("by", [1] * (len(prefer) - 1)), "by")
        return Rule({parent: fields.text(value, "when") for parent, value in when.items()}, prefer, by)


def _check_order(rule: Rule, values: tuple[str, ...]) -> None:
    for value in rule.prefer:
        if value not in values:
            raise unknown("value", value, values, "Every rule of an attribute orders the same values.")
    if omitted := [repr(value) for value in values if value not in rule.prefer]:
        raise InputError(f"prefer omits {listing(omitted)}; list every value, best first")
    if len(rule.by) != len(values) - 1:
        raise InputError(
            f"by needs one gap between each two values, so {len(values) - 1}, not {len(rule.by)}"
        )
    if min(rule.by, default=0) < 0:
        raise InputError(f"the gap {min(rule.by):g} is negative; use 0 or more, and reorder prefer instead")
    if math.isinf(sum(rule.by)):
        raise InputError("the gaps are too large to add up; scale them down")


def _check_parents(net: Net) -> None:
    for name, preference in net.preferences.items():
        for position, rule in enumerate(preference.rules, 1):
            with fields.inside(f"attribute {name!r}: rule {position}"):
                for parent, value in rule.when.items():
                    if parent not in net.preferences:
                        raise unknown("parent", parent, net.preferences)
                    if value not in net.preferences[parent].values:
                        raise unknown(f"{parent} value", value, net.preferences[parent].values)
    try:
        net.parents_first()
    except CycleError as error:
        cycle = error.args[1]
        parent, child = cycle[:2]
        position = next(n for n, rule in enumerate(net.preferences[child].rules, 1) if parent in rule.when)
        raise InputError(
            f"attribute {child!r}: rule {position}: its when is part of the cycle {' -> '.join(cycle)}; "
            "remove one of these conditions"
        ) from None


def _check_coverage(net: Net, preference: Preference) -> None:
    conditions = [rule.when for rule in preference.rules]
    if (case := _uncovered(net, conditions, {})) is not None:
        raise InputError(
            f"attribute {preference.name!r}: no rule applies when "
            f"{' and '.join(f'{parent} = {value!r}' for parent, value in case.items())}; "
            "add one, or end with a rule that has no when"
        )


def _warn_of_idle_rules(net: Net, preference: Preference) -> None:
    conditions = [rule.when for rule in preference.rules]
    for earlier, when in enumerate(conditions):
        if _uncovered(net, conditions[:earlier], when) is None:
            place = f"{net.name}: attribute {preference.name!r}: rule {earlier + 1}"
            logger.warning("%s never applies, because the rules before it cover its cases", place)


def _uncovered(net: Net, conditions: Sequence[dict[str, str]], case: dict[str, str]) -> dict[str, str] | None:
    """Parent values that extend `case` and meet no condition, if there are any.

    It branches only on parents that still matter, so it does not walk through every combination.
    """
    possible = [
        when for when in conditions if all(case.get(key, value) == value for key, value in when.items())
    ]
    if not possible:
        return case
    if any(when.keys() <= case.keys() for when in possible):
        return None
    parent = next(key for key in possible[0] if key not in case)
    found = (_uncovered(net, possible, case | {parent: value}) for value in net.preferences[parent].values)
    return next(filter(None, found), None)
