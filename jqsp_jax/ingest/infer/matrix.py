"""Whether a table is a matrix, with a measured value in each cell."""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import PurePath

import tomlkit

from jqsp_jax.core.column_names import is_timestamp_name, normalise, words
from jqsp_jax.core.credentials import strip_secrets
from jqsp_jax.core.layout import Matrix
from jqsp_jax.errors import listing
from jqsp_jax.ingest.infer.attributes import kind_of, unit_of
from jqsp_jax.ingest.infer.ids import named_like_ids
from jqsp_jax.ingest.infer.outcomes import outcome_kind_by_name
from jqsp_jax.ingest.infer.questions import Question
from jqsp_jax.io.table import Table

_NUMBER = r"[-+]?[.,]?\d[\d.,' ]*(e[-+]?\d+)? ?[^\W\d]{0,5}(/s)?%?"
_DOWN = (
    r"unnamed \d+|(user|client|probe|source|src|from|origin|location|region|office|site|city|node)s?( .*)?"
)
_MARGINS = r"(grand )?total|all|sum|average|avg|mean|median|min|max"
# No service has such a name, so a table with one is a log or a context table.
_PLAIN_WORDS = (
    r"value|count|size|bytes|status|code|cost|price|score|age|weight|port|id|year|std|jitter|speed|p\d\d"
    r"|lat|lon|lng|latitude|longitude|dns|connect|tls|asn"
)
_LEAST_COLUMNS = 2
_SAMPLE = 20  # rows


def find_matrix(table: Table, measured: Sequence[str]) -> Matrix | Question | None:
    """The matrix that a table with no pair of id columns is, or a question if it only may be one.

    Args:
        table: The log.
        measured: The attributes that the user has named. If the table lacks one, it names the cells.
    """
    if len(table.columns) <= _LEAST_COLUMNS or any(map(table.find, measured)):
        return None
    first, *others = table.columns
    if any(map(_names_no_node, others)):
        return None
    labels = [first, *takewhile(lambda column: not _holds_values(table, column), others)]
    margins = [column for column in others if re.fullmatch(_MARGINS, column.casefold())]
    across = [column for column in table.columns if column not in (*labels, *margins)]
    if len(across) < _LEAST_COLUMNS or not all(_holds_values(table, column) for column in across):
        return None
    if len(labels) > 1 and first.startswith("Unnamed: ") and _holds_values(table, first):
        labels = [*labels[1:], first]  # a saved row index
    corner = labels[0]
    value = measured[0] if measured else _name_of_the_values(table, corner)
    matrix = Matrix(labels=(*labels, *margins), value=value)
    if named_like_ids(table.only(across), "user") or named_like_ids(table.only(across), "service"):
        return None
    is_down = re.fullmatch(_DOWN, " ".join(words(corner))) is not None
    is_number = [bool(re.fullmatch(_NUMBER, column)) for column in table.columns]
    if is_number[0] or (any(is_number) and not all(is_number[1:]) and not is_down):
        return Question(
            f"{table.name} has no user column, and its first row "
            f"({listing(map(strip_secrets, table.columns))}) looks like data and not like a header. What are "
            "its columns?",
            '[file]\nheader = ["user", "service", "rt"]',
            "Add a header row, or give `header` in a schema. A matrix needs the services in its first row, "
            "and the users in its first column.",
        )
    if is_timestamp_name(corner):
        template = "{user} - {service}" if all(" - " in column for column in across) else "{service}"
        return _question(
            table, "a column for each series", across, Matrix(labels=matrix.labels, across=template)
        )
    is_square = 2 * table.codes(corner)[1].isin(across).sum() > min(len(across), len(table))
    if named_like_ids(table.only([corner]), "service") or normalise(corner) in ("to", "server"):
        turned = Matrix(labels=matrix.labels, across="{user}", value=value)
        return (
            turned
            if is_square
            else _question(table, "services down, and perhaps users across", across, turned)
        )
    if is_square or is_down:
        return matrix
    return _question(table, f"perhaps users down column {corner!r}, and services across", across, matrix)


def find_margin_rows(table: Table, matrix: Matrix) -> tuple[str, ...]:
    """The labels of the rows that sum up the others, such as `All` in a pivot table."""
    labels = table.codes(matrix.labels[0])[1]
    return tuple(label for label in labels if re.fullmatch(_MARGINS, label.casefold()))


def _names_no_node(column: str) -> bool:
    if re.search(r"://|\w\.[a-z]{2,}$", column):
        return False
    is_known = kind_of(column) != "other" or outcome_kind_by_name(column) or is_timestamp_name(column)
    ends_in_a_unit = len(words(column)) > 1 and unit_of(words(column)[-1], "time") in ("ms", "ns")
    return bool(is_known or ends_in_a_unit or re.fullmatch(_PLAIN_WORDS, normalise(column)))


def _holds_values(table: Table, column: str) -> bool:
    """Most cells decide, so that a stray word is refused later, with its place."""
    cells = [str(cell).lower() for cell in table.frame[column].dropna().head(_SAMPLE)]
    cells = [cell for cell in cells if len(cell) > 1 or cell.isdigit()]
    filled = [cell for cell in cells if cell not in ("na", "nan", "n/a", "null", "--")]
    return 2 * sum(bool(re.fullmatch(_NUMBER, cell)) for cell in filled) >= len(filled)


def _name_of_the_values(table: Table, corner: str) -> str:
    """A response time, unless the corner cell or the file's name tells of something else."""
    hints = [*words(corner), *words(PurePath(table.name).name)]
    name = next((word for word in hints if kind_of(word) not in ("other", "time")), "rt")
    unit = unit_of(" ".join(re.findall(r"[(\[].*[)\]]", corner)), kind_of(name))
    return f"{name}_{unit}" if unit else name


def _question(table: Table, shape: str, across: Sequence[str], matrix: Matrix) -> Question:
    keys = {"labels": list(matrix.labels), "across": matrix.across, "value": matrix.value}
    return Question(
        f"{table.name} has no row per call, but {shape} ({listing(map(strip_secrets, across[:3]))}). Is it a "
        "matrix, and what do the names of its columns say?",
        "[layout.matrix]\n" + tomlkit.dumps(keys).strip(),
        "Say so under [layout.matrix] in a schema, or export a table with a column each for the user, the "
        "service and the value.",
    )
