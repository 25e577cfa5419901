"""The quick way through JSON Lines: Arrow reads a block whose fields and types have all been seen before.

Arrow is never left to guess. It would turn ids that look like dates into times, round long numbers, and
build a column for every key however many there are.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.json

from jqsp_jax.io.json.columns import has_long_numbers
from jqsp_jax.io.json.flattening import Field
from jqsp_jax.io.json.limits import MAX_CELLS

_PER_THREAD = 1 << 20  # bytes


class KnownLines(NamedTuple):
    """The columns of a block, the line of each row from 0, and the number of its lines."""

    columns: dict[str, pa.Array]
    lines: np.ndarray
    length: int


def read_known_lines(block: bytes, root: Field, kinds: Mapping[str, pa.DataType]) -> KnownLines | None:
    """Reads a block, unless it needs a closer look."""
    letters = np.frombuffer(block, np.uint8)
    firsts = letters[np.append(0, np.flatnonzero(letters[:-1] == ord("\n")) + 1)]
    lines = np.flatnonzero(firsts == ord("{"))
    if not root.inner or not np.isin(firsts, list(b"{\r\n")).all() or len(lines) * len(kinds) > MAX_CELLS:
        return None
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(block),
            pyarrow.json.ReadOptions(block_size=_PER_THREAD),
            pyarrow.json.ParseOptions(pa.schema(_fields(root, kinds)), unexpected_field_behavior="error"),
        )
    except (pa.ArrowException, UnicodeError):
        return None
    found = list(_leaves(root, [column.combine_chunks() for column in table.columns])) if len(table) else []
    arrays = {path: array for path, array in found if path in kinds}
    is_rounded = any(array.type == pa.float64() and has_long_numbers(array) for array in arrays.values())
    if len(table) != len(lines) or len(dict(found)) < len(found) or is_rounded:
        return None
    return KnownLines(arrays, lines, len(firsts))


def _fields(place: Field, kinds: Mapping[str, pa.DataType]) -> list[pa.Field]:
    return [
        pa.field(
            key, pa.struct(_fields(inner, kinds)) if inner.inner else kinds.get(inner.path, pa.struct([]))
        )
        for key, inner in place.inner.items()
    ]


def _leaves(place: Field, arrays: list[pa.Array]) -> Iterator[tuple[str, pa.Array]]:
    for inner, array in zip(place.inner.values(), arrays, strict=True):
        if pa.types.is_struct(array.type):
            yield from _leaves(inner, array.flatten())
        else:
            yield inner.path, array
