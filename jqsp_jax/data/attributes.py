"""What a measured quantity is, and which way is better."""

from dataclasses import dataclass
from typing import Literal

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
