"""What the kernel is told about nodes and pairs."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypedDict

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jqsp_jax.core.column_names import SIDES, Side
from jqsp_jax.core.nodes import Nodes
from jqsp_jax.graph.padding import padded
from jqsp_jax.models.interface import Rows
from jqsp_jax.models.pool.columns import SideColumns, choose_columns, context_arrays
from jqsp_jax.models.pool.node_table import NodeTable
from jqsp_jax.nn.gp.kernel import KernelPairs, NodeContext

_MAX_NUMBER_COLUMNS = 8  # per side; each one is a matrix between the nodes

# A saved model depends on these tuned choices, so a change to one needs a new format of the model file.
_DISTANCE_FLOOR = 0.04  # in radii of the Earth; even neighbours have some delay
_USUAL_LOG_DISTANCE = -0.5
_DISTANCE_KNOTS = np.linspace(-3.5, 1.2, 9)
_GUESS_KNOTS = np.linspace(-3, 3, 7)
_BUMP_WIDTH = 1.36  # in distances between two knots
_BUMP_GAIN = 0.3
_LINEAR_GAIN = 2.0
_CONSTANT = 3.0


class GpContext(TypedDict):
    """The context that a fit uses. It is saved, so that newcomers do not change the kernel's inputs.

    Attributes:
        user: The users' columns.
        service: The services' columns.
        comparable: The names of a user column and a service column that hold the same kind of label.
        has_positions: Whether the distance of some measured pair is known.
    """

    user: SideColumns
    service: SideColumns
    comparable: list[tuple[str, str]]
    has_positions: bool


class Guesses(NamedTuple):
    """What the network coordinates say about some pairs.

    Attributes:
        value: Their standardised prediction, made without the pair's own link.
        degree: How many other links the less measured of the pair's nodes has.
    """

    value: Float[np.ndarray, " pair"]
    degree: Int[np.ndarray, " pair"]


def choose_gp_context(nodes: NodeTable) -> GpContext:
    """Chooses the columns of both sides."""
    users, services = (nodes.described(side)[0] for side in SIDES)
    comparable = [
        (of_user.name, of_service.name)
        for of_user in users.fields
        for of_service in services.fields
        if of_user.kind == of_service.kind == "category"
        and (of_user.name == of_service.name or (of_user.role and of_user.role == of_service.role))
    ]
    is_placed = np.asarray(nodes.position.any(axis=1))
    has_positions = bool(np.any(is_placed[nodes.data.user] & is_placed[nodes.of_service[nodes.data.service]]))
    return GpContext(
        user=_columns(users), service=_columns(services), comparable=comparable, has_positions=has_positions
    )


def _columns(nodes: Nodes) -> SideColumns:
    columns = choose_columns(nodes)
    return SideColumns(
        groups=columns["groups"], numbers=dict(list(columns["numbers"].items())[:_MAX_NUMBER_COLUMNS])
    )


@dataclass(frozen=True, eq=False)
class KernelInputs:
    """Describes any pairs to the kernel.

    Attributes:
        nodes: The numbering of the nodes, with their context.
        context: The columns to use.
    """

    nodes: NodeTable
    context: GpContext

    def of(
        self,
        user: Rows,
        service: Rows,
        guesses: Guesses | None,
        noise_scale: np.ndarray,
        room: tuple[int, int, int],
    ) -> KernelPairs:
        """Describes pairs.

        Args:
            user: Their users' rows.
            service: Their services' rows.
            guesses: What the coordinates say about them, if they are used.
            noise_scale: The factor on each pair's noise.
            room: The numbers of pairs, users and services to pad to. A mesh has one table for both sides.
        """
        n_pairs, n_users, n_services = room
        other = self.nodes.of_service[service]
        if self.nodes.data.schema.mesh:
            distinct, rows = np.unique(np.append(user, other), return_inverse=True)
            users = services = self._table("user", distinct, n_users)
            user_rows, service_rows = rows.reshape(2, -1)
        else:
            distinct, user_rows = np.unique(user, return_inverse=True)
            users = self._table("user", distinct, n_users)
            distinct, service_rows = np.unique(other, return_inverse=True)
            services = self._table("service", distinct, n_services)
        features, spread_features = self._features(user, other, guesses)
        return KernelPairs(
            users,
            services,
            padded(user_rows, n_pairs),
            padded(service_rows, n_pairs),
            {name: padded(block, n_pairs) for name, block in features.items()},
            padded(spread_features, n_pairs),
            padded(noise_scale, n_pairs, fill=1),
        )

    @cached_property
    def sides(self) -> dict[Side, NodeContext]:
        """The context of all nodes, as users and as services."""
        sides = {}
        for side in SIDES:
            described, rows = self._described[side]
            arrays = context_arrays(described, self.context[side])
            number = np.arange(len(self.nodes))
            rows = rows.clip(max=len(described) - 1)  # a node of the other side is never looked up here
            sides[side] = NodeContext(
                number,
                arrays["group"][rows],
                arrays["numbers"][rows].astype(float),
                self.nodes.position,
            )
        return sides

    def _table(self, side: Side, nodes: np.ndarray, size: int) -> NodeContext:
        return NodeContext(*(padded(np.asarray(column[nodes]), size) for column in self.sides[side]))

    def _features(
        self, user: Rows, other: Rows, guesses: Guesses | None
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        ends = self.nodes.position[user], self.nodes.position[other]
        is_known = ends[0].any(axis=1) & ends[1].any(axis=1) & self.context["has_positions"]
        is_unknown = ~is_known & self.context["has_positions"]
        distance = np.log(np.linalg.norm(ends[0] - ends[1], axis=1) + _DISTANCE_FLOOR) - _USUAL_LOG_DISTANCE
        # Without coordinates their features are zeros, so that both uses share their compiled programs.
        guess = np.zeros(len(user)) if guesses is None else guesses.value
        sparsity = np.zeros(len(user)) if guesses is None else 2 / (1 + guesses.degree)
        features = {
            "constant": np.full(len(user), _CONSTANT),
            "distance": _LINEAR_GAIN * distance * is_known,
            "distance bumps": _bumps(distance, _DISTANCE_KNOTS) * is_known[:, None],
            "distance is unknown": is_unknown,
            "guess": _LINEAR_GAIN * guess,
            "guess bumps": _bumps(guess, _GUESS_KNOTS) * (guesses is not None),
            "is itself": _CONSTANT * (user == other),
        }
        for number, (of_user, of_service) in enumerate(self._comparable_labels):
            features[f"same label {number}"] = (of_user[user] == of_service[other]) & (of_user[user] >= 0)
        spread_features = [
            distance * is_known,
            is_unknown,
            guess.clip(_GUESS_KNOTS[0], _GUESS_KNOTS[-1]),
            sparsity,
        ]
        return {
            name: np.column_stack([block]).astype(float) for name, block in features.items()
        }, np.column_stack(spread_features)

    @cached_property
    def _described(self) -> dict[Side, tuple[Nodes, np.ndarray]]:
        return {side: self.nodes.described(side) for side in SIDES}

    @cached_property
    def _comparable_labels(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each pair of comparable columns, every node's label as a user and as a service."""
        (users, user_rows), (services, service_rows) = (self._described[side] for side in SIDES)
        labels = []
        for user_column, service_column in self.context["comparable"]:
            codes, _ = pd.factorize(pd.concat([users.context[user_column], services.context[service_column]]))
            of_users, of_services = np.split(codes, [len(users)])
            labels.append(
                (of_users.take(user_rows, mode="clip"), of_services.take(service_rows, mode="clip"))
            )
        return labels


def _bumps(
    x: Float[np.ndarray, " pair"], knots: Float[np.ndarray, " knot"]
) -> Float[np.ndarray, "pair knot"]:
    """Radial basis functions, whose weighted sum can be any smooth function of `x`."""
    width = _BUMP_WIDTH * (knots[1] - knots[0])
    return np.asarray(_BUMP_GAIN * np.exp(-np.square((x[:, None] - knots) / width)))
