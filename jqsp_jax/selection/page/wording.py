"""Numbers, times and ids as the page writes them."""

import numpy as np
import pandas as pd

from jqsp_jax.core.attributes import Attribute
from jqsp_jax.text import counted

_SPANS = (("day", 86400), ("hour", 3600), ("minute", 60))


def number(value: float) -> str:
    """Three significant digits, or all that stand before the point."""
    if not np.isfinite(value):
        return "unknown"
    return f"{value:,.0f}" if 999 < abs(value) < 1e12 else f"{value:.3g}"


def percent(fraction: float) -> str:
    """A percentage that says 0% only for none, and 100% only for all."""
    if 0 < fraction < 0.001:
        return "under 0.1%"
    if 0.999 < fraction < 1:
        return "over 99.9%"
    return f"{fraction:.1%}" if 0 < fraction < 0.1 or 0.9 < fraction < 1 else f"{fraction:.0%}"


def quantity(value: float, attribute: Attribute) -> str:
    """A value with its unit, if the log tells that."""
    if attribute.unit == "fraction" and np.isfinite(value):
        return percent(value)
    return f"{number(value)} {attribute.unit or ''}".strip()


def duration(seconds: float) -> str:
    """A span of time in the largest unit of which it has two."""
    unit, length = next((span for span in _SPANS if seconds >= 2 * span[1]), ("second", 1))
    return counted(seconds / length, unit)


def moment(time: pd.Timestamp | float, unit: str) -> str:
    """A timestamp, or else the number of a `unit`, which is a slice or an update."""
    if pd.isna(time):
        return "an unknown time"
    return f"{time:%Y-%m-%d %H:%M} UTC" if isinstance(time, pd.Timestamp) else f"{unit} {time:g}"


def shortened(text: str, length: int) -> str:
    """Cuts out the middle of a long text, since ids tend to differ at one of their ends."""
    if len(text) <= length:
        return text
    return f"{text[: length // 2]}…{text[-((length - 1) // 2) :]}"
