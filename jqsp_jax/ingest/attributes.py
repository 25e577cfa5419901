"""What a column measures, by its name."""

import re

from jqsp_jax.core.attributes import Kind
from jqsp_jax.core.column_names import words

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
