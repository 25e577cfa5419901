"""What a measured quantity is, and which way is better."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

Kind = Literal["time", "rate", "share", "rating", "other"]


@dataclass(frozen=True)
class Attribute:
    """One measured quantity, such as response time.

    Attributes:
        name: The column's name in the user's table, which predictions keep.
        kind: Times (response time) and rates (throughput) are positive. A share (reliability,
            availability) is bounded and can be 0. Ratings and other values are at least 0.
        unit: The unit of the values, such as "ms" or "%", where the log tells it.
        from_outcomes: Whether this is the fraction of calls that succeeded, and not a column of the log.

    Examples:
        >>> import jqsp_jax as jq
        >>> rt = jq.read("data/probes.csv").attributes[0]
        >>> rt.name, rt.kind, rt.lower_is_better
        ('rt', 'time', True)
    """

    name: str
    kind: Kind
    unit: str | None = None
    from_outcomes: bool = False

    @property
    def lower_is_better(self) -> bool | None:
        """Which way is better; None where the kind does not tell."""
        return None if self.kind == "other" else self.kind == "time"

    @property
    def is_positive(self) -> bool:
        """Whether this is a time or a rate, which only a call that succeeded can have."""
        return self.kind in ("time", "rate")

    def whole(self, values: np.ndarray) -> float:
        """Tells what stands for "always" in a share.

        Args:
            values: Values of this attribute, which show the unit if it is not stated.

        Returns:
            100 for a percentage, and 1 for a fraction.
        """
        return 100.0 if self.unit == "%" or (values > 1).any() else 1.0

    def unmeasured(self, values: np.ndarray) -> np.ndarray:
        """Tells which values are no measurement: blanks, infinities, negatives, and a time or rate of 0.

        Args:
            values: Values of this attribute.

        Returns:
            A flag for each of them.
        """
        return np.asarray(~np.isfinite(values) | (values <= 0 if self.is_positive else values < 0))


AVAILABILITY = Attribute("availability", "share", "fraction", from_outcomes=True)
"""The attribute that the outcomes of calls become."""
