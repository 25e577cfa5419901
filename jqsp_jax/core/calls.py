"""The log: a row for every call."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jqsp_jax.core.attributes import Attribute
from jqsp_jax.core.column_names import deduplicate_names
from jqsp_jax.core.nodes import Nodes
from jqsp_jax.core.pair_keys import pair_keys

SUMMARY_PERIOD = -1
"""The period of a row that sums up old calls, which is earlier than every other."""

_ARRAYS = ("user", "service", "period", "time", "count", "success", "values")


@dataclass(frozen=True, eq=False, repr=False)
class Calls:
    """The calls that were made, in no particular order. `Measurements.calls` gives them.

    Attributes:
        users: The users, with their context.
        services: The services, with their context.
        attributes: What the columns of `values` measure. Availability is not among them: see `success`.
        user: Each call's row in `users`.
        service: Each call's row in `services`.
        period: Orders calls that have no time. The first log is period 0, and each update without times is
            one more. Calls are ordered by period, and then by time.
        time: Seconds since 1970 in UTC, or the number of a slice; NaN where the log does not say.
        count: How many calls the row stands for. It is 1 unless the row is a summary.
        success: The fraction of them that succeeded, so 1 or 0 for one call; NaN where the log does not say.
        values: What was measured; NaN where nothing was. A call that failed has no time and no rate. A time
            of 0 was too short for the clock.

    Examples:
        >>> import jqsp_jax as jq
        >>> calls = jq.read("data/probes.csv").calls
        >>> calls.frame().columns.tolist()
        ['user', 'service', 'period', 'time', 'count', 'success', 'rt', 'tp']
    """

    users: Nodes
    services: Nodes
    attributes: tuple[Attribute, ...]
    user: Int[np.ndarray, " call"]
    service: Int[np.ndarray, " call"]
    period: Int[np.ndarray, " call"]
    time: Float[np.ndarray, " call"]
    count: Float[np.ndarray, " call"]
    success: Float[np.ndarray, " call"]
    values: Float[np.ndarray, "call attribute"]

    def __len__(self) -> int:
        return len(self.user)

    def __repr__(self) -> str:
        return f"Calls({self.count.sum():,.0f} calls in {len(self):,} rows, {self.failures:,.0f} failed)"

    @property
    def keys(self) -> Int[np.ndarray, " call"]:
        """The key of each call's pair."""
        return pair_keys(self.user, self.service)

    @property
    def failures(self) -> float:
        """How many calls failed. One that lost some of its packets counts in part."""
        partly = self.success < 1
        return float(self.count[partly] @ (1 - self.success[partly]))

    @property
    def value_weights(self) -> Float[np.ndarray, " call"]:
        """How many measurements each row's values stand for: its calls that succeeded, and at least one."""
        if (self.count == 1).all():
            return self.count
        return np.asarray(np.fmax(self.count * np.nan_to_num(self.success, nan=1), self.count.clip(max=1)))

    def take(self, rows: np.ndarray) -> "Calls":
        """Keeps some calls.

        Args:
            rows: Their row numbers, or a mask.

        Returns:
            Those calls.
        """
        return replace(self, **{name: getattr(self, name)[rows] for name in _ARRAYS})

    def extended(self, newer: "Calls") -> "Calls":
        """Appends calls, and does not look for repeats.

        Args:
            newer: Calls whose nodes begin with these calls' nodes.

        Returns:
            All the calls, with the nodes of `newer`.
        """
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(self, name), getattr(newer, name)]) for name in _ARRAYS
        }
        return replace(newer, **arrays)

    def frame(self) -> pd.DataFrame:
        """Lays the calls out as a table.

        Returns:
            A row per call: `user`, `service`, `period`, `time`, `count`, `success` and the attributes.
        """
        columns: list[tuple[str, Any]] = [
            ("user", self.users.ids[self.user]),
            ("service", self.services.ids[self.service]),
            *((name, getattr(self, name)) for name in ("period", "time", "count", "success")),
            *zip((attribute.name for attribute in self.attributes), self.values.T, strict=True),
        ]
        return pd.DataFrame(deduplicate_names(columns))

    def to_tree(self) -> dict[str, Any]:
        """Takes the calls apart, for a saved file.

        Returns:
            The arrays by name. The nodes and attributes are saved with the measurements.
        """
        return {name: getattr(self, name) for name in _ARRAYS}

    @classmethod
    def from_tree(
        cls, tree: Mapping[str, Any], users: Nodes, services: Nodes, attributes: tuple[Attribute, ...]
    ) -> "Calls":
        """Puts saved calls together.

        Args:
            tree: What `to_tree` returned.
            users: The users.
            services: The services.
            attributes: What the values measure.

        Returns:
            The calls.
        """
        return cls(users, services, attributes, **tree)


def implied_success(
    attributes: Sequence[Attribute], values: Float[np.ndarray, "call attribute"]
) -> Float[np.ndarray, " call"]:
    """The outcomes of calls in a log that states none: one with a time or a rate succeeded."""
    answered = np.zeros(len(values), bool)
    for attribute, column in zip(attributes, values.T, strict=True):
        if attribute.is_positive:
            answered |= ~np.isnan(column)
    return np.where(answered, 1.0, np.nan)
