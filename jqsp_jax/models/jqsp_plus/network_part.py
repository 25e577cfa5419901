"""The ensemble of networks as a part of a pool."""

from dataclasses import asdict, replace

import numpy as np

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.scale import Scale
from jqsp_jax.core.splits import hold_out
from jqsp_jax.graph.build import edge_count, hide
from jqsp_jax.graph.padding import padded
from jqsp_jax.models.jqsp_plus import schedule
from jqsp_jax.models.jqsp_plus.context import ContextChoice, index_measurements, node_arrays
from jqsp_jax.models.jqsp_plus.ensemble import FittedEnsemble
from jqsp_jax.models.jqsp_plus.task import PlusData, PlusTask
from jqsp_jax.models.pool.forecasting import chunk_size
from jqsp_jax.models.pool.parts import PartFit
from jqsp_jax.nn.jqsp_plus.constants import PlusConstants
from jqsp_jax.nn.jqsp_plus.network import PlusNetwork
from jqsp_jax.storage import Tree
from jqsp_jax.training.ensemble import train_members
from jqsp_jax.training.run import Run

_STORED_SIZES = ("width", "layers", "raters", "siblings", "heads", "mixture")


def fit_network(
    data: Measurements,
    scale: Scale,
    bounds: np.ndarray,
    run: Run,
    *,
    context: ContextChoice,
    task: PlusTask,
    members: int,
    passes: float,
    may_stretch: bool,
) -> PartFit:
    """Trains the ensemble on all pairs but some for validation, which are its held-out pairs.

    The task's batch size and its window of raters are fitted to the data here.
    """
    network = task.network
    index = index_measurements(data, scale, context)
    is_held_out = hold_out(data, schedule.validation_fraction(len(data)), run.seed)
    task = replace(
        task,
        network=network.clone(raters=schedule.raters_in_training(index.graph, network.raters)),
        batch=schedule.batch_size(edge_count(index.graph)),
    )
    plan = schedule.training_schedule(
        data, passes, task.steps_per_round(index.graph), may_stretch=may_stretch
    )
    fits = train_members(task, PlusData.of(index.graph, is_held_out, bounds), plan, run, members)
    weights = [fit.state for fit in fits]

    training_graph = hide(index.graph, padded(is_held_out, edge_count(index.graph)))
    ensemble = FittedEnsemble.of(network, weights, replace(index, graph=training_graph), chunk_size(data))
    state = {
        "members": weights,
        "context": context,
        # With these two, a saved model does not depend on the presets and defaults of a later release.
        "sizes": {name: getattr(network, name) for name in _STORED_SIZES},
        "constants": asdict(network.constants),
    }
    rows = np.flatnonzero(is_held_out)
    return PartFit(state, rows, ensemble(data.user[rows], data.service[rows]), fits[0].history)


def restore_network(
    state: Tree, data: Measurements, scale: Scale, earlier: FittedEnsemble | None = None
) -> FittedEnsemble:
    """Joins the stored networks with the graph of `data`. `earlier` is the part without some newcomers."""
    if earlier is not None and earlier.has_room_for(data):
        return replace(
            earlier, index=earlier.index.with_newcomers(data, *node_arrays(data, state["context"]))
        )
    network = PlusNetwork(**state["sizes"], constants=PlusConstants.from_state(state["constants"]))
    index = index_measurements(data, scale, state["context"])
    return FittedEnsemble.of(network, state["members"], index, chunk_size(data))
