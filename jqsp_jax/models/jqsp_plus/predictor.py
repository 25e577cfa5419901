"""The predictor of jqsp-plus: its settings, and the parts that it pools."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from annotated_types import Gt, Le

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.scale import Scale
from jqsp_jax.models.coordinates.part import FittedCoordinates, fit_coordinates, update_coordinates
from jqsp_jax.models.gp.part import FittedGp, fit_gp, update_gp
from jqsp_jax.models.jqsp_plus.choice import wants_network, wants_other_parts
from jqsp_jax.models.jqsp_plus.context import choose_context
from jqsp_jax.models.jqsp_plus.ensemble import require_forecastable
from jqsp_jax.models.jqsp_plus.network_part import fit_network, restore_network
from jqsp_jax.models.jqsp_plus.task import PlusTask
from jqsp_jax.models.jqsp_plus.undescribed import AbstainingOnUndescribed
from jqsp_jax.models.jqsp_plus.way_back import fit_way_back, restore_way_back
from jqsp_jax.models.pool.parts import Part, PartFit
from jqsp_jax.models.pool.predictor import PoolPredictor
from jqsp_jax.models.pool.scaling import standardise
from jqsp_jax.models.pool.weighting import weigh
from jqsp_jax.nn.jqsp_plus.network import PlusNetwork
from jqsp_jax.settings import LARGEST_SIZE, Count, Fraction, NonNegative, Positive, Size
from jqsp_jax.storage import Tree
from jqsp_jax.training.limits import require_depth
from jqsp_jax.training.run import Run

_STACKED = "gp on coordinates"
_WAY_BACK = "way back"
_NETWORK_SUFFICES = 0.8  # with this weight, the other parts add too little to be worth their time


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
    changing one of them makes sure that it is trained.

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
        parts: Any of "network", "gp" and "coordinates". If none is named, the data decides.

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
    parts: tuple[Literal["network", "gp", "coordinates"], ...] = ()

    def _fit_parts(
        self, data: Measurements, scale: Scale, bounds: np.ndarray, run: Run
    ) -> dict[str, PartFit]:
        effort = self._resolved_effort()
        task = self._task(effort)
        others = self.parts or (("gp", "coordinates") if wants_other_parts(data, self.effort) else ())
        first_half = run.part(0, 2)
        fits = {}
        if "gp" in others:
            fits["gp"] = fit_gp(data, scale, bounds, first_half.part(0, 2))
        if "coordinates" in others:
            fits["coordinates"] = fit_coordinates(data, scale, bounds, run.seed)
        if "gp" in others and "coordinates" in others:
            coordinates = FittedCoordinates(fits["coordinates"].state, data, scale)
            fits[_STACKED] = fit_gp(data, scale, bounds, first_half.part(1, 2), coordinates)

        if self.parts:
            needs_network = "network" in self.parts
        else:
            # Only the network has further settings, and only it can share its steps among devices.
            is_asked_for = run.devices > 1 or replace(self, effort="standard") != type(self)()
            needs_network = is_asked_for or wants_network(data, self.effort, scale, fits.values())
        if not needs_network:
            if "gp" in fits:
                run.progress(1.0, fits["gp"].history[-1])
            return fits
        fits["network"] = fit_network(
            data,
            scale,
            bounds,
            run.part(1, 2) if fits else run,
            context=choose_context(data, self.cells),
            task=task,
            members=effort.members,
            passes=effort.passes,
            may_stretch=self.effort != "quick",
        )
        if not self.parts and self.effort != "best":
            weights = weigh(fits, standardise(scale, data.values), bounds)
            if weights["network"].min() >= _NETWORK_SUFFICES:
                fits = {"network": fits["network"]}
        if data.schema.mesh:
            fits[_WAY_BACK] = fit_way_back(data, scale, bounds, fits["network"])
        return fits

    def _restore_parts(
        self, states: Tree, data: Measurements, scale: Scale, earlier: Mapping[str, Any]
    ) -> dict[str, Part]:
        parts: dict[str, Part] = {}
        if "gp" in states:
            earlier_gp = earlier["gp"].part if _STACKED in earlier else earlier.get("gp")
            parts["gp"] = gp = FittedGp(states["gp"], data, scale, earlier=earlier_gp)
        if "coordinates" in states:
            coordinates = FittedCoordinates(states["coordinates"], data, scale, earlier.get("coordinates"))
            parts["coordinates"] = coordinates
        if _STACKED in states:
            parts["gp"] = AbstainingOnUndescribed(gp, coordinates)
            parts[_STACKED] = FittedGp(states[_STACKED], data, scale, coordinates, earlier.get(_STACKED))
        if "network" in states:
            parts["network"] = restore_network(states["network"], data, scale, earlier.get("network"))
        if _WAY_BACK in states:
            parts[_WAY_BACK] = restore_way_back(states[_WAY_BACK], data, scale)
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
