"""How far one training loop has come, and how a checkpoint keeps that."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jqsp_jax.storage import Tree
from jqsp_jax.training.checkpoint import Checkpoint, require_one_process
from jqsp_jax.training.run import History
from jqsp_jax.training.schedule import TrainingSchedule
from jqsp_jax.training.steps import TrainState


class Progress(NamedTuple):
    """All that the loop carries from one validation to the next.

    No random state is among it, because each round's key follows from the seed and the round's number.

    Attributes:
        state: The weights and the optimiser's state. It is None once training has ended.
        best_variables: The weights to keep.
        history: One entry per validation so far.
        planned: The number of rounds that is now planned.
        done: The number of rounds that have run.
        best_error: The validation error of `best_variables`.
        since_best: The number of validations since that one.
    """

    state: TrainState | None
    best_variables: Tree
    history: History
    planned: int
    done: int = 0
    best_error: float = math.inf
    since_best: int = 0


def resume(
    start: Progress, schedule: TrainingSchedule, checkpoint: Checkpoint | None
) -> tuple[Progress, Callable[[Progress], None]]:
    """Returns the progress in the checkpoint, or else `start`, and a function that saves later progress."""
    if checkpoint is None:
        return start, lambda progress: None
    require_one_process(jax.process_count())
    file = checkpoint.file
    name, saved = file.start_loop(checkpoint.part)
    # The fit's settings are already checked. This finds code of the user's own that has changed since.
    leaves = jax.tree.leaves_with_path(start.state)
    layout = [repr(schedule), *(f"{jax.tree_util.keystr(path)}{np.shape(leaf)}" for path, leaf in leaves)]

    def save(progress: Progress) -> None:
        trees = {"state": progress.state, "best_variables": progress.best_variables}
        arrays = {field: jax.device_get(jax.tree.leaves(tree)) for field, tree in trees.items()}
        file.save_loop(name, {"layout": layout, "progress": progress._asdict() | arrays})

    if saved is None:
        return start, save
    if saved["layout"] != layout:
        raise file.refusal("the network or its schedule")
    found = Progress(**saved["progress"])
    state = _shaped_like(start.state, found.state) if found.state else None
    best_variables = _shaped_like(start.best_variables, found.best_variables)
    return found._replace(state=state, best_variables=best_variables), save


def _shaped_like(tree: Any, leaves: Any) -> Any:
    """A file holds only the arrays of a tree, since its classes could not be saved without code."""
    return jax.tree.unflatten(jax.tree.structure(tree), leaves)
