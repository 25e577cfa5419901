"""Whether a table is a matrix, with a measured value in each cell."""

import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import takewhile
from pathlib import PurePath

import pandas as pd
import tomlkit

from jqsp_jax.core.column_names import SIDES, is_timestamp_name, normalise, words
from jqsp_jax.core.credentials import strip_secrets
from jqsp_jax.core.layout import Matrix
from jqsp_jax.errors import listing
from jqsp_jax.ingest.file_names import files_of_rows
from jqsp_jax.ingest.infer.attributes import kind_of, unit_of
from jqsp_jax.ingest.infer.ids import named_like_ids
from jqsp_jax.ingest.infer.outcomes import outcome_kind_by_name
from jqsp_jax.ingest.infer.questions import Question
from jqsp_jax.io.numbers import NO_NUMBER
from jqsp_jax.io.table import Table

_NUMBER = r"[-+]?[.,]?\d[\d.,' ]*(e[-+]?\d+)? ?[^\W\d]{0,5}(/s)?%?"
_USERS = r"unnamed|(user|client|probe|source|src|from|origin|location|region|office|site|city|node|host)s?"
_SERVICES = r"to|(service|endpoint|target|url|destination|dest|dst|server)s?"
_MARGINS = r"(grand )?total|all|sum|average|avg|mean|median|min|max"
# Few services have such a name, so a table with many is a log or a context table.
_PLAIN_WORDS = (
    r"value|count|size|bytes|kb|status|code|cost|price|score|age|weight|port|id|year|std|jitter|speed|p\d\d"
    r"|lat|lon|lng|latitude|longitude|dns|connect|tls|asn|took|ms|secs?|seconds|ws|wsid|server|slice|round"
)
_ADDRESS = r"://|^/|\w\.[a-z]{2,}$"
_MOST_PLAIN = 0.25
_LEAST_COLUMNS = 2
_SAMPLE = 20  # rows, and columns


def find_matrix(table: Table, measured: Sequence[str]) -> Matrix | Question | None:
    """The matrix that a table with no pair of id columns is, or a question if it only may be one.

    Args:
        table: The log.
        measured: The attributes that the user has named. If the table lacks one, it names the cells.
    """
    if len(table.columns) <= _LEAST_COLUMNS or any(map(table.find, measured)):
        return None
    first, *others = table.columns
    if sum(map(_names_no_node, others)) > _MOST_PLAIN * len(others) or any(map(_is_a_measure, others)):
        return None
    labels = [first, *takewhile(lambda column: not _holds_values(table, column), others)]
    margins = [column for column in others if re.fullmatch(_MARGINS, column.casefold())]
    across = [column for column in table.columns if column not in (*labels, *margins)]
    some = across[:: 1 + len(across) // _SAMPLE]
    if len(across) < _LEAST_COLUMNS or not all(_holds_values(table, column) for column in some):
        return None
    if len(labels) > 1 and first.startswith("Unnamed: ") and _holds_values(table, first):
        labels = [*labels[1:], first]  # a saved row index
    if any(named_like_ids(table.only([*labels[1:], *across]), side) for side in SIDES):
        return None
    value = measured[0] if measured else _name_of_the_values(table, labels[0])
    return _by_its_corner(table, Matrix(down=labels[0], labels=(*labels[1:], *margins), value=value), across)


def find_margin_rows(table: Table, matrix: Matrix) -> dict[str, tuple[str, ...]]:
    """The rule that drops the rows which sum up the others, such as `All` in a pivot table."""
    labels = table.codes(str(matrix.down))[1]
    margins = tuple(label for label in labels if re.fullmatch(_MARGINS, label.casefold()))
    return {str(matrix.down): margins} if margins else {}


def _by_its_corner(table: Table, matrix: Matrix, across: Sequence[str]) -> Matrix | Question:
    """`matrix`, if its first column clearly holds the users."""
    corner = str(matrix.down)
    opening = next(iter(words(corner)), "unnamed")
    if is_timestamp_name(corner) and not re.fullmatch(_USERS, opening):
        template = "{user} - {service}" if all(" - " in column for column in across) else "{service}"
        series = Matrix(labels=matrix.row_columns, across=template, value=matrix.value)
        return _question(table, "a column for each series", across, series)
    if re.fullmatch(_SERVICES, opening):
        turned = replace(matrix, across="{user}")
        return _question(table, "services down, and perhaps users across", across, turned)

    ids = table.codes(corner)[1]
    names_users = bool(re.fullmatch(_USERS, opening))
    is_number = [bool(re.fullmatch(_NUMBER, column)) for column in table.columns]
    if is_number[0] or (any(is_number) and not names_users):
        return Question(
            f"{table.name} has no user column, and its first row "
            f"({listing(map(strip_secrets, table.columns))}) looks like data and not like a header. What are "
            "its columns?",
            '[file]\nheader = ["user", "service", "rt"]',
            "Add a header row, or give `header` in a schema. A matrix needs the services in its first row, "
            "and the users in its first column.",
        )
    # Where the labels were not saved, the first column holds values like all others.
    is_alike = any(words(column)[:1] == [opening] for column in across)
    has_labels = not _holds_values(table, corner) or (not is_alike and ids.str.fullmatch(r"\d+").all())
    is_square = 2 * ids.isin(across).sum() > min(len(across), len(table))
    rows = pd.DataFrame({"file": files_of_rows(table)[0], "id": table.codes(corner)[0]})
    if has_labels and (is_square or names_users) and not rows.duplicated().any():
        return matrix
    return _question(table, f"perhaps users down column {corner!r}, and services across", across, matrix)


def _is_a_measure(column: str) -> bool:
    return kind_of(column) != "other" and not re.search(_ADDRESS, column)


def _names_no_node(column: str) -> bool:
    if re.search(_ADDRESS, column):
        return False
    ending = "".join(words(column)[-1:])
    is_plain = re.fullmatch(_PLAIN_WORDS, normalise(column)) or ending in ("ms", "id", "size", "count")
    return bool(is_plain or outcome_kind_by_name(column) or is_timestamp_name(column))


def _holds_values(table: Table, column: str) -> bool:
    """Most cells decide, so that a stray word is refused later, with its place."""
    cells = [str(cell).lower() for cell in table.frame[column].dropna().head(_SAMPLE)]
    filled = [cell for cell in cells if cell not in NO_NUMBER and re.search(r"\w", cell)]
    return 2 * sum(bool(re.fullmatch(_NUMBER, cell)) for cell in filled) >= len(filled)


def _name_of_the_values(table: Table, corner: str) -> str:
    """A response time, unless the corner cell or the file's name tells of something else."""
    hints = [*words(corner), *words(PurePath(table.name).name)]
    name = next((word for word in hints if kind_of(word) not in ("other", "time")), "rt")
    written = " ".join(re.findall(r"[(\[].*[)\]]", corner))
    if name == "rt" and unit_of(written, "rate"):
        name = "tp"
    unit = unit_of(written, kind_of(name))
    return f"{name} ({unit})" if unit and kind_of(f"{name} ({unit})") != "other" else name


def _question(table: Table, shape: str, across: Sequence[str], matrix: Matrix) -> Question:
    keys = {key: value for key, value in asdict(matrix).items() if value}
    return Question(
        f"{table.name} has no row per call, but {shape} ({listing(map(strip_secrets, across[:3]))}). Is it a "
        "matrix, and what do the names of its columns say?",
        "[layout.matrix]\n" + tomlkit.dumps(keys).strip(),
        "Say so under [layout.matrix] in a schema, or export a table with a column each for the user, the "
        "service and the value.",
    )
