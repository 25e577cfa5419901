"""Reading a table of candidates: each row's pattern, and the keys that break its ties."""

import logging
import unicodedata
from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jqsp_jax.core.attributes import Attribute
from jqsp_jax.errors import InputError, listing, unknown
from jqsp_jax.ingest.infer.attributes import kind_of
from jqsp_jax.io.table import Table
from jqsp_jax.selection.preferences.bin_units import check_bin_unit
from jqsp_jax.selection.preferences.error_places import errors_at
from jqsp_jax.selection.preferences.net import Net, Patterns
from jqsp_jax.selection.preferences.preference import Preference

logger = logging.getLogger(__name__)
ValueCodes = Int[np.ndarray, " row"]
"""Each row's value, as a position in `Preference.values`; -1 for a blank."""


def read_patterns(net: Net, table: Table) -> Patterns:
    """Reads the pattern of each row of a table of candidates."""
    columns = []
    for name, preference in net.preferences.items():
        with errors_at(f"{net.name}: attribute {name!r}"):
            column = table.column(preference.column)
            if preference.bins:
                codes = _codes_of_numbers(preference, table, column)
            else:
                codes = _codes_of_texts(preference, table, column)
            columns.append(_fill_blanks(codes, preference, table, column))
    return np.array(columns, np.int32).T


def check_units(net: Net, table: Table) -> None:
    """Refuses, or warns of, each column whose numbers seem to be in another unit than its bins."""
    for name, preference in net.preferences.items():
        if preference.bins:
            place = f"{net.name}: attribute {name!r}"
            with errors_at(place):
                values = _measured_numbers(table, table.column(preference.column))
            check_bin_unit(preference, values[np.isfinite(values)], place)


def factorise_rows(
    rows: Int[np.ndarray, "row column"],
) -> tuple[Int[np.ndarray, "distinct column"], Int[np.ndarray, " row"]]:
    """Finds the distinct rows, and the position of each row among them.

    It hashes, which is many times faster than the sort in `np.unique(rows, axis=0, return_inverse=True)`.
    """
    # A row's key is the number that has the row's cells as digits. All keys lie below `key_limit`.
    key = np.zeros(len(rows), np.int64)
    key_limit = 1
    for column in rows.T:
        size = int(column.max(initial=0)) + 1
        if key_limit * size >= 2**63:  # renumber the keys before they overflow
            key, _ = pd.factorize(key)
            key_limit = len(rows)
        key = key * size + column
        key_limit *= size
    position, keys = pd.factorize(key)
    example = np.empty(len(keys), int)
    example[position] = np.arange(len(rows))
    return rows[example], position


def tie_break_keys(net: Net, table: Table) -> list[Float[np.ndarray, " row"]]:
    """For each `tie_break` column, numbers that sort the rows. A blank is NaN, and so comes last."""
    with errors_at(f"{net.name}: tie_break"):
        return [
            (-1 if entry.startswith("-") else 1) * _sort_key(table, table.column(column))
            for entry, column in zip(net.tie_break, net.tie_columns, strict=True)
        ]


def with_numeric_columns(net: Net, table: Table) -> Table:
    """Converts text to numbers in the columns that the net reads only as quantities."""
    listed = {table.find(each.column) for each in net.preferences.values() if not each.bins}
    readers = {f"attribute {name!r}": [each.column] for name, each in net.preferences.items() if each.bins}
    # Other tie-break columns may be ids, in which 007 is not 7.
    readers["tie_break"] = [column for column in net.tie_columns if kind_of(column) != "other"]
    numbers: dict[str, np.ndarray] = {}
    for reader, names in readers.items():
        with errors_at(f"{net.name}: {reader}"):
            for column in map(table.column, names):
                if table.frame[column].dtype.kind == "O" and column not in {*listed, *numbers}:
                    numbers[column] = table.numbers(column)
    frame = table.frame.copy(deep=False)
    frame[list(numbers)] = pd.DataFrame(numbers, frame.index)
    return replace(table, frame=frame)


def _measured_numbers(table: Table, column: str) -> Float[np.ndarray, " row"]:
    """A column's numbers, with NaN for a mark that means no measurement."""
    values = table.numbers(column)
    kind = kind_of(column)
    # Logs mark a failed call with -1 or 0, which must not pass for the fastest response.
    return values if kind == "other" else np.where(Attribute(column, kind).unmeasured(values), np.nan, values)


def _sort_key(table: Table, column: str) -> Float[np.ndarray, " row"]:
    """Numbers that sort a column: its own, or the alphabetical ranks of its texts."""
    try:
        return _measured_numbers(table, column)
    except InputError:
        codes, texts = table.codes(column)
        # Numbers with a stray word or a unit are a mistake; names sort alphabetically.
        if kind_of(column) != "other" or texts.str.fullmatch(r"[-+]?[\d.,]+ ?\D*").any():
            raise
        return np.append(texts.str.casefold().argsort().argsort(), np.nan).take(codes)


def _codes_of_numbers(preference: Preference, table: Table, column: str) -> ValueCodes:
    """Cuts a column into bins. A number on an edge goes to the upper bin."""
    values = _measured_numbers(table, column)
    return np.where(np.isnan(values), -1, np.searchsorted(preference.bins, values, side="right"))


def _codes_of_texts(preference: Preference, table: Table, column: str) -> ValueCodes:
    """Matches each cell with a listed value, or else with `other`."""
    codes, texts = table.codes(column)
    exact = {value: code for code, value in enumerate(preference.values)}
    folded = {_comparable_text(value): code for value, code in exact.items()}
    found = np.array(
        [exact.get(text, folded.get(_comparable_text(text), -1)) for text in texts.tolist()], int
    )
    unlisted = found < 0
    if preference.other is not None:
        if len(texts) > 1 and unlisted.all():
            logger.info(
                "%s: every candidate counts as %r, since the net lists none of: %s",
                preference.name,
                preference.other,
                listing(map(repr, texts)),
            )
        found[unlisted] = exact[preference.other]
    elif unlisted.any():
        first = int(unlisted.argmax())
        with errors_at(table.where(int(np.argmax(codes == first)), column)):
            advice = "List it in prefer, or set other to the value that stands for anything unlisted."
            raise unknown("value", texts[first], preference.values, advice)
    return np.append(found, -1).astype(np.int32).take(codes)


def _comparable_text(text: str) -> str:
    """A form that is equal for texts that look alike, such as those with a space and a no-break space."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _fill_blanks(codes: ValueCodes, preference: Preference, table: Table, column: str) -> ValueCodes:
    """Gives blank cells the value `other`, and refuses them if the attribute has none."""
    blank = codes < 0
    if not blank.any():
        return codes
    if preference.other is None:
        raise InputError(
            f"{table.where(int(blank.argmax()), column)} has no value, or a mark such as -1 for none; "
            "fill it in, drop the row, or set other to the value that stands for it"
        )
    logger.info("%s: %d with no value count as %r.", preference.name, blank.sum(), preference.other)
    return np.where(blank, preference.values.index(preference.other), codes)
