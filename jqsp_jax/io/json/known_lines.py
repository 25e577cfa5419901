"""The quick way through JSON Lines: Arrow reads a block whose fields and types have all been seen before.

Arrow is never left to guess. It would turn ids that look like dates into times, round long numbers, and
build a column for every key however many there are.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.json

from jqsp_jax.io.json.columns import Columns, has_long_numbers
from jqsp_jax.io.json.flattening import Field
from jqsp_jax.io.json.limits import MAX_CELLS

_PER_THREAD = 1 << 20  # bytes
_MOST_MIXED = 20
# Only those that Python spells with the same digits, so that a value has one text throughout the file.
_PLAIN_NUMBER = (
    rb"(?!-0|0\.0000|-?\d*\.\d{10}|-?\d{6,}\.)(-?(?:0|[1-9]\d*))(?:(\.\d*[1-9])0*|\.0+)?(?=[\s,}])"
)


class KnownLines(NamedTuple):
    """The columns of a block, the line of each row from 0, and the number of its lines."""

    columns: dict[str, pa.Array]
    lines: np.ndarray
    length: int


def read_known_lines(block: bytes, root: Field, columns: Columns) -> KnownLines | None:
    """Reads a block, unless it needs a closer look."""
    kinds = columns.kinds
    letters = np.frombuffer(block, np.uint8)
    firsts = letters[np.append(0, np.flatnonzero(letters[:-1] == ord("\n")) + 1)]
    lines = np.flatnonzero(firsts == ord("{"))
    if not root.inner or not np.isin(firsts, list(b"{\r\n")).all() or len(lines) * len(kinds) > MAX_CELLS:
        return None
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(_with_numbers_as_text(block, columns.mixed)),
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


def _with_numbers_as_text(block: bytes, paths: Collection[str]) -> bytes:
    """Quotes the numbers of these fields, since Arrow takes only one type in each.

    A field elsewhere that has the same key then has the wrong type, and Arrow refuses the block.
    """
    for key in {path.rpartition(".")[2] for path in paths} if len(paths) <= _MOST_MIXED else ():
        block = re.sub(
            b'("' + re.escape(key.encode()) + b'": ?)' + _PLAIN_NUMBER,
            lambda found: b'%b"%b%b"' % found.groups(b""),
            block,
        )
    return block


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
