"""From what is known about users or services to the arrays that a tower reads.

Vocabularies are learned from nodes that have training records and saved with the model, so any other node
gets the "unknown" row, 0, and never a row that training did not touch.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from jqsp_jax.core.nodes import Nodes
from jqsp_jax.nn.two_tower.network import TEXT_LENGTH, TowerField
from jqsp_jax.storage import Tree

MOST_MEMBERS = 1000  # a set is a dense row per node
_RESERVED_TOKENS = 2  # padding and unknown
_WORD = re.compile(r"[^\W_]+")
_FARTHEST = 5.0  # standard deviations; a newcomer's outlier must not swamp its other fields


def learn_fields(nodes: Nodes, trained: Bool[np.ndarray, " node"], *, paper: bool) -> list[Tree]:
    """The fields of one tower, each with its vocabulary or its scale."""
    fields: list[Tree] = [{"kind": "id", "values": sorted(nodes.ids[trained])}]
    for name, column in nodes.categories().items():
        fields.append({"kind": "category", "name": name, "values": sorted(column[trained].dropna().unique())})
    for name, column in nodes.sets().items():
        common = _usage(_members(column[trained])).most_common(MOST_MEMBERS)
        fields.append({"kind": "set", "name": name, "values": sorted(dict(common))})
    for name, column in nodes.texts().items():
        usage = _usage(_words(column[trained], paper))
        words = sorted(word for word, users in usage.items() if paper or users >= 2)
        fields.append({"kind": "text", "name": name, "values": words})
    fields = [field for field in fields if field["values"]]
    for name, numbers in nodes.numbers().items():
        if len(seen := numbers[trained & np.isfinite(numbers)]):
            scale = {"centre": float(seen.mean()), "spread": float(seen.std()) or 1.0}
            fields.append({"kind": "number", "name": name, **scale})
    if nodes.unit_vectors()[trained].any():
        fields.append({"kind": "position"})
    return fields


def layout(fields: list[Tree]) -> tuple[TowerField, ...]:
    """What a tower must know about `fields`."""

    def of(field: Tree) -> TowerField:
        if field["kind"] in ("number", "position"):
            return TowerField("number", 2 if field["kind"] == "number" else 4)
        return TowerField(
            field["kind"], len(field["values"]) + (_RESERVED_TOKENS if field["kind"] == "text" else 1)
        )

    return tuple(map(of, fields))


def encode_fields(nodes: Nodes, fields: list[Tree], *, paper: bool) -> list[np.ndarray]:
    """One array per field, with a row per node."""
    categories, sets, texts, numbers = nodes.categories(), nodes.sets(), nodes.texts(), nodes.numbers()

    def encode(field: Tree) -> np.ndarray:
        match field["kind"]:
            case "id":
                return _codes(nodes.ids, field["values"])
            case "category":
                return _codes(categories[field["name"]], field["values"])
            case "set":
                return _counts(sets[field["name"]], field["values"], paper)
            case "text":
                return _tokens(texts[field["name"]], field["values"], paper)
            case "number":
                scaled = (numbers[field["name"]] - field["centre"]) / field["spread"]
                return _flagged(scaled.clip(-_FARTHEST, _FARTHEST)[:, None], np.isnan(scaled))
            case _:
                points = nodes.unit_vectors()
                return _flagged(points, np.count_nonzero(points, axis=1) == 0)

    return [encode(field) for field in fields]


def _codes(values: Iterable[object], vocabulary: list[str]) -> Int[np.ndarray, " node"]:
    code_of: dict[object, int] = {value: code for code, value in enumerate(vocabulary, 1)}
    return np.array([code_of.get(value, 0) for value in values], np.int32)


def _counts(column: pd.Series, vocabulary: list[str], paper: bool) -> Float[np.ndarray, "node member"]:
    """Multi-hot rows. The paper pads every set to one length, and column 0 counts that padding."""
    code_of = {member: code for code, member in enumerate(vocabulary, 1)}
    counts = np.zeros((len(column), len(vocabulary) + 1), np.float32)
    for row, members in enumerate(_members(column)):
        counts[row, [code_of[member] for member in members if member in code_of]] = 1
    if paper:
        counts[:, 0] = len(vocabulary) - counts.sum(axis=1)
    return counts


def _tokens(column: pd.Series, vocabulary: list[str], paper: bool) -> Int[np.ndarray, "node position"]:
    code_of = {word: code for code, word in enumerate(vocabulary, _RESERVED_TOKENS)}
    tokens = np.zeros((len(column), TEXT_LENGTH), np.int32)
    for row, words in enumerate(_words(column, paper)):
        tokens[row, : len(words)] = [code_of.get(word, 1) for word in words]
    return tokens


def _flagged(numbers: np.ndarray, missing: Bool[np.ndarray, " node"]) -> Float[np.ndarray, "node number"]:
    return np.column_stack([np.nan_to_num(numbers), missing]).astype(np.float32)


def _members(column: pd.Series) -> Iterator[list[str]]:
    return ([part.strip() for part in cell.split("|") if part.strip()] for cell in column.fillna(""))


def _words(column: pd.Series, paper: bool) -> Iterator[list[str]]:
    return (
        (text.split() if paper else _WORD.findall(text.lower()))[:TEXT_LENGTH] for text in column.fillna("")
    )


def _usage(rows: Iterable[list[str]]) -> Counter[str]:
    """How many rows use each value."""
    return Counter(value for row in rows for value in dict.fromkeys(row))
