"""The predictor: its settings, how long it trains, and what it saves."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, NamedTuple

import numpy as np
from jaxtyping import Float

from jqsp_jax.data.measurements import Measurements
from jqsp_jax.data.splits import hold_out
from jqsp_jax.graph import hide, padded
from jqsp_jax.models.interface import Forecast, Rows, Scorer
from jqsp_jax.models.plus.context import choose_context, surroundings_of
from jqsp_jax.models.plus.forecasting import LEVELS, Forecaster
from jqsp_jax.models.plus.scale import Scale
from jqsp_jax.models.plus.task import HIDDEN_PAIRS, PlusData, PlusTask
from jqsp_jax.nn.plus import PlusNetwork
from jqsp_jax.settings import require
from jqsp_jax.storage import Tree
from jqsp_jax.training.loop import Plan, train
from jqsp_jax.training.run import Fit, Run

_ANCHORS = 24


class _Effort(NamedTuple):
    width: int
    passes: float
    members: int


_EFFORTS = {"quick": _Effort(64, 4, 1), "standard": _Effort(128, 20, 1), "best": _Effort(128, 30, 6)}


@dataclass(frozen=True)
class JqspPlus:
    """Attention over the measurements around a pair, with a distribution as its output.

    Attributes:
        effort: Sets `width`, `passes` and `members`, where they are not given.
        width: The size of a pair's state.
        passes: The most times that training predicts each pair. By default it follows the size of the data.
        members: How many networks to train and pool.
        layers: The decoder's residual blocks.
        raters, siblings: How many of the service's other users, and of the user's other services, a pair
            attends over.
        cells: Whether a pair sees the pooled evidence of its groups.
        mixture: The number of logistic distributions in the output.
        rate, decay: The peak learning rate and the weight decay.
        hidden_nodes: The share of users and services that each round hides whole, to learn cold start.
    """

    effort: Literal["quick", "standard", "best"] = "standard"
    width: int | None = None
    passes: float | None = None
    members: int | None = None
    layers: int = 2
    raters: int = 24
    siblings: int = 8
    cells: bool = True
    mixture: int = 6
    rate: float = 0.01
    decay: float = 0.2
    hidden_nodes: float = 0.025
    batch: int | None = None

    uses_context: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require(
            self,
            positive="width passes members mixture rate",
            non_negative="layers raters siblings decay",
            share="hidden_nodes",
        )

    def fit(self, data: Measurements, run: Run) -> Fit:
        scale, choice = Scale.of(data), choose_context(data, self.cells)
        surroundings = surroundings_of(data, scale, choice)
        held_out = hold_out(data, _validation_share(len(data)), run.seed)
        inputs = PlusData.of(surroundings.graph, held_out, scale.bounds())
        task, plan = self._schedule(inputs)

        count = self.members or _EFFORTS[self.effort].members
        fits = [train(task, inputs, plan, run.part(member, count)) for member in range(count)]
        members = [fit.state for fit in fits]

        unseen = hide(surroundings.graph, padded(held_out, len(surroundings.graph.senders)))
        forecaster = Forecaster(task.network, members, replace(surroundings, graph=unseen), scale)
        levels = forecaster.calibrate(data.user[held_out], data.service[held_out], data.values[held_out])
        state = {"members": members, "scale": scale._asdict(), "context": choice, "levels": levels}
        return Fit(state, fits[0].history)

    def scorer(self, state: Tree, data: Measurements) -> Scorer:
        return self._prepare(state, data).predict

    def forecaster(self, state: Tree, data: Measurements) -> Callable[[Rows, Rows, float], Forecast]:
        forecaster = self._prepare(state, data)

        def forecast(user: Rows, service: Rows, level: float) -> Forecast:
            calibrated = np.array(
                [np.interp(level, LEVELS, column) for column in state["levels"].T], np.float32
            )
            return forecaster.forecast(user, service, calibrated)

        return forecast

    def update(self, state: Tree, data: Measurements) -> Tree:
        return {**state, "scale": Scale(**state["scale"]).covering(data)._asdict()}

    def vectors(
        self, state: Tree, data: Measurements
    ) -> tuple[Float[np.ndarray, "user width"], Float[np.ndarray, "service depth"]]:
        """Each node's standardised predictions against the other side's most measured nodes."""
        score, scale = self.scorer(state, data), Scale(**state["scale"])

        def vectors_of(own: Rows, size: int, other: Rows, order: int) -> np.ndarray:
            anchors = np.argsort(-np.bincount(other), kind="stable")[:_ANCHORS]
            pairs = np.repeat(np.arange(size), len(anchors)), np.tile(anchors, size)
            profile = scale.apply(score(*pairs[::order])).reshape(size, -1)
            profile = (profile - profile[np.unique(own)].mean(axis=0)) / math.sqrt(profile.shape[1])
            # The constant makes the cosine fall with distance, and not with direction alone.
            return np.column_stack([profile, np.ones(size)])

        users = vectors_of(data.user, len(data.users), data.service, 1)
        return users, vectors_of(data.service, len(data.services), data.user, -1)

    def _network(self) -> PlusNetwork:
        width = self.width or _EFFORTS[self.effort].width
        return PlusNetwork(width, self.layers, self.raters, self.siblings, mixture=self.mixture)

    def _schedule(self, inputs: PlusData) -> tuple[PlusTask, Plan]:
        """Small data gets small batches and more passes; validation then stops a fit that overlearns."""
        edges = len(inputs.graph.senders)
        batch = self.batch or min(2 ** round(math.log2(1.6 * math.sqrt(edges))), 2048, edges // 8)
        task = PlusTask(self._network(), batch, self.rate, self.decay, self.hidden_nodes)
        passes = self.passes or _EFFORTS[self.effort].passes * (1e5 / edges) ** (0.2 if edges < 1e5 else 0.4)
        rounds = math.ceil(passes / HIDDEN_PAIRS)
        steps = rounds * task.steps_per_round(inputs.graph)
        return task, Plan(
            rounds, checks=min(20, 3 + rounds // 8), patience=6, averaging=1 - min(1, 30 / steps)
        )

    def _prepare(self, state: Tree, data: Measurements) -> Forecaster:
        scale = Scale(**state["scale"])
        return Forecaster(
            self._network(), state["members"], surroundings_of(data, scale, state["context"]), scale
        )


def _validation_share(pairs: int) -> float:
    """Enough pairs to calibrate to about 1%, where the data can spare them."""
    return min(max(2000 / pairs, 0.04), 0.15, 30_000 / pairs)
