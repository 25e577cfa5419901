"""Numbering the values of a category, so that each has a row in an embedding table."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from jaxtyping import Int

UNKNOWN = 0
"""The code of a blank value, and of one that is not in the vocabulary."""


class Vocabulary:
    """Gives the known values the codes 1, 2, 3, ... in their order, and anything else the code `UNKNOWN`.

    Attributes:
        values: The known values. A model saves this list, and makes the vocabulary from it again.
        size: The number of codes, including `UNKNOWN`.

    Examples:
        >>> countries = Vocabulary.of(["SE", "DE", None, "SE"], sort=True)
        >>> countries.values, countries.size
        (['DE', 'SE'], 3)
        >>> countries.codes(["SE", "FR", None]).tolist()
        [2, 0, 0]
    """

    def __init__(self, values: Iterable[str]) -> None:
        self.values = list(values)
        self.size = len(self.values) + 1
        self._code_of: dict[object, int] = {value: code for code, value in enumerate(self.values, start=1)}

    @classmethod
    def of(cls, column: Iterable[str | None], *, sort: bool = False) -> "Vocabulary":
        """Collects the distinct values that are not blank: sorted, or in the order that they first appear."""
        distinct = [value for value in dict.fromkeys(column) if not pd.isna(value)]
        return cls(sorted(distinct) if sort else distinct)

    def codes(self, column: Iterable[object]) -> Int[np.ndarray, " value"]:
        """Returns the code of each value."""
        return np.array([self._code_of.get(value, UNKNOWN) for value in column], np.int32)
