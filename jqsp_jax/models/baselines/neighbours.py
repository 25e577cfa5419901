"""UPCC, IPCC and UIPCC (Zheng et al., 2011): predictions from similar users, similar services, or both.

PCC stands for the Pearson correlation coefficient, which measures the similarity; see `pearson`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, TypeVar

import numpy as np
from annotated_types import Ge, Gt, Le

from jqsp_jax.core.column_names import Side
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.errors import InputError
from jqsp_jax.models.baselines.measured_pairs import Factors
from jqsp_jax.models.baselines.non_parametric import NonParametric
from jqsp_jax.models.baselines.pearson import neighbour_scorer
from jqsp_jax.models.fallback import with_cold_fallback
from jqsp_jax.models.interface import Rows, Scorer, Values
from jqsp_jax.settings import Positive, Settings
from jqsp_jax.storage import Tree
from jqsp_jax.training.run import Fit, Run

T = TypeVar("T")

# UPCC's weight in UIPCC, by the kind of attribute. The official benchmark has no other kinds.
_OFFICIAL_USER_WEIGHT = {"time": 0.1, "rate": 0.9}
_OTHER_USER_WEIGHT = 0.5

_BYTES_PER_SIMILARITY = 4
_WORKING_BYTES_PER_PAIR = 28  # `similarities` holds three matrices of float64 and one of float32


@dataclass(frozen=True)
class NeighbourPredictor(Settings):
    """What the three predictors share with each other, and with CloudPred.

    Attributes:
        neighbours: How many of the most similar users, or services, a prediction uses.
        max_gib: The most memory, in GiB, that the dense matrices may take. Larger data is refused.
    """

    neighbours: Annotated[int, Gt(0)] = 10
    max_gib: Positive = 4.0

    joint: ClassVar[bool] = False
    sides: ClassVar[tuple[Side, ...]]  # where the neighbours are looked for

    def scorer(self, state: Tree, data: Measurements) -> Scorer:
        """Computes the similarities, and returns the function that predicts pairs."""
        try:
            scorers = {side: self._side_scorer(state, data, side) for side in self.sides}
        except MemoryError:
            raise self._too_large(data, "this machine cannot spare that") from None
        if len(scorers) == 1:
            return with_cold_fallback(scorers[self.sides[0]], data)
        weight = np.asarray(self._user_weights(data))

        def score(user: Rows, service: Rows) -> Values:
            by_users = scorers["user"](user, service)
            by_services = scorers["service"](user, service)
            mean: Values = weight * by_users + (1 - weight) * by_services
            return mean

        return with_cold_fallback(score, data)

    def _user_weights(self, data: Measurements) -> float | list[float]:
        """Returns the weight of the users' side where both sides predict, for all attributes or for each."""
        return _OTHER_USER_WEIGHT

    def _factors(self, state: Tree, data: Measurements, side: Side) -> Sequence[Factors | None]:
        """Returns, for each attribute, the factors that nodes are compared by. None means by their values."""
        return [None] * len(data.attributes)

    def _side_scorer(self, state: Tree, data: Measurements, side: Side) -> Scorer:
        """Returns UPCC for the side "user", and IPCC, which swaps the two roles, for the side "service"."""

        def in_roles(user: T, service: T) -> tuple[T, T]:
            return (user, service) if side == "user" else (service, user)

        shape = in_roles(len(data.users), len(data.services))
        scorers = [
            neighbour_scorer(*in_roles(data.user, data.service), value, shape, self.neighbours, factors)
            for value, factors in zip(data.values.T, self._factors(state, data, side), strict=True)
        ]
        return lambda user, service: np.column_stack([scorer(*in_roles(user, service)) for scorer in scorers])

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
class _ByValues(NeighbourPredictor, NonParametric):
    """Compares nodes by their measured values, so there is nothing to train."""

    def fit(self, data: Measurements, run: Run) -> Fit:
        """Checks that the similarities will fit in memory. The scorer computes them."""
        self._check_size(data)
        return Fit({})

    def update(self, state: Tree, data: Measurements) -> Tree:
        """Checks that the similarities will still fit in memory."""
        self._check_size(data)
        return state


@dataclass(frozen=True)
class Upcc(_ByValues):
    """UPCC: predicts from what similar users measured for the service."""

    sides = ("user",)


@dataclass(frozen=True)
class Ipcc(_ByValues):
    """IPCC: predicts from what the user measured for similar services."""

    sides = ("service",)


@dataclass(frozen=True)
class Uipcc(_ByValues):
    """UIPCC: predicts a weighted mean of UPCC and IPCC.

    Attributes:
        user_weight: The weight of UPCC, from 0 to 1. By default it is the official 0.1 for a response time
            and 0.9 for a throughput, and 0.5 for other attributes.
    """

    user_weight: Annotated[float, Ge(0), Le(1)] | None = None

    sides = ("user", "service")

    def _user_weights(self, data: Measurements) -> float | list[float]:
        if self.user_weight is not None:
            return self.user_weight
        return [
            _OFFICIAL_USER_WEIGHT.get(attribute.kind, _OTHER_USER_WEIGHT) for attribute in data.attributes
        ]
