"""The users, or the services: their ids and what the context table says about them."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from ipaddress import ip_network
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jqsp_jax.core.column_names import Side
from jqsp_jax.core.fields import POSITION, Field, FieldKind, Role
from jqsp_jax.core.ids import factorize
from jqsp_jax.errors import InputError, argument, listing, unknown

_ADDRESS = (
    r"^(?:[\w+.-]+://)?(?:[^/@]*@)?(?P<host>\[[^\]]*\]|[^/:?#]*)[^/?#]*(?P<folder>[^?#]*/)?(?P<file>[^?#]*)"
)


@dataclass(frozen=True, eq=False)
class Nodes:
    """The users, or the services, with their context.

    A node's number is its row. New nodes are appended, so numbers never move.

    Attributes:
        context: One row per node, indexed by its id. Ids and cells are text; a blank cell is missing.
        fields: What each column holds. They are fixed when first read, and new nodes do not change them.

    Examples:
        >>> import jqsp_jax as jq
        >>> users = jq.read("data/probes.csv", users="data/users.csv").users
        >>> len(users), users.position().shape
        (24, (24, 2))
    """

    context: pd.DataFrame
    fields: tuple[Field, ...] = ()

    @classmethod
    def of(cls, ids: Iterable[object]) -> "Nodes":
        """Makes nodes that have no context.

        Args:
            ids: Their ids.

        Returns:
            The nodes, in the order given.

        Raises:
            InputError: If an id is blank.
        """
        return cls(pd.DataFrame(index=_as_ids(ids)))

    @property
    def ids(self) -> pd.Index:
        """The ids, as text, in the order of the rows."""
        return self.context.index

    def __len__(self) -> int:
        return len(self.context)

    @property
    def has_context(self) -> bool:
        """Whether anything is known of the nodes but their ids."""
        return any(field.kind != "unused" for field in self.fields)

    def rows(self, ids: Iterable[object]) -> Int[np.ndarray, " id"]:
        """Finds nodes by their ids.

        Args:
            ids: The ids. `7`, `7.0` and `"7"` are one id.

        Returns:
            The row of each, or -1 where there is none.
        """
        codes, texts = factorize(_as_series(ids))
        return np.asarray(np.append(self.ids.get_indexer(texts), -1)[codes], np.int32)

    def extended(self, ids: Iterable[object]) -> "Nodes":
        """Appends a node with no description for each id that is new.

        Args:
            ids: Any ids.

        Returns:
            These nodes, and then the new ones in sorted order.
        """
        _, texts = factorize(_as_series(ids))
        new = texts[self.ids.get_indexer(texts) < 0]
        return (
            replace(self, context=self.context.reindex(self.ids.append(sorted_ids(new))))
            if len(new)
            else self
        )

    def newcomers(self, known: "Nodes") -> "Nodes":
        """Picks out the nodes that were appended, and that something describes.

        Args:
            known: The nodes as they were before.

        Returns:
            The new nodes.
        """
        return replace(self, context=self.context[len(known) :].dropna(how="all"))

    def in_order(self) -> "Nodes":
        """Sorts the nodes by id, so that the order of a file's rows changes nothing.

        Returns:
            The same nodes in that order.
        """
        return replace(self, context=self.context.reindex(sorted_ids(self.ids)))

    def without_fields(self, names: Collection[str]) -> "Nodes":
        """Drops some context columns.

        Args:
            names: Their names.

        Returns:
            The same nodes without them.
        """
        fields = tuple(field for field in self.fields if field.name not in names)
        return Nodes(self.context.drop(columns=list(names)), fields)

    def without_context(self) -> "Nodes":
        """Drops all context.

        Returns:
            The same nodes with only their ids.
        """
        return Nodes(self.context[[]])

    def categories(self) -> dict[str, pd.Series]:
        """Gives the columns that put the nodes into groups.

        Returns:
            The category columns by name, then an address's host, folder and file, and an IP address's subnet.
        """
        given = self._of_kind("category")
        return given | {name: cells for name, cells in self._derived.items() if name not in given}

    def numbers(self) -> dict[str, Float[np.ndarray, " node"]]:
        """Gives the columns of quantities.

        Returns:
            Each node's value, or NaN, by the name of the column.
        """
        return {name: np.array(cells.astype(float)) for name, cells in self._of_kind("number").items()}

    def texts(self) -> dict[str, pd.Series]:
        """Gives the columns of addresses and free text.

        Returns:
            The cells, by the name of the column.
        """
        return self._of_kind("text")

    def sets(self) -> dict[str, pd.Series]:
        """Gives the columns whose cells list members, joined by `|`.

        Returns:
            The cells, by the name of the column.
        """
        return self._of_kind("set")

    def role(self, role: Role) -> pd.Series | None:
        """Finds a column by what it means in a network.

        Args:
            role: Such as "country", "provider" or "subnet".

        Returns:
            The column, which may be derived from an address; None if there is none.
        """
        given = self._given(role)
        return self._derived.get(role) if given is None else given

    def position(self) -> Float[np.ndarray, "node 2"]:
        """Gives the positions on the globe.

        Returns:
            Latitude and longitude in degrees; both are NaN where either is missing.
        """
        latitude, longitude = (list(self._of_kind(kind).values()) for kind in ("latitude", "longitude"))
        if latitude and longitude:
            degrees = np.stack([latitude[0].astype(float), longitude[0].astype(float)], axis=1)
        elif joined := list(self._of_kind("position").values()):
            degrees = joined[0].str.extract(POSITION).astype(float).to_numpy()
        else:
            degrees = np.full((len(self), 2), np.nan)
        return np.where(np.isnan(degrees).any(axis=1, keepdims=True), np.nan, degrees)

    def unit_vectors(self) -> Float[np.ndarray, "node 3"]:
        """Gives the positions as points on the unit sphere.

        Returns:
            Three coordinates per node; zeros where the position is missing.
        """
        return self._unit_vectors.copy()

    def to_tree(self) -> dict[str, Any]:
        """Takes the nodes apart, for a saved file.

        Returns:
            Arrays and JSON values.
        """
        columns = [self.ids.to_series(), *(self.context[field.name] for field in self.fields)]
        cells = json.dumps([column.astype(object).where(column.notna(), None).tolist() for column in columns])
        return {"fields": [astuple(f) for f in self.fields], "cells": np.frombuffer(cells.encode(), np.uint8)}

    @classmethod
    def from_tree(cls, tree: Mapping[str, Any]) -> "Nodes":
        """Puts saved nodes together.

        Args:
            tree: What `to_tree` returned.

        Returns:
            The nodes.
        """
        fields = tuple(Field(*field) for field in tree["fields"])
        ids, *columns = json.loads(tree["cells"].tobytes())
        cells = {field.name: column for field, column in zip(fields, columns, strict=True)}
        return cls(pd.DataFrame(cells, index=pd.Index(ids, dtype="str"), dtype="str"), fields)

    def _of_kind(self, kind: FieldKind) -> dict[str, pd.Series]:
        return {field.name: self.context[field.name] for field in self.fields if field.kind == kind}

    def _given(self, role: Role) -> pd.Series | None:
        return next((self.context[field.name] for field in self.fields if field.role == role), None)

    @cached_property
    def _unit_vectors(self) -> Float[np.ndarray, "node 3"]:
        return np.asarray(np.nan_to_num(on_sphere(self.position())))

    @cached_property
    def _derived(self) -> dict[str, pd.Series]:
        derived = {}
        if (address := self._given("address")) is not None:
            parts = address.str.lower().str.extract(_ADDRESS)
            if self._given("host") is None:
                derived["host"] = parts["host"]
            derived["folder"] = parts["host"] + parts["folder"].fillna("/")
            derived["file"] = parts["file"]
        if (ip := self._given("ip")) is not None and self._given("subnet") is None:
            derived["subnet"] = ip.map({text: _subnet(text) for text in ip.dropna().unique()}).astype("str")
        return {name: cells.where(cells != "").rename(name) for name, cells in derived.items()}


def find_rows(nodes: Nodes, side: Side, ids: Iterable[object]) -> Int[np.ndarray, " id"]:
    """Finds the rows of ids that must be among the nodes, and raises an `InputError` for any other."""
    ids = _as_series(ids)
    if ((rows := nodes.rows(ids)) < 0).any():
        raise unknown_ids(nodes, side, list(ids[rows < 0].unique()))
    return rows


def unknown_ids(
    nodes: Nodes, side: Side, ids: Sequence[object], place: str = "", fix: str = ""
) -> InputError:
    """The error for distinct ids that `nodes` lacks, with the first one's place and a second way out."""
    others = f"Also unknown: {listing(ids[1:])}. " if len(ids) > 1 else ""
    error = unknown(
        side, str(ids[0]), nodes.ids, f"{others}Describe a newcomer with {argument(f'{side}s')}{fix}."
    )
    return InputError(f"{place}: {error}") if place else error


def on_sphere(degrees: Float[np.ndarray, "node 2"]) -> Float[np.ndarray, "node 3"]:
    """Turns latitudes and longitudes into points on the unit sphere."""
    latitude, longitude = np.radians(degrees).T
    across = np.cos(latitude)
    return np.stack([across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)], axis=1)


def sorted_ids(ids: pd.Index) -> pd.Index:
    """Whole numbers by value, then other ids by code point."""
    digits = np.where(ids.str.fullmatch("[0-9]+"), ids.str.len(), np.inf)
    by_text = ids.argsort()
    return ids[by_text[np.argsort(digits[by_text], kind="stable")]]


def _as_series(ids: Iterable[object]) -> pd.Series:
    if isinstance(ids, pd.Series | pd.Index | np.ndarray):
        return pd.Series(ids)
    return pd.Series(list(ids), dtype=object)  # as objects, or a float among them would round long integers


def _as_ids(ids: Iterable[object]) -> pd.Index:
    codes, texts = factorize(_as_series(ids))
    if (codes < 0).any():
        raise InputError(f"id number {codes.argmin() + 1} is blank; give every node an id")
    return texts[codes]


def _subnet(ip: str) -> str | None:
    try:
        return str(ip_network((ip, 48 if ":" in ip else 24), strict=False))
    except ValueError:
        return None
