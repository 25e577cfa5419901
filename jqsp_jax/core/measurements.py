"""The table of pairs that models learn from: a snapshot of the log."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from pandas.api.extensions import ExtensionArray

from jqsp_jax.core.aggregation import aggregate_calls
from jqsp_jax.core.attributes import AVAILABILITY, Attribute
from jqsp_jax.core.calls import Calls, implied_success
from jqsp_jax.core.column_names import Side, normalise, unused_name
from jqsp_jax.core.nodes import Nodes
from jqsp_jax.core.outcomes import PairOutcomes
from jqsp_jax.core.pair_keys import Keys, look_up, pair_keys, split_keys
from jqsp_jax.core.repeats import unseen_calls
from jqsp_jax.core.schema import Schema
from jqsp_jax.core.summaries import bounded
from jqsp_jax.errors import InputError, listing, unknown
from jqsp_jax.readers import EVERYONE, Readers

_COLD_SIDES = pd.array(["", "user", "service", "both"], dtype="str")


@dataclass(frozen=True, eq=False, repr=False)
class Measurements:
    """One row per measured pair, sorted by service and then by user.

    Each value combines all calls of its pair, and `calls` gives those. `read` and `simulate` make
    measurements, and `fit` takes them.

    Attributes:
        users: The users, with their context.
        services: The services, with their context.
        attributes: What the columns of `values` measure.
        user: Each pair's row in `users`.
        service: Each pair's row in `services`.
        values: In the units of the log; NaN where the pair has no value of an attribute.
        weight: How much each pair counts in an evaluation, if that was given.
        schema: How the log was read.
        readers: Who may read the files that the data came from, and so any file that is made from it.
        log: The calls, unless each pair is one call with no time. Read them through `calls`.

    Examples:
        >>> import jqsp_jax as jq
        >>> data = jq.read("data/probes.csv")
        >>> data.attribute_names
        ('rt', 'tp', 'availability')
        >>> data.select("rt").frame().columns.tolist()
        ['user', 'service', 'rt']
    """

    users: Nodes
    services: Nodes
    attributes: tuple[Attribute, ...]
    user: Int[np.ndarray, " pair"]
    service: Int[np.ndarray, " pair"]
    values: Float[np.ndarray, "pair attribute"]
    weight: Float[np.ndarray, " pair"] | None = None
    schema: Schema = field(default_factory=Schema)
    readers: Readers = EVERYONE
    log: Calls | None = None

    @classmethod
    def of(cls, calls: Calls, attributes: tuple[Attribute, ...], schema: Schema) -> "Measurements":
        """Takes the snapshot of a log.

        Args:
            calls: The log.
            attributes: Those of the calls, and perhaps `AVAILABILITY`.
            schema: How the log was read. It says how the calls of a pair are combined.

        Returns:
            A row for each pair that has a value.
        """
        keys, values = aggregate_calls(calls, attributes, schema.aggregate)
        user, service = split_keys(keys)
        data = cls(calls.users, calls.services, attributes, user, service, values, schema=schema)
        # A large table with one plain call a pair would be held, and saved, twice.
        is_plain = (
            len(keys) == len(calls)
            and np.isnan(calls.time).all()
            and not calls.period.any()
            and (calls.count == 1).all()
            and calls.values.all()
            and np.array_equal(calls.success, implied_success(calls.attributes, calls.values), equal_nan=True)
        )
        return data if is_plain else replace(data, log=calls)

    def __len__(self) -> int:
        return len(self.user)

    def __repr__(self) -> str:
        sizes = f"{len(self):,} pairs of {len(self.users):,} users and {len(self.services):,} services"
        return f"Measurements({sizes}: {', '.join(self.attribute_names)})"

    @property
    def attribute_names(self) -> tuple[str, ...]:
        """The names of the columns of `values`."""
        return tuple(attribute.name for attribute in self.attributes)

    @property
    def calls(self) -> Calls:
        """The log that these pairs sum up. Where none was kept, each pair is one call with no time."""
        if self.log is not None:
            return replace(self.log, users=self.users, services=self.services)
        is_logged = [not attribute.from_outcomes for attribute in self.attributes]
        attributes = _logged(self.attributes)
        values = self.values[:, is_logged]
        return Calls(
            self.users,
            self.services,
            attributes,
            self.user,
            self.service,
            period=np.zeros(len(self), np.int32),
            time=np.full(len(self), np.nan),
            count=np.ones(len(self)),
            success=implied_success(attributes, values)
            if all(is_logged)
            else self.values[:, is_logged.index(False)],
            values=values,
        )

    @cached_property
    def outcomes(self) -> PairOutcomes | None:
        """How each pair's calls went; None if the log has no outcome column and no call failed."""
        is_stated = bool(self.schema.outcomes) or AVAILABILITY in self.attributes
        has_failures = self.log is not None and self.log.failures > 0
        return PairOutcomes.of(self.calls) if is_stated or has_failures else None

    def attribute(self, name: str) -> int:
        """Finds an attribute by its name, whatever the case and punctuation.

        Args:
            name: The attribute's name.

        Returns:
            Its column in `values`.

        Raises:
            InputError: If there is no such attribute.
        """
        names = self.attribute_names
        alike = [at for at, known in enumerate(names) if normalise(known) == normalise(name)]
        if name not in names and len(alike) != 1:
            raise unknown("attribute", name, names)
        return names.index(name) if name in names else alike[0]

    def nodes(self, side: Side) -> Nodes:
        """Gives the users or the services.

        Args:
            side: "user" or "service".

        Returns:
            `users` or `services`.
        """
        return self.users if side == "user" else self.services

    def with_nodes(self, side: Side, nodes: Nodes) -> "Measurements":
        """Replaces the users or the services.

        Args:
            side: "user" or "service".
            nodes: The new nodes, which must begin with the present ones.

        Returns:
            The same pairs with these nodes.
        """
        return replace(self, users=nodes) if side == "user" else replace(self, services=nodes)

    def cold(self, side: Side) -> Bool[np.ndarray, " node"]:
        """Tells which users, or services, have no measurement.

        Args:
            side: "user" or "service".

        Returns:
            A flag for each node of that side.
        """
        return self._cold[side]

    def cold_sides(
        self, user: Int[np.ndarray, " query"], service: Int[np.ndarray, " query"]
    ) -> ExtensionArray:
        """Tells which side of each pair has no measurement.

        Args:
            user: Each pair's row in `users`.
            service: Each pair's row in `services`.

        Returns:
            For each pair "user", "service", "both" or "", as in the `cold` column of a result.
        """
        return _COLD_SIDES.take(self.cold("user")[user] + 2 * self.cold("service")[service])

    def take(self, rows: np.ndarray | Sequence[int]) -> "Measurements":
        """Keeps some pairs, with their calls.

        Args:
            rows: Their row numbers, or a mask.

        Returns:
            Those pairs, still sorted and with all nodes.
        """
        rows = np.asarray(rows)
        chosen = self._at(rows if rows.dtype == bool else np.sort(np.arange(len(self))[rows.astype(int)]))
        if self.log is None:
            return chosen
        dropped = self._keys[~pd.Index(self._keys).isin(chosen._keys)]
        return replace(chosen, log=self.log.take(~pd.Index(self.log.keys).isin(dropped)))

    def select(self, names: str | Sequence[str]) -> "Measurements":
        """Keeps some attributes. Failed calls stay in the log.

        Args:
            names: One name, or several.

        Returns:
            The pairs that have a value of one of them.

        Raises:
            InputError: If there is no such attribute.
        """
        columns = [self.attribute(name) for name in ([names] if isinstance(names, str) else names)]
        attributes = tuple(self.attributes[at] for at in columns)
        log = None
        if self.log is not None or AVAILABILITY in self.attributes:
            calls = self.calls
            logged = [calls.attributes.index(attribute) for attribute in _logged(attributes)]
            log = replace(calls, attributes=_logged(attributes), values=calls.values[:, logged])
        schema = self.schema
        if AVAILABILITY in self.attributes and AVAILABILITY not in attributes:
            schema = replace(schema, availability=False)  # or an update would bring it back
        chosen = replace(self, attributes=attributes, values=self.values[:, columns], schema=schema, log=log)
        return chosen._at(~np.isnan(chosen.values).all(axis=1))

    def without_context(self) -> "Measurements":
        """Drops the context.

        Returns:
            The same pairs, with nothing known of the users and services but their ids.
        """
        schema = replace(self.schema, user_context=(), service_context=())
        users = self.users.without_context()
        services = self.services.without_context()
        return replace(self, users=users, services=services, schema=schema)

    def with_bounded_log(self) -> "Measurements":
        """Merges old calls into summaries, if the log is too long for a model file.

        Returns:
            The same pairs, with a log of bounded size.
        """
        return self if self.log is None else replace(self, log=bounded(self.log))

    def merged(self, newer: "Measurements") -> "Measurements":
        """Adds the calls of `newer`, and combines each pair's calls anew.

        Args:
            newer: What `read_more` read for these measurements.

        Returns:
            The measurements of both logs. They gain the availability if `newer` has.
        """
        if newer.attributes not in (self.attributes, (*self.attributes, AVAILABILITY)):
            raise InputError(
                f"cannot merge {listing(newer.attribute_names)} into {listing(self.attribute_names)}"
            )
        for old, new in ((self.users, newer.users), (self.services, newer.services)):
            if not new.ids[: len(old)].equals(old.ids):
                raise InputError("cannot merge measurements whose nodes are numbered apart; use read_more")
        stored = self.calls
        unseen = unseen_calls(stored, newer.calls)
        log = stored.extended(unseen)

        # Only the pairs with new calls change, and those with a time of 0, which follows the whole log.
        log_keys = pd.Index(log.keys)
        is_time = [attribute.kind == "time" for attribute in log.attributes]
        changed = log_keys.isin(np.append(unseen.keys, log_keys[(log.values[:, is_time] == 0).any(axis=1)]))
        changed |= newer.attributes != self.attributes
        new_keys, new_values = aggregate_calls(
            log.take(changed), newer.attributes, self.schema.aggregate, log
        )
        keys = np.sort(np.append(self._keys, new_keys[~pd.Index(new_keys).isin(self._keys)]))
        values = np.full((len(keys), len(newer.attributes)), np.nan)
        values[np.searchsorted(keys, self._keys), : len(self.attributes)] = self.values
        values[np.searchsorted(keys, new_keys)] = new_values
        user, service = split_keys(keys)
        readers = self.readers & newer.readers
        return replace(
            newer, user=user, service=service, values=values, weight=None, readers=readers, log=log
        )

    def lookup(
        self, user: Int[np.ndarray, " query"], service: Int[np.ndarray, " query"]
    ) -> Float[np.ndarray, "query attribute"]:
        """Looks up what was measured of some pairs.

        Args:
            user: Each pair's row in `users`.
            service: Each pair's row in `services`.

        Returns:
            Their values, with a column per attribute; NaN where there is none.
        """
        return look_up(self._keys, self.values, pair_keys(user, service))

    def frame(self) -> pd.DataFrame:
        """Lays the pairs out as a table.

        Returns:
            A row per pair: `user`, `service`, the attributes, and `weight` if there is one.
        """
        ids = {"user": self.users.ids[self.user], "service": self.services.ids[self.service]}
        weight = {} if self.weight is None else {unused_name("weight", self.attribute_names): self.weight}
        return pd.DataFrame(ids | dict(zip(self.attribute_names, self.values.T, strict=True)) | weight)

    def to_tree(self) -> dict[str, Any]:
        """Takes the measurements apart, for a saved file.

        Returns:
            Arrays and JSON values.
        """
        return {
            "users": self.users.to_tree(),
            "services": self.services.to_tree(),
            "attributes": [astuple(attribute) for attribute in self.attributes],
            "pairs": [self.user, self.service, self.values, self.weight],
            "schema": asdict(self.schema),
            "calls": None if self.log is None else self.log.to_tree(),
        }

    @classmethod
    def from_tree(cls, tree: Mapping[str, Any]) -> "Measurements":
        """Puts saved measurements together.

        Args:
            tree: What `to_tree` returned.

        Returns:
            The measurements.
        """
        user, service, values, weight = tree["pairs"]
        users = Nodes.from_tree(tree["users"])
        services = Nodes.from_tree(tree["services"])
        attributes = tuple(Attribute(*attribute) for attribute in tree["attributes"])
        schema = Schema.from_tree(tree["schema"])
        log = tree["calls"] and Calls.from_tree(tree["calls"], users, services, _logged(attributes))
        return cls(users, services, attributes, user, service, values, weight, schema, log=log)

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
    def _keys(self) -> Keys:
        return pair_keys(self.user, self.service)


def _logged(attributes: Sequence[Attribute]) -> tuple[Attribute, ...]:
    """The attributes that calls have values of."""
    return tuple(attribute for attribute in attributes if not attribute.from_outcomes)
