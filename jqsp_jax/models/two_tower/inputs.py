"""From what is known about users or services to the arrays that a tower reads.

`learn_fields` describes each input by a dict, which is saved with the model and holds all that
`encode_fields` needs. Its "kind" says which other keys it has:

| kind | other keys |
|---|---|
| id | values |
| category | name, values |
| set | name, values, count_padding |
| text | name, values, tokeniser, length |
| number | name, centre, spread, limit |
| position | |

"name" is the context column, and "values" is its vocabulary. Vocabularies come from the nodes that have
training pairs, so any other node gets the embedding for "unknown", and never one that training did not touch.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from jqsp_jax.core.nodes import Nodes
from jqsp_jax.core.vocabulary import UNKNOWN, Vocabulary
from jqsp_jax.models.two_tower.presets import Preset, Tokeniser
from jqsp_jax.nn.two_tower.feature_encoders import PADDING_TOKEN
from jqsp_jax.nn.two_tower.network import TEXT_LENGTH, TowerField
from jqsp_jax.storage import Tree

_MAX_SET_MEMBERS = 1000  # because a set takes a dense row for each node
_MAX_DEVIATIONS = 5.0  # so that an outlier in one field of a new node does not outweigh its other fields
_TOKEN_OFFSET = PADDING_TOKEN + 1  # a word's token is its code plus this, so "unknown" is token 1
_WORD = re.compile(r"[^\W_]+")


def learn_fields(nodes: Nodes, trained: Bool[np.ndarray, " node"], preset: Preset) -> list[Tree]:
    """Describes the inputs of one tower. The id is always the first.

    Args:
        nodes: The users, or the services.
        trained: Which of them have training pairs. A column that is blank for all of these is left out.
        preset: The choices for texts and sets.
    """
    fields: list[Tree] = [{"kind": "id", "values": Vocabulary.of(nodes.ids[trained], sort=True).values}]
    for name, column in nodes.categories().items():
        values = Vocabulary.of(column[trained], sort=True).values
        fields.append({"kind": "category", "name": name, "values": values})
    for name, column in nodes.sets().items():
        fields.append(_learn_set(name, column[trained], preset))
    for name, column in nodes.texts().items():
        fields.append(_learn_text(name, column[trained], preset))
    fields = [field for field in fields if field["values"]]

    for name, numbers in nodes.numbers().items():
        known = numbers[trained & np.isfinite(numbers)]
        if len(known):
            fields.append(_learn_number(name, known))
    if nodes.unit_vectors()[trained].any():
        fields.append({"kind": "position"})
    return fields


def tower_field(field: Tree) -> TowerField:
    """Returns the encoder and the size that a tower needs for one of the learned fields."""
    match field["kind"]:
        case "number":
            return TowerField("number", 2)  # the number, and a flag for "missing"
        case "position":
            return TowerField("number", 4)  # x, y, z, and the flag
        case "text":
            return TowerField("text", _TOKEN_OFFSET + Vocabulary(field["values"]).size)
        case kind:
            return TowerField(kind, Vocabulary(field["values"]).size)


def encode_fields(nodes: Nodes, fields: list[Tree]) -> list[np.ndarray]:
    """Returns one array for each of the learned fields, with a row per node."""
    categories = nodes.categories()
    sets = nodes.sets()
    texts = nodes.texts()
    numbers = nodes.numbers()

    def encode(field: Tree) -> np.ndarray:
        match field["kind"]:
            case "id":
                return Vocabulary(field["values"]).codes(nodes.ids)
            case "category":
                return Vocabulary(field["values"]).codes(categories[field["name"]])
            case "set":
                return _encode_set(sets[field["name"]], field)
            case "text":
                return _encode_text(texts[field["name"]], field)
            case "number":
                return _encode_number(numbers[field["name"]], field)
            case _:
                return _encode_position(nodes)

    return [encode(field) for field in fields]


def _learn_set(name: str, column: pd.Series, preset: Preset) -> Tree:
    commonest = _count_nodes(_members(column)).most_common(_MAX_SET_MEMBERS)
    members = sorted(member for member, _ in commonest)
    return {"kind": "set", "name": name, "values": members, "count_padding": preset.learn_padding}


def _encode_set(column: pd.Series, field: Tree) -> Float[np.ndarray, "node member"]:
    """Returns multi-hot rows. Unknown members are ignored, which leaves their column free for padding."""
    vocabulary = Vocabulary(field["values"])
    counts = np.zeros((len(column), vocabulary.size), np.float32)
    for row, members in enumerate(_members(column)):
        counts[row, vocabulary.codes(members)] = 1
    counts[:, UNKNOWN] = 0
    if field["count_padding"]:  # the paper pads every set to the length of the vocabulary
        counts[:, UNKNOWN] = len(vocabulary.values) - counts.sum(axis=1)
    return counts


def _learn_text(name: str, column: pd.Series, preset: Preset) -> Tree:
    counts = _count_nodes(_words(column, preset.tokeniser, TEXT_LENGTH))
    words = sorted(word for word, count in counts.items() if count >= preset.min_nodes_per_word)
    return {
        "kind": "text",
        "name": name,
        "values": words,
        "tokeniser": preset.tokeniser,
        "length": TEXT_LENGTH,
    }


def _encode_text(column: pd.Series, field: Tree) -> Int[np.ndarray, "node position"]:
    vocabulary = Vocabulary(field["values"])
    tokens = np.full((len(column), field["length"]), PADDING_TOKEN, np.int32)
    for row, words in enumerate(_words(column, field["tokeniser"], field["length"])):
        tokens[row, : len(words)] = _TOKEN_OFFSET + vocabulary.codes(words)
    return tokens


def _learn_number(name: str, known: Float[np.ndarray, " node"]) -> Tree:
    return {
        "kind": "number",
        "name": name,
        "centre": float(known.mean()),
        "spread": float(known.std()) or 1.0,
        "limit": _MAX_DEVIATIONS,
    }


def _encode_number(numbers: Float[np.ndarray, " node"], field: Tree) -> Float[np.ndarray, "node 2"]:
    standardised = (numbers - field["centre"]) / field["spread"]
    limited = standardised.clip(-field["limit"], field["limit"])
    return _with_missing_flag(limited[:, None], missing=np.isnan(limited))


def _encode_position(nodes: Nodes) -> Float[np.ndarray, "node 4"]:
    points = nodes.unit_vectors()
    return _with_missing_flag(points, missing=np.count_nonzero(points, axis=1) == 0)


def _with_missing_flag(
    numbers: Float[np.ndarray, "node number"], missing: Bool[np.ndarray, " node"]
) -> Float[np.ndarray, "node number+1"]:
    return np.column_stack([np.nan_to_num(numbers), missing]).astype(np.float32)


def _members(column: pd.Series) -> Iterator[list[str]]:
    """Yields the members of each node's set."""
    for joined in column.fillna(""):
        yield [part.strip() for part in joined.split("|") if part.strip()]


def _words(column: pd.Series, tokeniser: Tokeniser, length: int) -> Iterator[list[str]]:
    """Yields the first `length` words of each node's text."""
    for text in column.fillna(""):
        words = text.split() if tokeniser == "spaces" else _WORD.findall(text.lower())
        yield words[:length]


def _count_nodes(values_by_node: Iterable[list[str]]) -> Counter[str]:
    """Counts how many nodes use each value."""
    return Counter(value for values in values_by_node for value in dict.fromkeys(values))
