"""UPCC, IPCC and UIPCC (Zheng et al., 2011): predictions from similar users, similar services, or both.

PCC stands for the Pearson correlation coefficient, which measures the similarity; see `pearson`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Ge, Gt, Le

from jqsp_jax.core.column_names import Side
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.errors import InputError
from jqsp_jax.models.baselines.non_parametric import NonParametric
from jqsp_jax.models.baselines.pearson import neighbour_scorer
from jqsp_jax.models.fallback import with_cold_fallback
from jqsp_jax.models.interface import Rows, Scorer, Values
from jqsp_jax.settings import Positive
from jqsp_jax.storage import Tree
from jqsp_jax.training.run import Fit, Run

# UPCC's weight in UIPCC, by the kind of attribute. The official benchmark has no other kinds.
_OFFICIAL_USER_WEIGHT = {"time": 0.1, "rate": 0.9}
_OTHER_USER_WEIGHT = 0.5

_BYTES_PER_SIMILARITY = 4
_WORKING_BYTES_PER_PAIR = 28  # `similarities` holds three matrices of float64 and one of float32


@dataclass(frozen=True)
class _NeighbourPredictor(NonParametric):
    """What the three predictors share.

    Attributes:
        neighbours: How many of the most similar users, or services, a prediction uses.
        max_gib: The most memory, in GiB, that the dense matrices may take. Larger data is refused.
    """

    neighbours: Annotated[int, Gt(0)] = 10
    max_gib: Positive = 4.0

    sides: ClassVar[tuple[Side, ...]]  # where the neighbours are looked for

    def fit(self, data: Measurements, run: Run) -> Fit:
        """Checks that the similarities will fit in memory. The scorer computes them."""
        self._check_size(data)
        return Fit({})

    def update(self, state: Tree, data: Measurements) -> Tree:
        """Checks that the similarities will still fit in memory."""
        self._check_size(data)
        return state

    def scorer(self, state: Tree, data: Measurements) -> Scorer:
        """Computes the similarities, and returns the function that predicts pairs."""
        try:
            scorers = {side: self._side_scorer(data, side) for side in self.sides}
        except MemoryError:
            raise self._too_large(data, "this machine cannot spare that") from None
        return with_cold_fallback(self._combine(scorers, data), data)

    def _combine(self, scorers: Mapping[Side, Scorer], data: Measurements) -> Scorer:
        (only_scorer,) = scorers.values()
        return only_scorer

    def _side_scorer(self, data: Measurements, side: Side) -> Scorer:
        """Returns UPCC for the side "user", and IPCC, which swaps the two roles, for the side "service"."""
        if side == "user":
            shape = (len(data.users), len(data.services))
            return self._node_scorer(data.user, data.service, data.values, shape)
        shape = (len(data.services), len(data.users))
        swapped = self._node_scorer(data.service, data.user, data.values, shape)
        return lambda user, service: swapped(service, user)

    def _node_scorer(self, node: Rows, item: Rows, values: Values, shape: tuple[int, int]) -> Scorer:
        scorers = [neighbour_scorer(node, item, value, shape, self.neighbours) for value in values.T]

        def score(asked_node: Rows, asked_item: Rows) -> Values:
            return np.column_stack([scorer(asked_node, asked_item) for scorer in scorers])

        return score

    def _check_size(self, data: Measurements) -> None:
        if self._needed_gib(data) > self.max_gib:
            raise self._too_large(data, f"the limit is {self.max_gib:g} GiB (the setting max_gib)")

    def _needed_gib(self, data: Measurements) -> float:
        similarities = len(data.attributes) * sum(len(data.nodes(side)) ** 2 for side in self.sides)
        pairs = len(data.users) * len(data.services)
        return (_BYTES_PER_SIMILARITY * similarities + _WORKING_BYTES_PER_PAIR * pairs) / 2**30

    def _too_large(self, data: Measurements, reason: str) -> InputError:
        return InputError(
            f"dense similarities for {len(data.users):,} users and {len(data.services):,} services need "
            f"{self._needed_gib(data):,.1f} GiB, and {reason}; jqsp-plus has no such limit"
        )


@dataclass(frozen=True)
class Upcc(_NeighbourPredictor):
    """UPCC: predicts from what similar users measured for the service."""

    sides = ("user",)


@dataclass(frozen=True)
class Ipcc(_NeighbourPredictor):
    """IPCC: predicts from what the user measured for similar services."""

    sides = ("service",)


@dataclass(frozen=True)
class Uipcc(_NeighbourPredictor):
    """UIPCC: predicts a weighted mean of UPCC and IPCC.

    Attributes:
        user_weight: The weight of UPCC, from 0 to 1. By default it is the official 0.1 for a response time
            and 0.9 for a throughput, and 0.5 for other attributes.
    """

    user_weight: Annotated[float, Ge(0), Le(1)] | None = None

    sides = ("user", "service")

    def _combine(self, scorers: Mapping[Side, Scorer], data: Measurements) -> Scorer:
        defaults = [
            _OFFICIAL_USER_WEIGHT.get(attribute.kind, _OTHER_USER_WEIGHT) for attribute in data.attributes
        ]
        weight = np.asarray(defaults if self.user_weight is None else self.user_weight)

        def score(user: Rows, service: Rows) -> Values:
            by_users = scorers["user"](user, service)
            by_services = scorers["service"](user, service)
            mean: Values = weight * by_users + (1 - weight) * by_services
            return mean

        return score
