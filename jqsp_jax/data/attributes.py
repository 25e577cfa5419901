"""What a measured quantity is, and which way is better."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np

from jqsp_jax.data.names import words

Kind = Literal["time", "rate", "share", "rating", "other"]


@dataclass(frozen=True)
class Attribute:
    """One measured quantity.

    Attributes:
        name: The column's name in the user's table, which predictions keep.
        kind: Times (response time) and rates (throughput) are positive. A share (reliability,
            availability) is bounded and can be 0. Ratings and other values are at least 0.
    """

    name: str
    kind: Kind

    @property
    def lower_is_better(self) -> bool | None:
        """None where the name does not tell."""
        return None if self.kind == "other" else self.kind == "time"

    def unmeasured(self, values: np.ndarray) -> np.ndarray:
        """Which values stand for no measurement: blanks, infinities, negatives, and a time or rate of 0."""
        positive = self.kind in ("time", "rate")
        return np.asarray(~np.isfinite(values) | (values <= 0 if positive else values < 0))


AVAILABILITY = Attribute("availability", "share")
"""What a success flag becomes."""

_NAMES: dict[Kind, str] = {
    "time": r"rtt?|ttfb|ping|delay|duration|elapsed(time)?|.*(resp(onse)?time|roundtriptime|latency)",
    "rate": r"tp|.*throughput",
    "share": r"uptime|successrate|successability|.*(reliability|availability)",
    "rating": r"rating|stars",
}
_QUALIFIER = (
    r"[mnuμ]?s|m?secs?|(milli|micro)?seconds?|[kmg]?(bps|b|bits?)|in|pct|percent|avg|mean|median|p\d+"
)


def kind_of(name: str) -> Kind:
    """The kind that a name tells, with or without a unit: `rt`, `Latency (ms)`, `throughput_kbps`."""
    stem = "".join(word for word in words(name) if not re.fullmatch(_QUALIFIER, word))
    return next((kind for kind, pattern in _NAMES.items() if re.fullmatch(pattern, stem)), "other")
