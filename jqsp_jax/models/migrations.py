"""Bringing the content of an older model file up to the present format."""

import json
from dataclasses import asdict, astuple
from typing import Any

import numpy as np

from jqsp_jax.core.credentials import names_a_secret, strip_secrets
from jqsp_jax.core.schema import AttributeColumn, OutcomeColumn, Schema
from jqsp_jax.ingest.infer.attributes import unit_of, unit_of_shares
from jqsp_jax.storage import Tree


def migrate(content: Tree, version: int) -> Tree:
    """The content of a model file of format `version`, as the present format would hold it."""
    if version == 1:
        # Format 1 knew a user's module by its name alone.
        own_code = {setting: {"name": name} for setting, name in content["own_code"].items()}
        content = _without_credentials(content | {"own_code": own_code})
        content |= {"data": _with_a_schema(content["data"]), "gained_availability": False}
    return content


def _with_a_schema(data: Tree) -> Tree:
    """Format 1 kept no calls, so each pair is one call with no time. It kept no units either."""
    layout = data["layout"]
    attributes = {}
    for (name, kind), values in zip(data["attributes"], data["pairs"][2].T, strict=True):
        unit = unit_of(name, kind) or (unit_of_shares(values) if kind == "share" else None)
        from_outcomes = name == "availability" and layout["success"] is not None and unit != "%"
        attributes[name] = AttributeColumn(
            kind=kind, unit="fraction" if from_outcomes else unit, from_outcomes=from_outcomes
        )
    # Flags and status codes were not told apart, so the next log shows which these are.
    outcome = OutcomeColumn(kind="error" if layout.get("marks_failures") else None)
    schema = Schema(
        user=layout["user"],
        service=layout["service"],
        attributes=attributes,
        outcomes={} if layout["success"] is None else {layout["success"]: outcome},
        availability=layout["success"] is None or "availability" in attributes,
        aggregate=layout["aggregate"],
        user_context=layout["user_context"],
        service_context=layout["service_context"],
    )
    stored = [astuple(column.attribute(name)) for name, column in attributes.items()]
    return data | {"attributes": stored, "schema": asdict(schema), "calls": None}


def _without_credentials(content: Tree) -> Tree:
    """Format 1 kept credentials. Each gives way to a text of its own, so nodes and groups stay apart."""
    data = dict(content["data"])
    tables = {side: json.loads(data[side]["cells"].tobytes()) for side in ("users", "services")}
    # The cells of a secret column go whole, unless the same text also stands in the open, as "1" may.
    texts: set[str] = set()
    secret_cells: set[str] = set()
    for side, (ids, *columns) in tables.items():
        texts.update(ids)
        for (name, kind, _), cells in zip(data[side]["fields"], columns, strict=True):
            is_secret = names_a_secret(name) and kind in ("category", "set", "text")
            (secret_cells if is_secret else texts).update(filter(None, cells))
            texts.add(name)
    clean = dict.fromkeys(sorted(secret_cells), "hidden") | {
        text: strip_secrets(text) for text in sorted(texts)
    }

    renamed: dict[str, str] = {}
    uses: dict[str, int] = {}
    for text, wanted in clean.items():
        if wanted != text:
            uses[wanted] = uses.get(wanted, int(wanted in texts)) + 1
            renamed[text] = wanted if uses[wanted] == 1 else f"{wanted}#{uses[wanted]}"
    for side, columns in tables.items():
        encoded = json.dumps(_renamed(columns, renamed)).encode()
        data[side] = data[side] | {"cells": np.frombuffer(encoded, np.uint8)}
    # Or an update would read these columns from its log.
    data["layout"] = data["layout"] | {
        inline: [column for column in data["layout"][inline] if not names_a_secret(column)]
        for inline in ("user_context", "service_context")
    }
    return content | {"data": data, "state": _renamed(content["state"], renamed)}


def _renamed(tree: Any, renamed: dict[str, str]) -> Any:
    """Vocabularies are lists of texts, so only the items of lists are replaced."""
    if isinstance(tree, dict):
        return {key: _renamed(value, renamed) for key, value in tree.items()}
    if isinstance(tree, list):
        return [
            renamed.get(item, item) if isinstance(item, str) else _renamed(item, renamed) for item in tree
        ]
    return tree
