"""The predictor of jqsp-plus: its settings, and the parts that it pools."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal, NamedTuple

import numpy as np
from annotated_types import Gt, Le, MinLen

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.scale import Scale
from jqsp_jax.models.coordinates.part import FittedCoordinates, fit_coordinates, update_coordinates
from jqsp_jax.models.gp.part import FittedGp, fit_gp, update_gp
from jqsp_jax.models.jqsp_plus.choice import PartName, choose_parts
from jqsp_jax.models.jqsp_plus.context import choose_context
from jqsp_jax.models.jqsp_plus.ensemble import require_forecastable
from jqsp_jax.models.jqsp_plus.network_part import fit_network, restore_network
from jqsp_jax.models.jqsp_plus.task import PlusTask
from jqsp_jax.models.pool.parts import Part, PartFit
from jqsp_jax.models.pool.predictor import PoolPredictor
from jqsp_jax.nn.jqsp_plus.network import PlusNetwork
from jqsp_jax.settings import LARGEST_SIZE, Count, Fraction, NonNegative, Positive, Size
from jqsp_jax.storage import Tree
from jqsp_jax.training.limits import require_depth
from jqsp_jax.training.run import Run

_STACKED = "gp on coordinates"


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


@dataclass(frozen=True)
class JqspPlus(PoolPredictor):
    """The default model: a pool of a graph network, a Gaussian process and network coordinates.

    Held-out predictions decide how much each part counts, and calibrate the intervals. Give `jq.fit` an
    instance, or the settings by name. All settings but `effort` and `parts` belong to the network, and
    giving one of them makes sure that it is trained.

    Attributes:
        effort: A preset, which supplies each setting that is None.
        width: The size of a pair's hidden state.
        layers: The number of residual blocks in the decoder.
        raters: How many of the service's other users a pair attends over.
        siblings: How many of the user's other services a pair attends over.
        members: How many networks are trained and averaged.
        passes: The base number of epochs, for 100,000 values of an attribute. Less data gets more. The
            validation curve then lengthens a fit that still improves, and ends one that overfits.
        cells: Whether a pair sees the mean measurements between its groups, such as its user and its
            service's provider.
        mixture: The number of logistic distributions in each network's output.
        rate: The peak learning rate.
        decay: The weight decay.
        hidden_users: The fraction of the users whose measurements each round hides, to learn cold start.
        hidden_services: The same for the services.
        parts: Any of "network", "gp" and "coordinates". With None, the size of the data decides.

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
    parts: Annotated[tuple[PartName, ...], MinLen(1)] | None = None

    def _fit_parts(
        self, data: Measurements, scale: Scale, bounds: np.ndarray, run: Run
    ) -> dict[str, PartFit]:
        effort = self._resolved_effort()
        task = self._task(effort)
        # Only the network can share its steps among devices.
        asks_for_network = run.devices > 1 or replace(self, effort="standard") != type(self)()
        parts = self.parts or choose_parts(data, self.effort, asks_for_network)
        stages = ("gp" in parts) * (1 + ("coordinates" in parts)) + ("network" in parts)

        fits = {}
        if "gp" in parts:
            fits["gp"] = fit_gp(data, scale, bounds, run.part(0, stages))
        if "coordinates" in parts:
            fits["coordinates"] = fit_coordinates(data, scale, bounds, run.seed)
        if "gp" in parts and "coordinates" in parts:
            coordinates = FittedCoordinates(fits["coordinates"].state, data, scale)
            fits[_STACKED] = fit_gp(data, scale, bounds, run.part(1, stages), coordinates)
        if "network" in parts:
            fits["network"] = fit_network(
                data,
                scale,
                bounds,
                run.part(stages - 1, stages),
                context=choose_context(data, self.cells),
                task=task,
                members=effort.members,
                passes=effort.passes,
                may_stretch=self.effort != "quick",
            )
        return fits

    def _restore_parts(self, states: Tree, data: Measurements, scale: Scale) -> dict[str, Part]:
        parts: dict[str, Part] = {}
        if "gp" in states:
            parts["gp"] = FittedGp(states["gp"], data, scale)
        if "coordinates" in states:
            parts["coordinates"] = coordinates = FittedCoordinates(states["coordinates"], data, scale)
            if _STACKED in states:
                parts[_STACKED] = FittedGp(states[_STACKED], data, scale, coordinates)
        if "network" in states:
            parts["network"] = restore_network(states["network"], data, scale)
        return parts

    def _update_parts(self, states: Tree, data: Measurements, scale: Scale) -> Tree:
        updated = dict(states)  # the network needs no change, since new pairs count through its graph
        if "gp" in states:
            updated["gp"] = update_gp(states["gp"], data, scale)
        if "coordinates" in states:
            updated["coordinates"] = update_coordinates(states["coordinates"], data, scale)
        if _STACKED in states:
            coordinates = FittedCoordinates(updated["coordinates"], data, scale)
            updated[_STACKED] = update_gp(states[_STACKED], data, scale, coordinates)
        return updated

    def _resolved_effort(self) -> _Effort:
        """The preset, with each setting that was given in place of the preset's value."""
        given = {name: getattr(self, name) for name in _Effort._fields if getattr(self, name) is not None}
        return _EFFORTS[self.effort]._replace(**given)

    def _task(self, effort: _Effort) -> PlusTask:
        """How to train the network. It refuses sizes that cannot work, before any part is fitted."""
        network = PlusNetwork(
            width=effort.width,
            layers=effort.layers,
            raters=effort.raters,
            siblings=effort.siblings,
            mixture=self.mixture,
        )
        require_depth(effort.layers, "layers")
        require_forecastable(network, effort.members)
        return PlusTask(network, self.rate, self.decay, self.hidden_users, self.hidden_services)
