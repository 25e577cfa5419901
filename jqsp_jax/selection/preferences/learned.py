"""The tables `[adjusted]` and `[network]`, which `reweight` adds to the file of a net.

Each table records what it was fitted to, so that a later edit of the net is noticed.
"""

import hashlib
import json
import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jqsp_jax.errors import InputError, listing
from jqsp_jax.selection.preferences.error_places import describe_place, errors_at
from jqsp_jax.selection.preferences.field_types import FiniteNumber, Ordered, TomlTable, Weight
from jqsp_jax.selection.preferences.mlp_scorer import MlpScorer
from jqsp_jax.selection.preferences.net import Net
from jqsp_jax.selection.preferences.weights import summing_to_one
from jqsp_jax.validation import validated

LEARNED_TABLES = ("adjusted", "network")
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _AdjustedTable(TomlTable):
    weights: dict[str, Weight]
    stated: dict[str, FiniteNumber]


@dataclass(frozen=True)
class _FittedToTable(TomlTable):
    rules: str
    weights: dict[str, FiniteNumber]


@dataclass(frozen=True)
class _NetworkTable(TomlTable):
    hidden: dict[str, Ordered[FiniteNumber]]
    biases: Ordered[FiniteNumber]
    output: Ordered[FiniteNumber]
    offset: FiniteNumber
    fitted_to: _FittedToTable | None = None  # format 1 lacks it


def learned_tables(net: Net) -> dict[str, Any]:
    """The tables that hold the net's adjusted weights and its network, if it has them."""
    tables: dict[str, Any] = {}
    if net.weights != net.stated:
        tables["adjusted"] = {"weights": net.weights, "stated": net.stated}
    if net.network:
        tables["network"] = {
            "hidden": dict(zip(net.preferences, net.network.hidden.tolist(), strict=True)),
            "biases": net.network.biases.tolist(),
            "output": net.network.output.tolist(),
            "offset": net.network.offset.tolist(),
            "fitted_to": {"rules": _rules_digest(net), "weights": net.weights},
        }
    return tables


def with_learned(net: Net, document: Mapping[str, Any]) -> Net:
    """Applies a document's learned tables to its stated `net`, except any that an edit has outdated."""
    if "adjusted" in document:
        adjusted = validated(_AdjustedTable, document["adjusted"], "adjusted", describe_place)
        if not same_weights(adjusted.stated, net.stated):
            _warn_of_outdated_table(net, "adjusted", "the stated weights")
        else:
            with errors_at("adjusted"):
                net = _with_weights(net, adjusted.weights)
    if "network" in document:
        table = validated(_NetworkTable, document["network"], "network", describe_place)
        with errors_at("network"):
            network = _read_network(table, list(net.preferences))
        if _was_edited(net, table.fitted_to, document):
            _warn_of_outdated_table(net, "network", "the weights, rules or bins")
        else:
            if table.fitted_to is None:
                _warn_of_missing_record(net)
            net = replace(net, network=network)
    return net


def same_weights(one: Mapping[str, float], another: Mapping[str, float]) -> bool:
    """Whether two sets of weights are equal, except for the last digits, in which machines may differ."""
    return one.keys() == another.keys() and all(math.isclose(one[name], another[name]) for name in one)


def _with_weights(net: Net, weights: Mapping[str, float]) -> Net:
    if weights.keys() != net.preferences.keys():
        raise InputError(f"it weighs {listing(weights)}, and the net has {listing(net.preferences)}")
    return replace(net, weights=summing_to_one({name: weights[name] for name in net.preferences}))


def _read_network(table: _NetworkTable, attributes: list[str]) -> MlpScorer:
    advice = "delete the [network] tables, and fit it again with `reweight`"
    if set(table.hidden) != set(attributes):
        raise InputError(
            f"it was fitted to {listing(table.hidden)}, and the net has {listing(attributes)}; {advice}"
        )
    hidden = [table.hidden[name] for name in attributes]
    if len({len(row) for row in (*hidden, table.biases, table.output)}) > 1:
        raise InputError(f"its lists differ in length; {advice}")
    return MlpScorer(np.array(hidden), np.array(table.biases), np.array(table.output), np.array(table.offset))


def _was_edited(net: Net, fitted_to: _FittedToTable | None, document: Mapping[str, Any]) -> bool:
    """Whether the net has changed since its network was fitted."""
    if fitted_to is not None:
        return fitted_to.rules != _rules_digest(net) or not same_weights(fitted_to.weights, net.weights)
    # Format 1 has no record, but its weights were written with a sum of 1, which an edit seldom keeps.
    total = sum(attribute.get("weight") or 0 for attribute in document["attributes"].values())
    return not math.isclose(total, 1)


def _warn_of_outdated_table(net: Net, table: str, edited: str) -> None:
    logger.warning(
        "Warning: %s: %s were edited after [%s] was fitted, so the edit counts and that table is ignored. "
        "Undo the edit, delete the table, or run `reweight` again.",
        net.name,
        edited,
        table,
    )


def _warn_of_missing_record(net: Net) -> None:
    logger.warning(
        "Warning: %s scores by its [network], and not by its weights. The file does not record what "
        "the network was fitted to, so after any edit, delete it or run `reweight` again.",
        net.name,
    )


def _rules_digest(net: Net) -> str:
    """A hash of the rules and bins, which give a network's inputs their meaning. Saved files depend on it."""
    meaning = {
        name: [each.bins, each.values, each.other, [[rule.when, rule.prefer, rule.by] for rule in each.rules]]
        for name, each in net.preferences.items()
    }
    return hashlib.sha256(json.dumps(meaning, sort_keys=True).encode()).hexdigest()[:16]
