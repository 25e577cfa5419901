"""A moment that the user names, on the clock of a log: epoch seconds, or the number of a slice."""

import re
from datetime import date

import numpy as np
import pandas as pd
from jaxtyping import Float
from pandas.api.extensions import ExtensionArray

from jqsp_jax.core.schema import TimeColumn
from jqsp_jax.errors import InputError

Moment = str | float | date
"""An ISO date such as "2026-03-02T10:00", a `datetime`, epoch seconds or milliseconds, or a slice number."""

_ISO_DAY = r"\d{4}-\d\d(-\d\d.*)?"
_EPOCH_SECONDS = (1e8, 1e11)  # 1973 to the year 5138, so anything larger is in milliseconds


def to_time(moment: Moment, column: TimeColumn | None) -> float:
    """Puts `moment` on the clock of the log whose time column is given.

    Raises:
        InputError: If the log has no times, or `moment` is not of their kind.
    """
    if column is None:
        raise InputError("the log has no column of times, so it cannot be cut by time")
    text = str(moment).strip()
    is_number = re.fullmatch(r"-?\d+(\.\d*)?", text) is not None
    if column.format == "slice":
        if not is_number:
            raise InputError(f"the log's times are slice numbers, so give a number and not {text!r}")
        return float(text)
    if is_number and float(text) >= _EPOCH_SECONDS[0]:
        return float(text) if float(text) < _EPOCH_SECONDS[1] else float(text) / 1000
    stamp = pd.to_datetime(text, format="ISO8601", errors="coerce")
    if not re.fullmatch(_ISO_DAY, text) or pd.isna(stamp):
        raise InputError(f"{text!r} is not a time; write it like 2026-03-02 or 2026-03-02T10:00:00Z")
    if stamp.tzinfo is None:
        stamp = stamp.tz_localize(column.zone, ambiguous=False, nonexistent="shift_forward")
    return stamp.timestamp()


def spell_time(time: float, column: TimeColumn) -> str:
    """A time of the log, for a message."""
    if column.format == "slice":
        return f"slice {time:g}"
    return pd.Timestamp(time, unit="s", tz="UTC").strftime("%Y-%m-%d %H:%M:%S UTC")


def as_moments(times: Float[np.ndarray, " time"], column: TimeColumn) -> ExtensionArray:
    """Times of the log for a result: timestamps in UTC to the second, or the numbers of slices."""
    if column.format == "slice":
        return pd.array(times, dtype="float64")
    stamps: ExtensionArray = pd.to_datetime(np.floor(times), unit="s", utc=True).as_unit("us").array
    return stamps
