"""Reading the column that says when each call was made."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
from jaxtyping import Bool, Float

from jqsp_jax.core.schema import TICKS_PER_SECOND, TimeColumn
from jqsp_jax.errors import argument
from jqsp_jax.io.numbers import NO_NUMBER
from jqsp_jax.io.table import Table

Seconds = Float[np.ndarray, " row"]

DAY_AND_MONTH = r"^(?P<first>\d{1,2})[./-] ?(?P<second>\d{1,2})[./-] ?(?P<year>\d{4}|\d\d)\b"
YEAR_FIRST = r"^(\d{4}[./-]\d{1,2}[./-]\d{1,2}|(19|20)\d\d[01]\d[0-3]\d(T|\d{6}$|$))"
_MONTH_NAME = r"(?i)\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b"

_ZONE = r"(?i)\d:?\d\d(?:[.,]\d+)? ?(?:[ap]m ?)?(?:z|utc|gmt|[+-]\d\d?(?::?\d\d)?)(?: \d{4})?$"
_SECONDS_PER_DAY = 86_400
_SPREADSHEET_EPOCH = 25_569  # the number of 1 January 1970
# 1980 to 2200. A time outside these is in another unit than the rest of its column.
_PLAUSIBLE_SECONDS = (3.2e8, 7.3e9)


def read_times(table: Table, rule: TimeColumn) -> Seconds:
    """Seconds since 1970 in UTC, to the millisecond, or the numbers of slices; NaN for a blank cell.

    Raises:
        InputError: If a cell is not a time of the rule's format.
    """
    column = table.column(str(rule.column))
    if rule.format == "slice":
        return table.numbers(column)
    if rule.format in (*TICKS_PER_SECOND, "spreadsheet"):
        seconds = _from_numbers(table, column, rule)
    elif table.frame[column].dtype.kind == "M" and rule.time_of_day is None:
        seconds = _to_seconds(pd.DatetimeIndex(table.frame[column]), rule.zone)
    else:
        seconds = _from_text(table, column, rule)
    # So that one time is one number, in whichever way a file spells it.
    return seconds.round(3)


def _from_numbers(table: Table, column: str, rule: TimeColumn) -> Seconds:
    if table.frame[column].dtype.kind == "O":
        is_rounded = table.frame[column].astype("str").str.fullmatch(r"\d[.,]\d{1,7}[eE]\+?\d+")
        table.refuse(
            column,
            is_rounded.to_numpy(),
            "has lost its last digits, as happens in a spreadsheet; export the log again",
        )
    numbers = table.numbers(column)
    if rule.format == "spreadsheet":
        seconds = (numbers - _SPREADSHEET_EPOCH) * _SECONDS_PER_DAY
    else:
        seconds = numbers / TICKS_PER_SECOND[str(rule.format)]
    is_implausible = (seconds < _PLAUSIBLE_SECONDS[0]) | (seconds > _PLAUSIBLE_SECONDS[1])
    table.refuse(
        column, is_implausible, f"is not a time in the format {rule.format!r}; use one unit throughout"
    )
    if rule.format == "spreadsheet":  # which shows the local time
        return _to_seconds(pd.DatetimeIndex(pd.to_datetime((seconds * 1000).round(), unit="ms")), rule.zone)
    return np.asarray(seconds)


def has_month_name_and_year(texts: pd.Series | pd.Index) -> Bool[np.ndarray, " text"]:
    """Finds dates such as `2 March 2026` and `02-Mar-26`, whose order of day and month is never in doubt."""
    return np.asarray(texts.str.contains(_MONTH_NAME) & texts.str.contains(r"\d{4}|-\d\d\b"))


def _from_text(table: Table, column: str, rule: TimeColumn) -> Seconds:
    is_plain = rule.format == "date" and rule.time_of_day is None and table.frame[column].dtype == "str"
    if is_plain and (plain := _parse_plain_iso(table.frame[column], rule.zone)) is not None:
        return plain
    codes, texts = table.codes(column)
    if rule.time_of_day is not None:
        days = table.text(column).str.removesuffix(" 00:00:00")
        hours = table.text(rule.time_of_day).fillna("").str.replace(r"^(\d\d?)$", r"\1:00", regex=True)
        codes, joined = pd.factorize((days + " " + hours).str.strip())
        texts = pd.Index(joined)
    seconds = _parse(texts, rule)
    is_unreadable = np.append(np.isnan(seconds) & ~texts.str.lower().isin(NO_NUMBER), False)
    expected = {"day-first": "a day-first date", "month-first": "a month-first date"}.get(
        str(rule.format), "a date"
    )
    table.refuse(
        column,
        is_unreadable[codes],
        f"is not {expected} that can be read; write it like 2026-03-02T10:00:00+01:00, with an offset in "
        "place of any zone's name, or give its pattern in a schema. To fit without times, give "
        f"{argument('ignore', column)}",
    )
    return np.asarray(np.append(seconds, np.nan)[codes])


def _parse(texts: pd.Index, rule: TimeColumn) -> Seconds:
    if "%" in str(rule.format):
        stamps = pd.to_datetime(texts, format=rule.format, utc="%z" in str(rule.format), errors="coerce")
        return _to_seconds(stamps, rule.zone)
    if (plain := _parse_plain_iso(texts, rule.zone)) is not None:
        return plain

    texts = _with_the_year_first(texts, rule)
    # The parser would read GMT+2 as two hours behind, and would take a missing year for this one.
    texts = texts.str.replace(r"(?:UTC|GMT)([+-]\d)", r"\1", regex=True)
    texts = texts.str.replace(r"([+-]\d\d:?\d\d) \(?[A-Za-z ]+\)?$", r"\1", regex=True)
    texts = texts.str.replace(r"(/\d{4}):", r"\1 ", regex=True).str.replace("\u202f", " ")
    texts = texts.where(texts.str.match(YEAR_FIRST) | has_month_name_and_year(texts))
    stamps = pd.to_datetime(texts, format="mixed", utc=True, errors="coerce")
    local = _to_seconds(stamps.tz_localize(None), rule.zone)
    return np.where(texts.str.contains(_ZONE), _to_seconds(stamps, "UTC"), local)


def _parse_plain_iso(texts: pd.Series | pd.Index, zone: str) -> Seconds | None:
    """Arrow reads ISO dates many times faster than pandas, but only if all have a zone or none has."""
    for written_zone in "UTC", None:
        with suppress(pa.ArrowInvalid):
            stamps = pa.array(texts).cast(pa.timestamp("ns", written_zone))
            return _to_seconds(pd.DatetimeIndex(stamps.to_pandas()), zone)
    return None


def _with_the_year_first(texts: pd.Index, rule: TimeColumn) -> pd.Index:
    if rule.format == "date":  # with no known order, only a date such as 01/01/2026 can be read
        parts = texts.str.extract(DAY_AND_MONTH).astype(float)
        texts = texts.where(~(parts["first"] - parts["second"]).abs().gt(0).to_numpy())
    ordered = texts.str.replace(
        DAY_AND_MONTH, r"\3-\2-\1" if rule.format == "day-first" else r"\3-\1-\2", regex=True
    )
    ordered = ordered.str.replace(r"^(\d\d-\d)", r"20\1", regex=True)
    # The parser would take a month above 12 for the day.
    return ordered.where(~ordered.str.match(r"\d{4}[./-](1[3-9]|[2-9]\d)"))


def _to_seconds(stamps: pd.DatetimeIndex, zone: str) -> Seconds:
    if stamps.tz is None and zone != "UTC":
        # The hour that occurs twice in autumn is taken as standard time.
        stamps = stamps.tz_localize(zone, ambiguous=np.zeros(len(stamps), bool), nonexistent="shift_forward")
    universal = stamps if stamps.tz is None else stamps.tz_convert(None)
    return np.asarray((universal.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
