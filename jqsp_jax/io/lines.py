"""What is done to the lines of a text table before it is parsed: comments, and runs of spaces."""

import re
from collections.abc import Sequence

from jqsp_jax.core.column_names import names_an_id
from jqsp_jax.io.header import RULE, Row

_NUMBER = r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?"


def without_comments(text: bytes, prefix: str | None) -> bytes:
    """Empties the lines that start with `prefix`, so that the others keep their numbers."""
    return re.sub(rb"(?m)^[ \t]*" + re.escape(prefix.encode()) + rb"[^\r\n]*", b"", text) if prefix else text


def leading_comments(lines: Sequence[bytes]) -> int:
    """The number of lines at the top that are comments, which start with `#`.

    The last of them is not counted if it may be the header, as in `#,user,service`. Further down, a `#` may
    start an id, so only a schema makes it a comment there.
    """
    count = next((at for at, line in enumerate(lines) if line.strip() and line[:1] != b"#"), 0)
    marked = [at for at in range(count) if lines[at].strip()]
    if not marked:
        return 0
    for separator in (b"\t", b";", b",", b"|"):
        if cells := lines[count].count(separator):
            # Ids that start with `#` may follow such a header.
            alike = [at for at in marked if lines[at].count(separator) == cells]
            return alike[0] if alike else count
    return count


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


def is_spaced(rows: Sequence[Row], header: Sequence[str] | None) -> bool:
    """Whether spaces divide these rows into columns, or else belong to names such as `New York`."""
    filled = [row for row in rows if not re.fullmatch(RULE, "".join(row))]
    width = len(header or rows[0])
    alike = [row for row in filled if len(row) == width]
    if header or width < 2:
        return width > 1 and bool(alike)
    has_numbers = any(re.fullmatch(_NUMBER, cell) for row in alike for cell in row)
    # `service name` above `api 1` is one column.
    is_one_name = width == 2 and rows[0][1].casefold() in ("id", "name")
    is_list_of_ids = width == 2 and not has_numbers and not any(map(names_an_id, rows[0]))
    return 2 * len(alike) > len(filled) and not is_one_name and not is_list_of_ids
