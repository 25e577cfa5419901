"""Rows to columns. A column is numbers if all its cells are, and none loses a digit by it; or else text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jqsp_jax.io.joining import EXACT_IN_A_FLOAT
from jqsp_jax.io.json.flattening import Row, encodable
from jqsp_jax.io.json.limits import check_size

_TEXT = pa.dictionary(pa.int32(), pa.large_string())
_MOST_DISTINCT = 0.9
_MOST_REPEATED = 1 << 10  # bytes of a text that is written out for each of its rows


class Columns:
    """Gathers a table piece by piece, in Arrow's compact arrays.

    Attributes:
        kinds: The type that each column is expected to have in the next piece.
        mixed: The columns that have held both numbers and text in one piece, and so stay text.
    """

    def __init__(self, name: str) -> None:
        self.kinds: dict[str, pa.DataType] = {}
        self.mixed: set[str] = set()
        self._name = name
        self._pieces: dict[str, dict[int, pa.Array]] = {}
        self._numbers: list[np.ndarray] = []
        self._rows = 0

    def add_rows(self, rows: Sequence[Row], numbers: Sequence[int]) -> None:
        """Adds flat rows, with their numbers in the file."""
        names = dict.fromkeys(name for keys in dict.fromkeys(map(tuple, rows)) for name in keys)
        check_size(self._name, self._rows + len(rows), len(names | self.kinds))
        arrays = {}
        for name in names:
            cells = [row.get(name) for row in rows]
            arrays[name] = _array(cells)
            if arrays[name].type == _TEXT and not {int, float}.isdisjoint(map(type, cells)):
                self.mixed.add(name)
        self.add(arrays, np.array(numbers, int))

    def add(self, arrays: dict[str, pa.Array], numbers: np.ndarray) -> None:
        """Adds columns of one length, with the numbers of their rows in the file."""
        for name, array in arrays.items():
            pieces = self._pieces.setdefault(name, {})
            kind = self.kinds.setdefault(name, pa.null())
            if array.null_count == len(array):
                continue
            is_text = array.type in (pa.large_string(), _TEXT)
            pieces[len(self._numbers)] = array.dictionary_encode() if is_text else array
            if is_text or name in self.mixed:
                self.kinds[name] = pa.large_string()
            elif (kind, array.type) != (pa.float64(), pa.int64()):
                self.kinds[name] = array.type
        self._numbers.append(numbers)
        self._rows += len(numbers)
        check_size(self._name, self._rows, len(self.kinds))

    def finish(self) -> pd.DataFrame:
        """The cells, indexed by row number. Each column's pieces are freed as soon as they are joined."""
        # A null in place of an object is no column of its own.
        parents = {name[:at] for name in self.kinds for at, letter in enumerate(name) if letter == "."}
        columns = {}
        for name in self.kinds:
            pieces = self._pieces.pop(name)
            if pieces or name not in parents:
                columns[name] = self._joined(pieces)
                pa.default_memory_pool().release_unused()
        return pd.DataFrame(columns, pd.RangeIndex(self._rows), copy=False).set_axis(
            pd.Index(np.concatenate([np.empty(0, int), *self._numbers]))
        )

    def _joined(self, pieces: dict[int, pa.Array]) -> pd.Series:
        kinds = {piece.type for piece in pieces.values()}
        kind = pa.int64() if kinds == {pa.int64()} else _TEXT
        if pa.float64() in kinds and kinds <= {pa.int64(), pa.float64()}:
            whole = [piece for piece in pieces.values() if piece.type == pa.int64()]
            kind = _TEXT if any(map(has_long_numbers, whole)) else pa.float64()
        column = pa.chunked_array(
            [
                _cast(pieces[at], kind) if at in pieces else pa.nulls(len(numbers), kind)
                for at, numbers in enumerate(self._numbers)
            ],
            kind,
        )
        if kind != _TEXT:
            nullable = {pa.int64(): pd.Int64Dtype()} if column.null_count else {}
            numbers: pd.Series = column.to_pandas(types_mapper=nullable.get)
            return numbers
        return _text_series(column)


def has_long_numbers(numbers: pa.Array) -> bool:
    """Whether a float may not hold every digit of one of these."""
    ends = pc.min_max(numbers).as_py()
    return any(abs(end) >= EXACT_IN_A_FLOAT for end in ends.values() if end is not None)


def _text_series(column: pa.ChunkedArray) -> pd.Series:
    """Categories keep each id once, but are slow for texts that all differ, such as times."""
    distinct = sum(len(chunk.dictionary) for chunk in column.chunks)
    lengths = (pc.max(pc.binary_length(chunk.dictionary)).as_py() or 0 for chunk in column.chunks)
    if distinct > _MOST_DISTINCT * len(column) and max(lengths) <= _MOST_REPEATED:
        texts = pd.Series(column.cast(pa.large_string()), dtype="str")
        return texts.where(texts != "")
    whole = column.unify_dictionaries().combine_chunks()
    categories = pd.Index(whole.dictionary, dtype="str")
    cells = pd.Series(pd.Categorical.from_codes(whole.indices.fill_null(-1).to_numpy(), categories))
    return cells.cat.remove_categories("") if "" in categories else cells


def _array(cells: list[Any]) -> pa.Array:
    kinds = set(map(type, cells)) - {type(None)}
    if kinds <= {int, float} or kinds == {bool}:
        try:
            return pa.array(cells, from_pandas=True)
        except (OverflowError, pa.ArrowInvalid):  # a whole number is too long, so all become text
            pass
    texts = cells if kinds == {str} else list(map(_text, cells))
    # An ancestor's text is shared by all its rows here, and must not be copied for each.
    codes = {
        text: code for code, text in enumerate(text for text in dict.fromkeys(texts) if text is not None)
    }
    try:
        distinct = pa.array(list(codes), pa.large_string())
    except UnicodeError:
        distinct = pa.array(list(map(encodable, codes)), pa.large_string())
    return pa.DictionaryArray.from_arrays(pa.array(list(map(codes.get, texts)), pa.int32()), distinct)


def _cast(piece: pa.Array, kind: pa.DataType) -> pa.Array:
    if kind != _TEXT or piece.type == _TEXT:
        return piece.cast(kind)
    coded = piece.dictionary_encode()
    texts = pa.array(list(map(_text, coded.dictionary.to_pylist())), pa.large_string())
    return texts.take(coded.indices).dictionary_encode()


def _text(cell: Any) -> str | None:
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, float):
        return None if np.isnan(cell) else str(int(cell)) if cell.is_integer() else repr(cell)
    return str(cell).lower()
