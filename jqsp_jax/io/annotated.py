"""Annotated CSV, as InfluxDB writes it: several tables in one file, each under rows that start with `#`."""

import csv
import re
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

from jqsp_jax.core.column_names import unused_name
from jqsp_jax.core.file_format import FileFormat
from jqsp_jax.io.header import EmptyTableError
from jqsp_jax.io.joining import stack_frames
from jqsp_jax.io.table import Table

_ANNOTATIONS = re.compile(rb"(?m)(?:^#(?:group|datatype|default),.*\n)+|^(?=,result,table,)")
_START = re.compile(rb"\s*(#(group|datatype|default),|,result,table,)")


def is_annotated(text: bytes) -> bool:
    """Whether the text starts with annotations, or with the header that InfluxDB writes without them."""
    return _START.match(text) is not None


def read_annotated(text: bytes, name: str, read_block: Callable[[bytes, str, FileFormat], Table]) -> Table:
    """Joins the tables by the names of their columns, which may differ from one to the next.

    InfluxDB's own column `result` only names the query. It is dropped where a tag has the same name.
    """
    headers = sorted({found.end() for found in _ANNOTATIONS.finditer(text)})
    frames, above, counted = [], 0, 0
    for start, end in pairwise([*headers, len(text)]):
        above += text.count(b"\n", counted, start)
        counted = start
        header, _, body = text[start:end].partition(b"\n")
        names: list[str] = []
        for cell in reversed(next(csv.reader([header.decode()]), [])):
            names.insert(0, unused_name(cell.strip() or "_", names))
        stated = FileFormat(separator=",", header=tuple(names) or None)
        body = re.sub(rb"(?m)^#.*", b"", body)
        if not body.strip():
            continue
        block = read_block(b"\n" * (above + 1) + body, name, stated)
        cells = block.frame.set_axis(block.row_numbers)
        frames.append(cells.drop(columns=["_", "result_"], errors="ignore"))
    if not frames:
        raise EmptyTableError(f"{name} has annotations but no rows; widen the query that it came from")
    return replace(Table.of(name, stack_frames(frames)), separator=",")
