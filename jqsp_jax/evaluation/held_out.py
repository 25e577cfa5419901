"""Test pairs, with their ids and attributes numbered as in the training data."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.errors import InputError, listing


class HeldOutPairs(NamedTuple):
    """The pairs that a model is scored on.

    The names of the benchmark's stored runs depend on these fields and their order.

    Attributes:
        user: Each pair's row among the users of the training data; -1 for an unknown id.
        service: The same for the services.
        values: The true values, with a column for each attribute of the training data; NaN where unmeasured.
        weight: How much each pair counts.
    """

    user: Int[np.ndarray, " pair"]
    service: Int[np.ndarray, " pair"]
    values: Float[np.ndarray, "pair attribute"]
    weight: Float[np.ndarray, " pair"]

    @classmethod
    def of(cls, test: Measurements, train: Measurements) -> "HeldOutPairs":
        """Matches the ids and the attribute names of `test` to those of `train`.

        An attribute that only `test` has is ignored. That is usually the availability, which a test log
        gains when one of its calls failed.

        Raises:
            InputError: If the two have no attribute in common.
        """
        if not set(train.attribute_names) & set(test.attribute_names):
            raise InputError(
                f"the test data measure {listing(test.attribute_names)}, and the training data "
                f"{listing(train.attribute_names)}; they need an attribute in common"
            )
        values = pd.DataFrame(test.values, columns=list(test.attribute_names))
        return cls(
            user=train.users.rows(test.users.ids)[test.user],
            service=train.services.rows(test.services.ids)[test.service],
            values=values.reindex(columns=list(train.attribute_names)).to_numpy(float),
            weight=np.ones(len(test)) if test.weight is None else test.weight,
        )

    @classmethod
    def concatenate(cls, parts: Iterable["HeldOutPairs"]) -> "HeldOutPairs":
        """Joins the pairs of several test tables."""
        return cls(*(np.concatenate(columns) for columns in zip(*parts, strict=True)))

    @property
    def has_known_ids(self) -> Bool[np.ndarray, " pair"]:
        """Whether the training data knows both the user and the service."""
        return (self.user >= 0) & (self.service >= 0)

    def take(self, rows: np.ndarray) -> "HeldOutPairs":
        """Selects the pairs with these row numbers, or under this mask."""
        return HeldOutPairs(*(column[rows] for column in self))

    def table(self, train: Measurements) -> pd.DataFrame:
        """Lists the pairs with the ids and the attribute names of `train`."""
        ids = {"user": train.users.ids[self.user], "service": train.services.ids[self.service]}
        return pd.DataFrame(ids | dict(zip(train.attribute_names, self.values.T, strict=True)))
