"""The units that attributes can have, and conversion between them."""

import re
from typing import TypeVar

import numpy as np

from jqsp_jax.core.attributes import Kind

Numbers = TypeVar("Numbers", float, np.ndarray)

UNITS: dict[Kind, dict[str, int]] = {
    "time": {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "min": 60 * 10**9},
    "rate": {
        "bps": 1,
        "kbps": 10**3,
        "Mbps": 10**6,
        "Gbps": 10**9,
        "B/s": 8,
        "kB/s": 8 * 10**3,
        "MB/s": 8 * 10**6,
        "GB/s": 8 * 10**9,
    },
    "share": {"%": 1, "fraction": 100},
    "rating": {},
    "other": {},
}
"""For each kind of attribute, the size of each unit as a multiple of the smallest."""

_SPELLINGS = {
    "ns": r"ns|nsecs?|nanoseconds?",
    "us": r"[uμ]s|[uμ]secs?|microseconds?",
    "ms": r"ms|msecs?|millis|milliseconds?",
    "s": r"s|secs?|seconds?",
    "min": r"mins?|minutes?",
    "%": r"%|pct|percent|percentage",
    "fraction": r"fraction|ratio",
}


def convert(values: Numbers, kind: Kind, source: str | None, target: str | None) -> Numbers:
    """Converts values from the unit `source` to `target`. If either is unknown, they stay as they are.

    Examples:
        >>> convert(0.3, "time", "s", "ms")
        300.0
    """
    if source is None or target is None or source == target:
        return values
    before = UNITS[kind][source]
    after = UNITS[kind][target]
    # 0.001 has no exact binary form, so dividing by 1,000 is more exact than multiplying by it.
    converted: Numbers = values * (before / after) if before > after else values / (after / before)
    return converted


def parse_unit(text: str, kind: Kind) -> str | None:
    """The unit of this kind that `text` spells, if it spells one.

    Examples:
        >>> [parse_unit(text, "rate") for text in ("Mbit/s", "MB/s", "mbps", "fast")]
        ['Mbps', 'MB/s', 'Mbps', None]
    """
    if kind != "rate":
        spelt = (unit for unit, pattern in _SPELLINGS.items() if re.fullmatch(pattern, text.casefold()))
        return next((unit for unit in spelt if unit in UNITS[kind]), None)
    if not (match := re.fullmatch(r"([kmg]?)(b|bits?|bytes?)(?:ps|/s|/sec)", text, re.IGNORECASE)):
        return None
    prefix = match[1].upper().replace("K", "k")
    # A capital B is a byte, unless the whole text is in capitals, as in KBPS.
    is_bytes = match[2].casefold().startswith("byte") or (match[2] == "B" and not text.endswith("PS"))
    return f"{prefix}B/s" if is_bytes else f"{prefix}bps"
