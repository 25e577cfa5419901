"""The tables that `reweight` adds to a net. Each records what it was fitted to, so that edits are noticed."""

import hashlib
import json
import logging
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from jqsp_jax.errors import InputError, listing
from jqsp_jax.selection.preferences import fields
from jqsp_jax.selection.preferences.mlp_scorer import Network
from jqsp_jax.selection.preferences.net import Net
from jqsp_jax.selection.preferences.weights import stated_weights

LEARNED_TABLES = ("adjusted", "network")
logger = logging.getLogger(__name__)


def learned_tables(net: Net) -> dict[str, Any]:
    """The tables that hold the net's adjusted weights and its network, if it has them."""
    tables: dict[str, Any] = {}
    if net.weights != net.stated:
        tables["adjusted"] = {"weights": net.weights, "stated": net.stated}
    if net.network:
        arrays = {key: array.tolist() for key, array in vars(net.network).items()}
        arrays["hidden"] = dict(zip(net.preferences, arrays["hidden"], strict=True))
        tables["network"] = arrays | {"fitted_to": {"rules": _digest(net), "weights": net.weights}}
    return tables


def with_learned(net: Net, document: Mapping[str, Any]) -> Net:
    """The stated `net` with the document's learned tables. One that an edit has outdated is set aside."""
    if "adjusted" in document:
        with fields.inside("adjusted"):
            net = _with_weights(net, fields.record(document["adjusted"], required="weights stated"))
    if "network" in document:
        with fields.inside("network"):
            net = _with_network(net, document)
    return net


def same_weights(one: Mapping[str, float], another: Mapping[str, float]) -> bool:
    """Whether they are equal, but for the last digits, in which machines may differ."""
    return one.keys() == another.keys() and all(math.isclose(one[name], another[name]) for name in one)


def _with_weights(net: Net, node: Mapping[str, Any]) -> Net:
    if not same_weights(_numbers(node["stated"], "stated"), net.stated):
        _set_aside(net, "adjusted", "the stated weights")
        return net
    weights = _numbers(node["weights"], "weights")
    if weights.keys() != net.preferences.keys():
        raise InputError(f"it weighs {listing(weights)}, and the net has {listing(net.preferences)}")
    attributes = {name: {"weight": weights[name]} for name in net.preferences}
    return replace(net, weights=stated_weights(attributes, None))


def _with_network(net: Net, document: Mapping[str, Any]) -> Net:
    node = fields.record(document["network"], required="hidden biases output offset", optional="fitted_to")
    network = _network(node, list(net.preferences))
    if "fitted_to" in node:
        record = fields.record(node["fitted_to"], required="rules weights")
        weights = _numbers(record["weights"], "weights")
        is_edited = record["rules"] != _digest(net) or not same_weights(weights, net.weights)
    else:
        # Format 1 has no record, but its weights were written with a sum of 1, which an edit seldom keeps.
        total = sum(attribute.get("weight", 0) for attribute in document["attributes"].values())
        is_edited = not math.isclose(total, 1)
        if not is_edited:
            logger.warning(
                "Warning: %s scores by its [network], and not by its weights. The file does not record what "
                "the network was fitted to, so after any edit, delete it or run `jqsp reweight` again.",
                net.name,
            )
    if is_edited:
        _set_aside(net, "network", "the weights, rules or bins")
        return net
    return replace(net, network=network)


def _set_aside(net: Net, table: str, edited: str) -> None:
    logger.warning(
        "Warning: %s: %s were edited after [%s] was fitted, so the edit counts and that table is ignored. "
        "Undo the edit, delete the table, or run `jqsp reweight` again.",
        net.name,
        edited,
        table,
    )


def _network(node: Mapping[str, Any], names: list[str]) -> Network:
    rows = fields.mapping(node["hidden"], "hidden")
    advice = "delete the [network] tables, and fit it again with `jqsp reweight`"
    if set(rows) != set(names):
        raise InputError(f"it was fitted to {listing(rows)}, and the net has {listing(names)}; {advice}")
    hidden = [fields.numbers(rows[name], "hidden") for name in names]
    biases, output = (fields.numbers(node[key], key) for key in ("biases", "output"))
    if len({len(row) for row in (*hidden, biases, output)}) > 1:
        raise InputError(f"its lists differ in length; {advice}")
    return Network(*map(np.array, (hidden, biases, output, fields.number(node["offset"], "offset"))))


def _numbers(node: Any, key: str) -> dict[str, float]:
    return {name: fields.number(value, key) for name, value in fields.mapping(node, key).items()}


def _digest(net: Net) -> str:
    """Of the rules and bins, which give a network's inputs their meaning. Saved files depend on its form."""
    meaning = {
        name: [each.bins, each.values, each.other, [[rule.when, rule.prefer, rule.by] for rule in each.rules]]
        for name, each in net.preferences.items()
    }
    return hashlib.sha256(json.dumps(meaning, sort_keys=True).encode()).hexdigest()[:16]
