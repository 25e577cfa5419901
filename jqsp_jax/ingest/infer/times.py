"""Which column says when each call was made, and how it writes a time."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from jqsp_jax.core.column_names import ID_NAMES, is_timestamp_name, normalise, words
from jqsp_jax.core.schema import TICKS_PER_SECOND, TimeColumn
from jqsp_jax.errors import argument
from jqsp_jax.ingest.infer.questions import Question
from jqsp_jax.ingest.times import DAY_AND_MONTH, YEAR_FIRST, has_month_name_and_year
from jqsp_jax.io.numbers import share_of_numbers
from jqsp_jax.io.table import Table

_PLAIN_NAMES = ("timestamp", "datetime", "time", "ts", "date", "day", "epoch", "when")
_SLICE_NAMES = ("slice", "timeslice", "sliceid", "timesliceid", "timeslot", "round", "period", "step", "t")
_UNIT_WORDS = {"ms", "s", "us", "ns", "sec", "seconds", "millis", "unix", "utc", "epoch", "iso", "local"}
_HOUR = r"[01]?\d|2[0-3]"
_TIME_OF_DAY = r"(?i)\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|[+-]\d\d:?\d\d)?"
_SAMPLE = 1000  # rows that show a column's format
_MOSTLY = 0.5
_EPOCH_SECONDS = (6e8, 4.2e9)  # 1989 to 2103
_SPREADSHEET_DAYS = (32_500, 74_000)  # the same years
_MONTHS = 12


def find_time_column(table: Table, free: Sequence[str]) -> str | None:
    """The one of the `free` columns that is named like a time and holds times. A plain name wins."""
    owners = {*ID_NAMES["user"], *ID_NAMES["service"]} - {"probe"}
    named = [
        column
        for column in free
        if (
            is_timestamp_name(column)
            or _stem(column) in (*_PLAIN_NAMES, *_SLICE_NAMES)
            or table.frame[column].dtype.kind == "M"
        )
        and owners.isdisjoint(words(column)[:1])  # `service_added_at` describes the service
        and not re.search("expir|valid|next|since|last", normalise(column))
    ]
    formats = {column: found for column in named if (found := _guess_format(table, column))}

    def preference(column: str) -> tuple[bool, int, int]:
        stem = _stem(column)
        plainness = _PLAIN_NAMES.index(stem) if stem in _PLAIN_NAMES else len(_PLAIN_NAMES)
        # A date that seldom changes, such as that of a certificate, is not the time of a call.
        return formats[column] == "slice", plainness, -_sample(table, column).frame[column].nunique()

    return min(formats, key=preference, default=None)


def complete_time(
    table: Table, stated: TimeColumn, free: Sequence[str], usual_format: str | None = None
) -> TimeColumn | Question:
    """`stated` with the format that its column shows.

    Args:
        table: The log.
        stated: Names the column, and perhaps its format.
        free: The columns that may hold the time of day.
        usual_format: That of the first log, which counts where this one leaves a doubt.
    """
    column = table.column(str(stated.column))
    found = stated.format or _guess_format(table, column, is_named=True)
    if stated.format is None and usual_format is not None:
        keeps_its_meaning = "%" in usual_format or (usual_format == "slice" and found != "date")
        found = usual_format if keeps_its_meaning or found is None else found
    if found is None:
        return Question(
            f"{table.name}, column {column!r} does not hold dates, epoch times or slice numbers that can be "
            "read. Which pattern do they follow?",
            '[time]\nformat = "%d %b %Y %H:%M"',
        )
    if found == "date":
        order = _order_of_day_and_month(table, column, usual_format)
        if isinstance(order, Question):
            return order
        found = order
    time_of_day = table.column(stated.time_of_day) if stated.time_of_day else None
    if time_of_day is None and found in ("date", "day-first", "month-first"):
        time_of_day = _find_time_of_day(table, column, free)
    return replace(stated, column=column, format=found, time_of_day=time_of_day)


def _guess_format(table: Table, column: str, *, is_named: bool = False) -> str | None:
    if table.frame[column].dtype.kind == "M":
        return "date"
    sample = _sample(table, column)
    texts = sample.text(column).dropna()
    is_date = texts.str.match(YEAR_FIRST) | texts.str.match(DAY_AND_MONTH)
    if (is_date | has_month_name_and_year(texts)).mean() >= _MOSTLY:
        return "date"
    if share_of_numbers(texts) < _MOSTLY:
        return None
    numbers = pd.to_numeric(
        texts.str.replace(r"[ ']|[.,](?=\d{3}[.,])|(?<=[.,]\d{3})[.,](?=\d{3}$)", "", regex=True).str.replace(
            ",", "."
        ),
        errors="coerce",
    ).dropna()
    typical = numbers.median()
    for name, ticks in TICKS_PER_SECOND.items():
        if _EPOCH_SECONDS[0] <= typical / ticks <= _EPOCH_SECONDS[1]:
            return name
    is_plain = is_named or _stem(column) in _PLAIN_NAMES
    if is_plain and _SPREADSHEET_DAYS[0] <= typical <= _SPREADSHEET_DAYS[1]:
        return "spreadsheet"
    # With a unit or with fractions, a column named `time` is more likely how long a call took.
    is_counted = normalise(column) in (*_PLAIN_NAMES, *_SLICE_NAMES) and (numbers % 1 == 0).all()
    return "slice" if is_named or is_counted else None


def _order_of_day_and_month(table: Table, column: str, usual_format: str | None) -> str | Question:
    if table.frame[column].dtype.kind == "M":
        return "date"
    has_order = table.frame[column].astype("str").str.match(DAY_AND_MONTH).to_numpy()
    texts = table.only([column]).take(has_order).codes(column)[1]
    parts = texts.str.extract(DAY_AND_MONTH).astype(int)
    day_first, month_first = ((parts[part] > _MONTHS).sum() for part in ("first", "second"))
    if day_first or month_first:
        return "day-first" if day_first >= month_first else "month-first"
    if usual_format in ("day-first", "month-first"):
        return usual_format
    if (doubtful := texts[(parts["first"] != parts["second"]).to_numpy()]).empty:
        return "date"
    return Question(
        f"{table.name}, column {column!r}: {doubtful[0]!r} could be day-first or month-first.",
        '[time]\nformat = "day-first"  # or "month-first"',
        f"Say which, as in {argument('time_format', 'day-first')}, or write the dates like 2026-03-02.",
    )


def _find_time_of_day(table: Table, column: str, free: Sequence[str]) -> str | None:
    if _sample(table, column).text(column).str.removesuffix(" 00:00:00").str.contains(":").any():
        return None
    for other in filter(is_timestamp_name, free):
        pattern = f"{_TIME_OF_DAY}|{_HOUR}" if normalise(other) == "hour" else _TIME_OF_DAY
        if other != column and _sample(table, other).text(other).str.fullmatch(pattern).mean() >= _MOSTLY:
            return other
    return None


def _sample(table: Table, column: str) -> Table:
    return table.only([column]).take(np.flatnonzero(table.frame[column].notna())[:_SAMPLE])


def _stem(column: str) -> str:
    parts = words(column)
    return "".join([word for word in parts if word not in _UNIT_WORDS] or parts[-1:])
