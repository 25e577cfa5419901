"""The predictor of jqsp-plus: its settings, the steps of a fit, and what it saves."""

from dataclasses import asdict, dataclass, replace
from typing import Annotated, ClassVar, Literal, NamedTuple

import numpy as np
from annotated_types import Gt, Le
from jaxtyping import Float

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.scale import Scale
from jqsp_jax.core.splits import hold_out
from jqsp_jax.graph.build import hide
from jqsp_jax.graph.padding import padded
from jqsp_jax.models.interface import Forecast, Forecaster, Rows, Scorer
from jqsp_jax.models.jqsp_plus import schedule
from jqsp_jax.models.jqsp_plus.calibration import calibrate, calibrated_level
from jqsp_jax.models.jqsp_plus.context import choose_context, index_measurements
from jqsp_jax.models.jqsp_plus.embeddings import embed_by_predictions
from jqsp_jax.models.jqsp_plus.forecasting import FittedEnsemble, require_forecastable
from jqsp_jax.models.jqsp_plus.scaling import fit_scale, standardised_bounds, with_range_of
from jqsp_jax.models.jqsp_plus.task import PlusData, PlusTask
from jqsp_jax.nn.jqsp_plus.constants import PlusConstants
from jqsp_jax.nn.jqsp_plus.network import PlusNetwork
from jqsp_jax.settings import LARGEST_SIZE, Count, Fraction, NonNegative, Positive, Settings, Size
from jqsp_jax.storage import Tree
from jqsp_jax.training.ensemble import train_members
from jqsp_jax.training.limits import require_depth
from jqsp_jax.training.run import Fit, Run


class _Effort(NamedTuple):
    """The settings that `effort` supplies."""

    width: int
    layers: int
    raters: int
    siblings: int
    members: int
    passes: float


_EFFORTS = {
    "quick": _Effort(width=64, layers=1, raters=16, siblings=0, members=1, passes=4),
    "standard": _Effort(width=96, layers=3, raters=24, siblings=8, members=2, passes=15),
    "best": _Effort(width=96, layers=3, raters=32, siblings=12, members=8, passes=20),
}
_STORED_SIZES = ("width", "layers", "raters", "siblings", "heads", "mixture")


@dataclass(frozen=True)
class JqspPlus(Settings):
    """The default model: attention over the measurements around a pair, with a distribution as its output.

    It is an ensemble of inductive graph networks. They are trained by a censored likelihood, and their
    intervals get split conformal calibration. Give `jq.fit` an instance, or the settings by name.

    Attributes:
        effort: A preset, which supplies each setting that is None.
        width: The size of a pair's hidden state.
        layers: The number of residual blocks in the decoder.
        raters: How many of the service's other users a pair attends over.
        siblings: How many of the user's other services a pair attends over.
        members: How many networks are trained and averaged.
        passes: The base number of epochs, for 100,000 values of an attribute. Less data gets more, as does
            data with a throughput or with no context. Early stopping ends a fit that overfits.
        cells: Whether a pair sees the mean measurements between its groups, such as its user and its
            service's provider.
        mixture: The number of logistic distributions in each network's output.
        rate: The peak learning rate.
        decay: The weight decay.
        hidden_users: The fraction of the users whose measurements each round hides, to learn cold start.
        hidden_services: The same for the services.

    Raises:
        InputError: If a setting is out of its range.

    Examples:
        >>> import jqsp_jax as jq
        >>> predictor = jq.JqspPlus(effort="quick", members=4)
        >>> predictor.members, predictor.mixture
        (4, 8)
    """

    effort: Literal["quick", "standard", "best"] = "standard"
    width: Size | None = None
    layers: Count | None = None
    raters: Count | None = None
    siblings: Count | None = None
    members: Size | None = None
    passes: Annotated[float, Gt(0), Le(LARGEST_SIZE)] | None = None
    cells: bool = True
    mixture: Size = 8
    rate: Positive = 0.03
    decay: NonNegative = 0.04
    hidden_users: Fraction = 0.035
    hidden_services: Fraction = 0.08

    uses_context: ClassVar[bool] = True

    def fit(self, data: Measurements, run: Run) -> Fit:
        """Trains the ensemble, and calibrates its intervals on validation pairs.

        Args:
            data: The measurements, with their context.
            run: The seed, the devices and the reporting of progress.

        Returns:
            The first member's history, and the state: `members` (each network's weights), `scale`, `context`
            (the chosen columns), `levels` (the calibration table), and the network's `sizes` and `constants`.

        Raises:
            InputError: If there are too few pairs to validate on, or the model is too large for the machine.
        """
        effort = self._resolved_effort()
        network = PlusNetwork(
            width=effort.width,
            layers=effort.layers,
            raters=effort.raters,
            siblings=effort.siblings,
            mixture=self.mixture,
        )
        require_depth(effort.layers, "layers")
        require_forecastable(network, effort.members)

        scale = fit_scale(data)
        context = choose_context(data, self.cells)
        index = index_measurements(data, scale, context)
        held_out = hold_out(data, schedule.validation_fraction(len(data)), run.seed)

        inputs = PlusData.of(index.graph, held_out, standardised_bounds(scale))
        task = self._task(network, inputs)
        passes = schedule.passes_for(data, effort.passes)
        plan = schedule.training_schedule(passes, task.steps_per_round(index.graph))
        fits = train_members(task, inputs, plan, run, effort.members)
        members = [fit.state for fit in fits]

        training_graph = hide(index.graph, padded(held_out, len(index.graph.senders)))
        ensemble = FittedEnsemble(network, members, replace(index, graph=training_graph), scale)
        levels = calibrate(ensemble, data.user[held_out], data.service[held_out], data.values[held_out])

        state = {
            "members": members,
            "scale": scale._asdict(),
            "context": context,
            "levels": levels,
            # With these two, a saved model does not depend on the presets and defaults of a later release.
            "sizes": {name: getattr(network, name) for name in _STORED_SIZES},
            "constants": asdict(network.constants),
        }
        return Fit(state, fits[0].history)

    def scorer(self, state: Tree, data: Measurements) -> Scorer:
        """Prepares point predictions: the median, or the mean for a share or a rating.

        Args:
            state: The state from `fit` or `update`.
            data: The measurements to predict from.

        Returns:
            A function from user rows and service rows to predictions in the caller's units.
        """
        return _restore_ensemble(state, data).predict

    def forecaster(self, state: Tree, data: Measurements) -> Forecaster:
        """Prepares predictions with means and calibrated intervals.

        Args:
            state: The state from `fit` or `update`.
            data: The measurements to predict from.

        Returns:
            A function from user rows, service rows and the level of the intervals to a `Forecast`.
        """
        ensemble = _restore_ensemble(state, data)

        def forecast(user: Rows, service: Rows, level: float) -> Forecast:
            return ensemble.forecast(user, service, calibrated_level(state["levels"], level))

        return forecast

    def update(self, state: Tree, data: Measurements) -> Tree:
        """Adapts the state to new measurements, with no training. They count through the graph.

        Args:
            state: The present state.
            data: The old measurements together with the new ones.

        Returns:
            The same weights and calibration, with the range of the values in `data`.
        """
        return state | {"scale": with_range_of(Scale(**state["scale"]), data)._asdict()}

    def vectors(
        self, state: Tree, data: Measurements
    ) -> tuple[Float[np.ndarray, "user width"], Float[np.ndarray, "service depth"]]:
        """Embeds each node as its predictions with the most measured nodes of the other side.

        Args:
            state: The state from `fit` or `update`.
            data: The measurements to predict from.

        Returns:
            The users' embeddings and the services' embeddings. Similar ones mean similar performance.
        """
        return embed_by_predictions(self.scorer(state, data), Scale(**state["scale"]), data)

    def _resolved_effort(self) -> _Effort:
        """The preset, with each setting that was given in place of the preset's value."""
        given = {name: getattr(self, name) for name in _Effort._fields if getattr(self, name) is not None}
        return _EFFORTS[self.effort]._replace(**given)

    def _task(self, network: PlusNetwork, inputs: PlusData) -> PlusTask:
        return PlusTask(
            network=network.clone(raters=schedule.raters_in_training(inputs.graph, network.raters)),
            batch=schedule.batch_size(len(inputs.graph.senders)),
            rate=self.rate,
            decay=self.decay,
            hidden_users=self.hidden_users,
            hidden_services=self.hidden_services,
        )


def _restore_ensemble(state: Tree, data: Measurements) -> FittedEnsemble:
    """Joins the stored networks with the graph of `data`. Nothing here comes from a setting or a default."""
    scale = Scale(**state["scale"])
    network = PlusNetwork(**state["sizes"], constants=PlusConstants.from_state(state["constants"]))
    return FittedEnsemble(network, state["members"], index_measurements(data, scale, state["context"]), scale)
