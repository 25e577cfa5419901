"""Removing the credentials that format 1 kept."""

import json
from typing import Any

import numpy as np

from jqsp_jax.core.credentials import names_a_secret, strip_secrets
from jqsp_jax.storage import Tree


def without_stored_credentials(content: Tree) -> Tree:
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
