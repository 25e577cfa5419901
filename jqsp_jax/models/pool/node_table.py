"""One numbering for the users and the services, in which a node of a mesh has a single number."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int

from jqsp_jax.core.column_names import Side
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.mesh import user_rows_of_services
from jqsp_jax.core.nodes import Nodes
from jqsp_jax.core.pair_keys import Keys, pair_keys
from jqsp_jax.models.interface import Rows


@dataclass(frozen=True, eq=False)
class NodeTable:
    """The users keep their rows, and each service that is not also a user follows them.

    The numbers change when a user is added, so a saved state holds rows of `data` and never these numbers.
    """

    data: Measurements

    def __len__(self) -> int:
        return len(self.data.users) + int(np.count_nonzero(self.of_service >= len(self.data.users)))

    @cached_property
    def of_service(self) -> Int[np.ndarray, " service"]:
        """Each service's number."""
        as_user = user_rows_of_services(self.data)
        return np.where(as_user >= 0, as_user, len(self.data.users) + np.cumsum(as_user < 0) - 1)

    def join(self, of_users: np.ndarray, of_services: np.ndarray, fill: float = 0) -> np.ndarray:
        """Makes one array for all nodes. Where an array ends early, later nodes get `fill`."""
        joined = np.full((len(self), *of_users.shape[1:]), fill, of_users.dtype)
        joined[self.of_service[: len(of_services)]] = of_services
        joined[: len(of_users)] = of_users
        return joined

    def by_side(self, of_nodes: np.ndarray) -> list[np.ndarray]:
        """Undoes `join`."""
        return [of_nodes[: len(self.data.users)], of_nodes[self.of_service]]

    def described(self, side: Side) -> tuple[Nodes, Int[np.ndarray, " node"]]:
        """The context of one side, and each node's row in it. In a mesh, both sides' context is merged."""
        if self.data.schema.mesh:
            return self._merged, np.arange(len(self))
        return self.data.nodes(side), self.join(
            np.arange(len(self.data.users)), np.arange(len(self.data.services))
        )

    def are_on(self, side: Side) -> Bool[np.ndarray, " node"]:
        """Marks the nodes of one side. In a mesh, every node is on both."""
        is_user = np.arange(len(self)) < len(self.data.users)
        return np.asarray((is_user == (side == "user")) | bool(self.data.schema.mesh))

    @cached_property
    def _merged(self) -> Nodes:
        users, services = self.data.users, self.data.services
        ids = users.ids.append(services.ids[self.of_service >= len(users)])
        # Where one name stands for two kinds of column, the services' cells cannot fill the users' gaps.
        kinds = {field.name: field.kind for field in users.fields}
        usable = [field.name for field in services.fields if kinds.get(field.name, field.kind) == field.kind]
        context = users.context.combine_first(services.context[usable]).reindex(ids).astype("str")
        others = [field for field in services.fields if field.name not in users.context]
        return Nodes(context, (*users.fields, *others))

    @cached_property
    def position(self) -> Float[np.ndarray, "node 3"]:
        """Each node's place on the globe, as a unit vector; zeros if it is unknown."""
        of_services = self.data.services.unit_vectors()
        position = self.join(self.data.users.unit_vectors(), of_services)
        is_lacking = ~position[self.of_service].any(axis=1)
        position[self.of_service[is_lacking]] = of_services[is_lacking]
        return position

    def links(self, user: Rows, service: Rows) -> Keys:
        """A key for each pair, which the two directions between two nodes share."""
        other = self.of_service[service]
        return pair_keys(np.minimum(user, other), np.maximum(user, other))

    def degrees(self, is_measured: Bool[np.ndarray, " pair"]) -> Int[np.ndarray, " node"]:
        """How many other nodes each node has a measurement with, among the marked pairs."""
        user, service = self.data.user[is_measured], self.data.service[is_measured]
        _, first = np.unique(self.links(user, service), return_index=True)
        return np.bincount(np.append(user[first], self.of_service[service[first]]), minlength=len(self))
