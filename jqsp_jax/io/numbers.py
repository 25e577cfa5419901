"""Text to numbers, with either decimal mark and without guessing."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from jqsp_jax.errors import InputError

BLANKS = ("null", "nan", "n/a", "#n/a", "<na>", "none")
"""Spellings of a missing cell, in lower case. `NA` is one only among numbers: it is also Namibia."""

NO_NUMBER = (*BLANKS, "na", "-")
_PLACEHOLDERS = ("\N{EN DASH}", "\N{EM DASH}", "--", "#div/0!")  # the last is a spreadsheet's mean of nothing
_INFINITE = r"[-+]?inf(inity)?"


def _numeral(mark: str, group: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group} ']\d{{3}})+)"
    return rf"[-+]?({whole}([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?|{_INFINITE}"


_WITH_POINT = _numeral(".", ",")
_WITH_COMMA = _numeral(",", ".")
_EITHER = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"  # 1,234 and 1.234: a fraction, or a thousand


def _tidy(text: pd.Series) -> pd.Series:
    """The cells that should be numbers, with typographic minus signs and spaces made plain."""
    text = text.dropna().str.lower().str.replace("\u2212", "-").str.replace("[\u00a0\u202f]", " ", regex=True)
    return text[~text.isin(NO_NUMBER)]


def share_of_numbers(text: pd.Series) -> float:
    """The share of the filled cells that are numbers."""
    cells = _tidy(text)
    return float(cells.str.fullmatch(f"{_WITH_POINT}|{_WITH_COMMA}").mean()) if len(cells) else 0.0


def has_decimal_commas(text: pd.Series) -> bool:
    """Whether these are numbers, of which some can only be read with a decimal comma."""
    cells = _tidy(text)
    return bool(cells.str.fullmatch(_WITH_COMMA).all() and not cells.str.fullmatch(_WITH_POINT).all())


def has_decimal_points(text: pd.Series) -> bool:
    """Whether these are numbers, of which some can only be read with a decimal point."""
    cells = _tidy(text).str.rstrip("% ")
    cells = cells[~cells.isin(_PLACEHOLDERS)]
    return bool(cells.str.fullmatch(_WITH_POINT).all() and not cells.str.fullmatch(_WITH_COMMA).all())


def may_group_by_points(text: pd.Series, separator: str) -> bool:
    """Whether `1.250` could mean 1250 in this column of a file whose separator is not the comma.

    Semicolons are the mark of a country that writes thousands so. Tabs are used everywhere, so there
    it takes a value such as `850` beside it.
    """
    cells = _tidy(text).str.rstrip("% ")
    dotted = cells[cells.str.contains(".", regex=False)]
    if dotted.empty or not dotted.str.fullmatch(_EITHER).all() or cells.str.fullmatch(r"\d{4,}").any():
        return False
    return separator == ";" or bool(cells.str.fullmatch(r"\d{3}").any())


def parse_numbers(
    text: pd.Series, commas_nearby: bool, where: Callable[[int], str], stated_mark: str | None = None
) -> np.ndarray:
    """Float64, with NaN for a blank.

    Args:
        text: Stripped cells, indexed from 0.
        commas_nearby: Whether the table has decimal commas, or may have. That settles `1,234`, and makes
            `1.234` ambiguous.
        where: Names a row for a message.
        stated_mark: The decimal mark that the user has stated. It counts wherever every cell fits it.
    """
    cells = _tidy(text)
    cells = cells[~cells.isin(_PLACEHOLDERS)]
    if cells.str.endswith("%").all():  # among plain numbers, 50% could be 50 or 0.5
        cells = cells.str.rstrip("% ")

    def refuse(bad: pd.Series, problem: str) -> None:
        if bad.any():
            row = bad.index[int(bad.argmax())]
            raise InputError(f"{where(row)}: {text[row][:60]!r} {problem}")

    point = cells.str.fullmatch(_WITH_POINT)
    comma = cells.str.fullmatch(_WITH_COMMA)
    refuse(~point & ~comma, "is not a number; write the number alone, with no unit, or leave the cell blank")
    if not point.all() and not comma.all():
        rarer = ~point if point.sum() >= comma.sum() else ~comma
        refuse(rarer, "has another decimal mark than the rest of its column; use one mark throughout")
    mark = "," if not point.all() or (comma.all() and commas_nearby) else "."
    is_stated = stated_mark is not None and (comma if stated_mark == "," else point).all()
    mark = str(stated_mark) if is_stated else mark
    group = "." if mark == "," else ","
    # A lone 1,234 is a thousand only where another cell, such as 1,234.5, shows that digits are grouped.
    grouped = cells.str.contains(group, regex=False)
    either = cells.str.fullmatch(_EITHER)
    if not is_stated and not (grouped & ~either).any():
        refuse(
            grouped,
            "has an ambiguous decimal mark; write it with no thousands separator, as 1234 or 1.2340, "
            "or state `decimal` in a schema",
        )
    plain = cells.str.replace(f"[{group} ']", "", regex=True).str.replace(",", ".")
    return np.array(plain.astype(np.float64).reindex(text.index))
