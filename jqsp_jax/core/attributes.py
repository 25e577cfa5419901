"""What a measured quantity is, and which way is better."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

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
