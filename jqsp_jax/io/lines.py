"""What is done to the lines of a text table before it is parsed: comments, and runs of spaces."""

import re
from collections.abc import Iterable, Sequence

from jqsp_jax.core.column_names import names_an_id
from jqsp_jax.io.header import RULE, Row, filled_width, spans

_LEADING = re.compile(rb"([\r\n]*+(?:#[^\r\n]*+[\r\n]++)++)([^\r\n]*)")
_NUMBER = r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?"


def without_comments(text: bytes, prefix: str) -> bytes:
    """Empties the lines that start with `prefix`, so that the others keep their numbers."""
    return re.sub(rb"(?m)^[ \t]*" + re.escape(prefix.encode()) + rb"[^\r\n]*", b"", text)


def without_leading_comments(text: bytes, *, has_header: bool) -> bytes:
    """Empties the lines at the top that start with `#`, unless the table itself starts with one of them.

    Further down, a `#` may start an id, so only a schema makes it a comment there.
    """
    top = _LEADING.match(text)
    if top is None:
        return text
    lines = [line.decode() for line in top[1].splitlines(keepends=True)]
    below = top[2].decode()
    separator = next((mark for mark in "\t;,|" if mark in below), None)
    first = [cell.strip() for cell in below.split(separator)]

    def is_of_the_table(line: str) -> bool:
        cells = [cell.strip() for cell in line.removeprefix("#").split(separator)]
        if len(cells) != len(first) or len(first) < 2 or _names_ids(first):
            return False
        if not has_header:
            return _has_numbers(cells)
        is_prose = line.startswith(("# ", "##")) and cells[0] != ""
        return _names_ids(cells) or (separator is not None and (_has_numbers(first) or not is_prose))

    start = next((at for at, line in enumerate(lines) if line.strip() and is_of_the_table(line)), len(lines))
    kept = "".join(lines[start:])
    if separator is None and has_header:  # NumPy writes `# user service rt`
        kept = kept.removeprefix("#")
    return b"\n" * start + kept.encode() + text[top.end(1) :]


def _has_numbers(cells: Iterable[str]) -> bool:
    return any(re.fullmatch(_NUMBER, cell) for cell in cells)


def _names_ids(cells: Row) -> bool:
    return any(map(names_an_id, cells)) and not _has_numbers(cells)


def single_spaced(text: bytes) -> bytes:
    r"""Leaves one space between the cells of each line, and none around them. Quoted cells stay as they are.

    Examples:
        >>> single_spaced(b'  a \t "b  c"   1 ')
        b'a "b  c" 1'
    """
    if b'"' in text:
        text = re.sub(rb'("[^"\r\n]*")|[ \t]+', lambda found: found[1] or b" ", text)
    else:
        text = text.replace(b"\t", b" ")
        while b"  " in text:  # far quicker than a regular expression
            text = text.replace(b"  ", b" ")
    for end in (b"\n", b"\r"):
        text = text.replace(b" " + end, end).replace(end + b" ", end)
    return text.strip(b" ")


def is_plainly_delimited(rows: Sequence[Row]) -> bool:
    """Whether these rows start with a header of several names, so that spaces need no look."""
    return filled_width(rows[0]) > 1 and spans(rows) and not _has_numbers(rows[0])


def is_spaced(spaced: Sequence[Row], delimited: Sequence[Row], header: Sequence[str] | None) -> bool:
    """Whether spaces divide a table into columns, or else belong to names such as `New York`.

    Args:
        spaced: The rows from the header on, if spaces divide them.
        delimited: The same if the likeliest other separator does.
        header: The names from a schema.
    """
    several = filled_width(delimited[0]) > 1
    if header:
        return (
            len(header) > 1
            and filled_width(delimited[0]) < len(spaced[0])
            and len(delimited[0]) != len(header)
        )
    names, width = spaced[0], len(spaced[0])
    is_table = spans(delimited) and not (_has_numbers(delimited[0]) and _names_ids(names))
    if width < 2 or re.search("[,;|]", "".join(names)) or (several and is_table):
        return False
    # `service name` above `api 1` is one column, and so is `service` above it.
    if (
        not several
        and _names_ids(delimited[0])
        and (names == delimited[0][0].split() or not _names_ids(names))
    ):
        return False
    filled = [row for row in spaced if not re.fullmatch(RULE, "".join(row))]
    alike = [row for row in filled if len(row) == width]
    if sum(map(names_an_id, names)) > 1 and any(len(row) > 2 and _has_numbers(row) for row in filled):
        return True  # even if the rows do not fit the header, which a message will then say
    return 2 * len(alike) > len(filled) and (_names_ids(names) or any(map(_has_numbers, alike)))
