"""The one type that holds measured values."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from pandas.api.extensions import ExtensionArray

from jqsp_jax.core.attributes import Attribute
from jqsp_jax.core.column_names import Side, normalise, unused_name
from jqsp_jax.core.nodes import Nodes
from jqsp_jax.core.schema import Layout
from jqsp_jax.errors import InputError, listing, unknown
from jqsp_jax.readers import EVERYONE, Readers

_COLD_SIDES = pd.array(["", "user", "service", "both"], dtype="str")


@dataclass(frozen=True, eq=False, repr=False)
class Measurements:
    """One row per measured pair, sorted by service and then by user.

    Attributes:
        user, service: Each pair's rows in `users` and `services`.
        values: In the caller's units; NaN where the pair has no value for an attribute.
        weight: How much each pair counts in an evaluation, if that was given.
        layout: How the table was read.
        readers: Who may read the files that the data came from, and so any file that is made from it.
    """

    users: Nodes
    services: Nodes
    attributes: tuple[Attribute, ...]
    user: Int[np.ndarray, " pair"]
    service: Int[np.ndarray, " pair"]
    values: Float[np.ndarray, "pair attribute"]
    weight: Float[np.ndarray, " pair"] | None = None
    layout: Layout = field(default_factory=Layout)
    readers: Readers = EVERYONE

    def __len__(self) -> int:
        return len(self.user)

    def __repr__(self) -> str:
        sizes = f"{len(self):,} pairs of {len(self.users):,} users and {len(self.services):,} services"
        return f"Measurements({sizes}: {', '.join(self.attribute_names)})"

    @property
    def attribute_names(self) -> tuple[str, ...]:
        return tuple(attribute.name for attribute in self.attributes)

    def attribute(self, name: str) -> int:
        """The column of `values` that holds this attribute."""
        names = self.attribute_names
        alike = [at for at, known in enumerate(names) if normalise(known) == normalise(name)]
        if name not in names and len(alike) != 1:
            raise unknown("attribute", name, names)
        return names.index(name) if name in names else alike[0]

    def nodes(self, side: Side) -> Nodes:
        return self.users if side == "user" else self.services

    def cold(self, side: Side) -> Bool[np.ndarray, " node"]:
        """Which users, or services, have no measurement."""
        return self._cold[side]

    def cold_sides(
        self, user: Int[np.ndarray, " query"], service: Int[np.ndarray, " query"]
    ) -> ExtensionArray:
        """The `cold` column of a result: which side of each pair has no measurement."""
        return _COLD_SIDES.take(self.cold("user")[user] + 2 * self.cold("service")[service])

    def take(self, rows: np.ndarray | Sequence[int]) -> "Measurements":
        """The pairs with these row numbers, or under this mask, still sorted and with the same nodes."""
        rows = np.asarray(rows)
        return self._at(rows if rows.dtype == bool else np.sort(np.arange(len(self))[rows.astype(int)]))

    def select(self, names: str | Sequence[str]) -> "Measurements":
        """Only these attributes, and only the pairs that have a value for one of them."""
        columns = [self.attribute(name) for name in ([names] if isinstance(names, str) else names)]
        chosen = replace(
            self, attributes=tuple(self.attributes[at] for at in columns), values=self.values[:, columns]
        )
        return chosen.take(~np.isnan(chosen.values).all(axis=1))

    def without_context(self) -> "Measurements":
        layout = replace(self.layout, user_context=(), service_context=())
        return replace(
            self, users=self.users.without_context(), services=self.services.without_context(), layout=layout
        )

    def merged(self, newer: "Measurements") -> "Measurements":
        """Both sets of pairs, where a new value replaces the old. `newer` comes from `read_more`."""
        if newer.attributes != self.attributes:
            raise InputError(
                f"cannot merge {listing(newer.attribute_names)} into {listing(self.attribute_names)}"
            )
        for old, new in ((self.users, newer.users), (self.services, newer.services)):
            if not new.ids[: len(old)].equals(old.ids):
                raise InputError("cannot merge measurements whose nodes are numbered apart; use read_more")
        keys = np.union1d(self._keys, newer._keys)
        values = np.full((len(keys), len(self.attributes)), np.nan)
        values[np.searchsorted(keys, self._keys)] = self.values
        rows = np.searchsorted(keys, newer._keys)
        values[rows] = np.where(np.isnan(newer.values), values[rows], newer.values)
        return Measurements(
            newer.users,
            newer.services,
            self.attributes,
            *split_keys(keys),
            values,
            None,
            self.layout,
            self.readers & newer.readers,
        )

    def lookup(
        self, user: Int[np.ndarray, " query"], service: Int[np.ndarray, " query"]
    ) -> Float[np.ndarray, "query attribute"]:
        """The values of the pairs with these node rows; NaN where there is none."""
        wanted = pair_keys(user, service)
        if not len(self):
            return np.full((*wanted.shape, len(self.attributes)), np.nan)
        rows = np.searchsorted(self._keys, wanted).clip(max=len(self) - 1)
        return np.where((self._keys[rows] == wanted)[..., None], self.values[rows], np.nan)

    def frame(self) -> pd.DataFrame:
        """A row per pair: `user`, `service`, the attributes, and `weight` if there is one."""
        ids = {"user": self.users.ids[self.user], "service": self.services.ids[self.service]}
        weight = {} if self.weight is None else {unused_name("weight", self.attribute_names): self.weight}
        return pd.DataFrame(ids | dict(zip(self.attribute_names, self.values.T, strict=True)) | weight)

    def to_tree(self) -> dict[str, Any]:
        """Arrays and JSON values, for a saved file."""
        return {
            "users": self.users.to_tree(),
            "services": self.services.to_tree(),
            "attributes": [astuple(attribute) for attribute in self.attributes],
            "pairs": [self.user, self.service, self.values, self.weight],
            "layout": asdict(self.layout),
        }

    @classmethod
    def from_tree(cls, tree: Mapping[str, Any]) -> "Measurements":
        user, service, values, weight = tree["pairs"]
        layout: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in tree["layout"].items()
        }
        users, services = Nodes.from_tree(tree["users"]), Nodes.from_tree(tree["services"])
        attributes = tuple(Attribute(*attribute) for attribute in tree["attributes"])
        return cls(users, services, attributes, user, service, values, weight, Layout(**layout))

    def _at(self, rows: np.ndarray) -> "Measurements":
        weight = None if self.weight is None else self.weight[rows]
        return replace(
            self, user=self.user[rows], service=self.service[rows], values=self.values[rows], weight=weight
        )

    @cached_property
    def _cold(self) -> dict[Side, Bool[np.ndarray, " node"]]:
        return {
            "user": np.bincount(self.user, minlength=len(self.users)) == 0,
            "service": np.bincount(self.service, minlength=len(self.services)) == 0,
        }

    @cached_property
    def _keys(self) -> Int[np.ndarray, " pair"]:
        return pair_keys(self.user, self.service)


def pair_keys(user: Int[np.ndarray, " pair"], service: Int[np.ndarray, " pair"]) -> Int[np.ndarray, " pair"]:
    """One number per pair, which sorts by service and then by user."""
    keys: np.ndarray = (np.asarray(service, np.int64) << 32) + np.asarray(user)
    return keys


def split_keys(keys: Int[np.ndarray, " pair"]) -> tuple[Int[np.ndarray, " pair"], Int[np.ndarray, " pair"]]:
    """The users and the services of `pair_keys`."""
    return (keys & 0xFFFFFFFF).astype(np.int32), (keys >> 32).astype(np.int32)
