"""Making a net from a document: the nested dicts and lists of a parsed TOML file."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from jqsp_jax.errors import InputError
from jqsp_jax.selection.preferences.error_places import describe_place, errors_at
from jqsp_jax.selection.preferences.field_types import (
    DistinctNames,
    FiniteNumber,
    Name,
    Ordered,
    TomlTable,
    ValueOrder,
    Weight,
)
from jqsp_jax.selection.preferences.learned import with_learned
from jqsp_jax.selection.preferences.net import Net
from jqsp_jax.selection.preferences.preference import Preference, Rule, check_bins, check_order
from jqsp_jax.selection.preferences.rule_coverage import unreachable_rules
from jqsp_jax.selection.preferences.weights import RatioTable, stated_weights
from jqsp_jax.validation import validated

FORMAT_VERSION = 2
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _RuleTable(TomlTable):
    prefer: ValueOrder
    when: dict[str, Name] = field(default_factory=dict)
    by: Ordered[FiniteNumber] | None = None


@dataclass(frozen=True)
class _AttributeTable(TomlTable):
    rules: Ordered[_RuleTable]
    weight: Weight | None = None
    column: Name | None = None
    bins: Ordered[FiniteNumber] | None = None
    labels: DistinctNames | None = None
    other: Name | None = None


@dataclass(frozen=True)
class _NetTable(TomlTable):
    attributes: dict[str, _AttributeTable]
    format: int = FORMAT_VERSION
    importance: Ordered[RatioTable] | None = None
    tie_break: DistinctNames = ()
    # `with_learned` checks these two, so that `save_net` can replace them even if they are damaged.
    adjusted: Any = None
    network: Any = None


def make_net(document: Mapping[str, Any], name: str = "the net") -> Net:
    """Makes a preference net from nested dicts and lists.

    Args:
        document: The net, with the keys of the TOML format.
        name: What messages call the net.

    Returns:
        The checked net.

    Raises:
        InputError: If the document has a mistake. The message names its attribute and rule.

    Examples:
        >>> from jqsp_jax.selection.preferences import make_net
        >>> tls = {"weight": 3, "rules": [{"prefer": ["yes", "no"]}]}
        >>> region = {"weight": 1, "rules": [{"prefer": ["eu", "us"]}]}
        >>> make_net({"attributes": {"tls": tls, "region": region}}).weights
        {'tls': 0.75, 'region': 0.25}
    """
    net = stated_net(document, name)
    for attribute, number in unreachable_rules(net.preferences):
        place = f"{name}: attribute {attribute!r}: rule {number}"
        logger.warning("%s never applies, because the rules before it cover its cases", place)
    with errors_at(name):
        return with_learned(net, document)


def stated_net(document: Mapping[str, Any], name: str) -> Net:
    """Makes the net as the user states it, without what `reweight` has learned."""
    # The version comes first, since a newer format may bring keys that this one does not know.
    version = document.get("format", FORMAT_VERSION) if isinstance(document, Mapping) else FORMAT_VERSION
    if not isinstance(version, int | float) or version < 1 or version % 1:
        raise InputError(
            f"{name}: format should be a whole number from 1 to {FORMAT_VERSION}, not {version!r}"
        )
    if version > FORMAT_VERSION:
        raise InputError(
            f"{name}: it has format {version!r}; "
            f"this jqsp_jax reads up to format {FORMAT_VERSION}, so upgrade"
        )
    table = validated(_NetTable, document, name, describe_place)
    with errors_at(name):
        preferences = {key: _preference(key, attribute) for key, attribute in table.attributes.items()}
        given_weights = {key: attribute.weight for key, attribute in table.attributes.items()}
        weights = stated_weights(given_weights, table.importance) if preferences else {}
        return Net(preferences, weights, table.tie_break, name=name)


def _preference(name: str, table: _AttributeTable) -> Preference:
    """Fills in what an attribute's table leaves to its defaults: the column, the values and the gaps."""
    bins = table.bins or ()
    # Without labels the longest rule gives the values, so that a shorter one is blamed for its omission.
    values = table.labels or max((rule.prefer for rule in table.rules), key=len, default=())
    if table.other is not None and table.other not in values:
        values = (*values, table.other)
    rules = []
    with errors_at(f"attribute {name!r}"):
        if table.bins is not None or table.labels is not None:
            check_bins(bins, table.labels or ())
        for number, rule in enumerate(table.rules, 1):
            with errors_at(f"rule {number}"):
                # An omitted value would otherwise be reported as one gap too many.
                check_order(rule.prefer, values)
                gaps = (1.0,) * (len(rule.prefer) - 1) if rule.by is None else rule.by
                rules.append(Rule(rule.when, rule.prefer, gaps))
    return Preference(name, table.column or name, values, tuple(rules), bins, table.other)
