"""Recognises JSON, and reads it a block at a time, so that the text of a large log is never held at once."""

import codecs
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import IO, Any

from jqsp_jax.core.file_format import FileFormat
from jqsp_jax.errors import InputError, listing
from jqsp_jax.io.header import EmptyTableError
from jqsp_jax.io.json import limits
from jqsp_jax.io.json.columns import Columns
from jqsp_jax.io.json.flattening import Flattener, Row
from jqsp_jax.io.json.known_lines import read_known_lines
from jqsp_jax.io.json.layouts import named, records_of
from jqsp_jax.io.json.values import BETWEEN, Decoded, decode
from jqsp_jax.io.table import Table

SMALLEST_BLOCK = 1 << 15  # bytes
_LARGEST_BLOCK = 1 << 22
_PIECE = 1 << 19  # cells
# `[User ID]` and `{id}` start the headers of text tables.
_START = re.compile(BETWEEN + r"""(\{\s*(["'}]|$)|\[\s*([\[{"\]]|$|-?\d[\d.]*\s*,))""")
_AFTER_OTHER_TEXT = re.compile(r'(\A[^\t\n]*?|\n\[?)\{"[^"\n]+": ?["\d\[{tfn-]')
_TOKEN = re.compile(r'("(?:[^"\\]|\\.)*+")(\s*:)?|[{}]')


class NoRecordsError(EmptyTableError):
    """A JSON file is whole, but its list of rows is empty."""


def is_json(start: bytes) -> bool:
    """Whether a file that starts with these bytes holds JSON, whatever its name.

    JSON that is mixed with other output counts too, so that it is refused for what it is.
    """
    text = _roughly_decoded(start)
    return bool(_START.match(text) or (not text.startswith("#") and _AFTER_OTHER_TEXT.search(text)))


def field_paths(start: bytes) -> set[str]:
    """The dotted paths of the fields in the start of a file, through lists. It may end anywhere.

    Examples:
        >>> sorted(field_paths(b'{"a": [{"b": 1, "c": {"d": "x'))
        ['a', 'a.b', 'a.c', 'a.c.d']
    """
    paths: set[str] = set()
    keys: list[str] = []
    for token in _TOKEN.finditer(_roughly_decoded(start)):
        if token[0] == "{":
            keys.append("")
        elif token[0] == "}":
            del keys[-1:]
        elif token[2] and 0 < len(keys) <= limits.MAX_DEPTH:
            with suppress(ValueError):
                keys[-1] = json.loads(token[1])
                paths.add(".".join(keys))
    return paths


def _roughly_decoded(start: bytes) -> str:
    return start.decode(json.detect_encoding(start), errors="replace")


def read_json(file: IO[bytes], name: str, stated: FileFormat) -> Table:
    """Reads JSON in UTF-8. A row's number is its line, or its position if the file is one value.

    Raises:
        InputError: If the text is not JSON, holds no table, or is past a limit.
        UnicodeError: If it is not in UTF-8.
    """
    flattener, columns = Flattener(name, stated.rows), Columns(name)
    size, line, rest, is_first = SMALLEST_BLOCK, 1, b"", True
    block = _next_block(file, size, name)
    if b"\0" in block[:4]:
        raise UnicodeError("the text is in UTF-16 or UTF-32")
    while block:
        following = _next_block(file, max(size, len(rest)), name)
        while following.isspace():
            block, following = _checked(block + following, name), _next_block(file, len(block), name)
        block = _checked(rest + block, name)
        # The last line may be cut short inside a character.
        text = None if block.isascii() else codecs.utf_8_decode(block, "strict", bool(following))[0]
        known = None if stated.rows else read_known_lines(block, flattener.root, columns)
        if known is not None:
            columns.add(known.columns, known.lines + line)
            line += known.length
            rest, size = b"", min(2 * size, _LARGEST_BLOCK)
        else:
            text = block.decode() if text is None else text
            decoded = decode(text, name, line, is_first=is_first, is_last=not following)
            _add(_records(decoded, is_first and not following, name, stated), flattener, columns)
            is_first = is_first and not decoded.values
            rest, size = decoded.rest.encode(), max(size // 2, SMALLEST_BLOCK)
            line += block.count(b"\n") - rest.count(b"\n")
        block = following
    return _table(name, stated, flattener, columns)


def _next_block(file: IO[bytes], size: int, name: str) -> bytes:
    """About `size` bytes, up to the end of a line."""
    if file.tell() > limits.MAX_FILE_BYTES:
        raise InputError(
            f"{name} holds over {limits.MAX_FILE_BYTES >> 30} GiB of JSON, the limit; use Parquet"
        )
    return _checked(file.read(size) + file.readline(limits.MAX_VALUE_BYTES + 1), name)


def _checked(block: bytes, name: str) -> bytes:
    if len(block) > limits.MAX_VALUE_BYTES:
        raise InputError(
            f"{name} holds a single JSON value of over {limits.MAX_VALUE_BYTES >> 20} MiB, the limit; write "
            "one object on each line, as `jq -c '.[]'` does for a list"
        )
    return block


def _records(
    decoded: Decoded, is_whole_file: bool, name: str, stated: FileFormat
) -> Iterable[tuple[int, dict[str, Any]]]:
    numbered: Iterable[tuple[int, Any]] = zip(decoded.lines, decoded.values, strict=True)
    if is_whole_file and len(decoded.values) == 1:
        (value,) = decoded.values
        is_one_row = (
            stated.header and isinstance(value, list) and value and not isinstance(value[0], list | dict)
        )
        if not is_one_row and (stated.rows is None or isinstance(value, list)):
            numbered = enumerate(records_of(value, name), start=1)
    for number, value in numbered:
        is_batch = isinstance(value, list) and all(isinstance(item, dict) for item in value)
        for record in value if is_batch else [value]:
            if isinstance(record, dict):
                yield number, record
            elif record is not None:
                yield number, named(record, stated.header, f"{name}, row {number}")


def _add(records: Iterable[tuple[int, dict[str, Any]]], flattener: Flattener, columns: Columns) -> None:
    rows: list[Row] = []
    numbers: list[int] = []
    cells = 0
    for number, record in records:
        for row in flattener.rows(record, number):
            rows.append(row)
            numbers.append(number)
            cells += len(row)
            if cells > _PIECE:
                columns.add_rows(rows, numbers)
                rows, numbers, cells = [], [], 0
    if rows:
        columns.add_rows(rows, numbers)


def _table(name: str, stated: FileFormat, flattener: Flattener, columns: Columns) -> Table:
    cells = columns.finish()
    if stated.rows and len(cells) and flattener.items is None:
        raise InputError(
            f"{name} has no list {stated.rows!r}, which `rows` in the schema names; its fields are "
            f"{listing(cells.columns)}. Correct `rows`, or export the file again"
        )
    if all(column.hasnans for _, column in cells.items()):
        cells = cells.dropna(how="all")
    if cells.empty or flattener.items == 0:
        raise NoRecordsError(f"{name} is empty: its JSON holds no rows; export a time that has some")
    return replace(Table.of(name, cells), lists=tuple(flattener.lists))
