"""The predictor: its settings, how long it trains, and what it saves."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import jax
import numpy as np
from jaxtyping import Float

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.splits import hold_out
from jqsp_jax.graph import hide, padded
from jqsp_jax.models.interface import Forecast, Rows, Scorer
from jqsp_jax.models.jqsp_plus.context import choose_context, surroundings_of
from jqsp_jax.models.jqsp_plus.forecasting import LEVELS, Forecaster, require_forecastable
from jqsp_jax.models.jqsp_plus.scale import Scale
from jqsp_jax.models.jqsp_plus.task import HIDDEN_PAIRS, PlusData, PlusTask
from jqsp_jax.nn.jqsp_plus.network import PlusNetwork
from jqsp_jax.settings import require
from jqsp_jax.storage import Tree
from jqsp_jax.training.ensemble import train_members
from jqsp_jax.training.limits import require_depth
from jqsp_jax.training.loop import TrainingSchedule
from jqsp_jax.training.run import Fit, Run

_ANCHORS = 24
_EFFORTS: dict[str, dict[str, Any]] = {
    "quick": {"width": 64, "layers": 1, "raters": 16, "siblings": 0, "members": 1, "passes": 4},
    "standard": {"width": 96, "layers": 3, "raters": 24, "siblings": 8, "members": 2, "passes": 15},
    "best": {"width": 96, "layers": 3, "raters": 32, "siblings": 12, "members": 8, "passes": 20},
}


@dataclass(frozen=True)
class JqspPlus:
    """Attention over the measurements around a pair, with a distribution as its output.

    Attributes:
        effort: Supplies each setting that is None.
        width, layers: The size of a pair's state, and the decoder's residual blocks.
        raters, siblings: How many of the service's other users, and of the user's other services, a pair
            attends over.
        members: How many networks to train and pool.
        passes: The most times that training predicts each of 100,000 pairs. Fewer pairs get more passes
            and more get fewer, and validation stops a fit that overlearns.
        cells: Whether a pair sees the pooled evidence of its groups.
        mixture: The number of logistic distributions in the output.
        rate, decay: The peak learning rate and the weight decay.
        hidden_users, hidden_services: The shares that each round hides whole, to learn cold start.
    """

    effort: Literal["quick", "standard", "best"] = "standard"
    width: int | None = None
    layers: int | None = None
    raters: int | None = None
    siblings: int | None = None
    members: int | None = None
    passes: float | None = None
    cells: bool = True
    mixture: int = 8
    rate: float = 0.03
    decay: float = 0.04
    hidden_users: float = 0.035
    hidden_services: float = 0.08

    uses_context: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require(
            self,
            positive="width passes members mixture rate",
            non_negative="layers raters siblings decay",
            share="hidden_users hidden_services",
            size="width layers raters siblings members passes mixture",
        )

    def fit(self, data: Measurements, run: Run) -> Fit:
        require_depth(self._setting("layers"), "layers")
        require_forecastable(PlusNetwork(**self._sizes()), self._setting("members"))
        scale, choice = Scale.of(data), choose_context(data, self.cells)
        surroundings = surroundings_of(data, scale, choice)
        held_out = hold_out(data, _validation_share(len(data)), run.seed)
        inputs = PlusData.of(surroundings.graph, held_out, scale.bounds())
        task, plan = self._schedule(inputs, self._passes(data))

        fits = train_members(task, inputs, plan, run, self._setting("members"))
        members = [fit.state for fit in fits]

        unseen = hide(surroundings.graph, padded(held_out, len(surroundings.graph.senders)))
        forecaster = Forecaster(
            PlusNetwork(**self._sizes()), members, replace(surroundings, graph=unseen), scale
        )
        levels = forecaster.calibrate(data.user[held_out], data.service[held_out], data.values[held_out])
        state = {"members": members, "scale": scale._asdict(), "context": choice, "levels": levels}
        # The sizes are saved, so that a file does not depend on what an effort means in a later release.
        return Fit(state | {"sizes": self._sizes()}, fits[0].history)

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

    def _setting(self, name: str) -> Any:
        return _EFFORTS[self.effort][name] if getattr(self, name) is None else getattr(self, name)

    def _sizes(self) -> dict[str, Any]:
        return {name: self._setting(name) for name in ("width", "layers", "raters", "siblings", "mixture")}

    def _passes(self, data: Measurements) -> float:
        """Less data gets more passes. With a throughput, or no context, validation error falls for longer."""
        values = np.count_nonzero(~np.isnan(data.values), axis=0).max()
        rates = sum(attribute.kind == "rate" for attribute in data.attributes) / len(data.attributes)
        longer = max(1 + 2 * rates, 1 if data.users.has_context or data.services.has_context else 1.5)
        return float(self._setting("passes") * min(3, longer * math.sqrt(1e5 / values)))

    def _schedule(self, inputs: PlusData, passes: float) -> tuple[PlusTask, TrainingSchedule]:
        edges, network = len(inputs.graph.senders), PlusNetwork(**self._sizes())
        # No weight depends on a window's length, so training skips the slots that few services fill.
        degrees = np.take(*jax.device_get((inputs.graph.nodes["service"]["degree"], inputs.graph.receivers)))
        network = network.clone(
            raters=min(network.raters, 8 * math.ceil(np.quantile(degrees, 0.9) / 8 + 1e-9))
        )
        batch = min(2 ** round(math.log2(1.6 * math.sqrt(edges))), 2048, edges // 8)
        task = PlusTask(network, batch, self.rate, self.decay, self.hidden_users, self.hidden_services)
        rounds = math.ceil(passes / HIDDEN_PAIRS)
        steps = task.steps_per_round(inputs.graph)
        return task, TrainingSchedule(
            rounds,
            checks=min(20, 3 + rounds // 8),
            patience=6,
            averaging=1 - min(1, 30 / (rounds * steps)),
            steps_per_round=steps,
        )

    def _prepare(self, state: Tree, data: Measurements) -> Forecaster:
        scale = Scale(**state["scale"])
        return Forecaster(
            PlusNetwork(**state["sizes"]),
            state["members"],
            surroundings_of(data, scale, state["context"]),
            scale,
        )


def _validation_share(pairs: int) -> float:
    """Enough pairs to calibrate to about 1%, where the data can spare them."""
    return min(max(2000 / pairs, 0.04), 0.15, 30_000 / pairs)
