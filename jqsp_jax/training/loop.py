"""The training loop: train for some rounds, validate, keep the best weights, and stop early or go on."""

import math
from typing import Any

import jax
from jaxtyping import PRNGKeyArray

from jqsp_jax.errors import InputError
from jqsp_jax.training.cluster import from_first_process
from jqsp_jax.training.limits import require_training_memory
from jqsp_jax.training.progress import Progress, resume
from jqsp_jax.training.run import Fit, Run
from jqsp_jax.training.schedule import TrainingSchedule
from jqsp_jax.training.steps import CompiledTask, compile_task
from jqsp_jax.training.task import Task


def train(task: Task, data: Any, schedule: TrainingSchedule, run: Run) -> Fit:
    """Trains one network.

    Args:
        task: The model's initialiser, sampler, loss, validation error and optimiser.
        data: The task's arrays.
        schedule: How long to train, and which weights to keep.
        run: The seed, the number of devices, the progress callback and any checkpoint.

    Returns:
        A fit whose state is the Flax variables, as NumPy arrays.

    Raises:
        InputError: Before any step, if the fit needs more memory than is free. Later, if the loss stops
            being finite.
    """
    data = jax.device_put(data)
    require_training_memory(task, data, schedule, run.devices)
    return run_schedule(task, data, schedule, run)


def run_schedule(task: Task, data: Any, schedule: TrainingSchedule, run: Run) -> Fit:
    """Runs the loop itself, on data that is on the device and has passed `require_training_memory`."""
    programs = compile_task(task, run.devices)
    key = jax.random.PRNGKey(run.seed)
    state = programs.initialise(key, data)
    progress, save = resume(Progress(state, state.variables, [], schedule.rounds), schedule, run.checkpoint)
    del state  # so that the first weights are freed
    if progress.state is None:
        run.progress(1.0, progress.history[-1])
    while progress.state is not None:
        progress = _train_and_validate(programs, key, data, schedule, progress)
        save(progress)
        is_complete = progress.done == progress.planned
        run.progress(1.0 if is_complete else progress.done / schedule.most_rounds, progress.history[-1])
    return Fit(jax.device_get(progress.best_variables), progress.history)


def _train_and_validate(
    programs: CompiledTask,
    key: PRNGKeyArray,
    data: Any,
    schedule: TrainingSchedule,
    progress: Progress,
) -> Progress:
    """Runs the rounds up to the next validation, and decides whether to go on."""
    planned = progress.planned
    validations = min(schedule.validations, schedule.rounds)
    done = min(planned, schedule.rounds * (len(progress.history) + 1) // validations)
    # The moving average spans the same share of a stretched fit.
    averaging = schedule.averaging + (1 - schedule.averaging) * (1 - schedule.rounds / planned)
    state, loss = programs.run_rounds(progress.state, key, data, progress.done, done, planned, averaging)

    averaged = {**state.variables, "params": state.average}
    # Machines may round differently, and one that stopped alone would leave the others waiting.
    loss, error = from_first_process(float(loss), float(programs.validate(averaged, data)))
    entry = {"step": int(state.step), "loss": loss, "validation": error}
    if not (math.isfinite(loss) and math.isfinite(error)):
        raise InputError(f"the loss stopped being finite by step {entry['step']}; set a lower `rate`")
    history = [*progress.history, entry]
    planned = schedule.planned_after(done, planned, [past["validation"] for past in history])

    if error < progress.best_error or not schedule.keep_best:
        progress = progress._replace(best_variables=averaged, best_error=error, since_best=0)
    else:
        progress = progress._replace(since_best=progress.since_best + 1)
    is_out_of_patience = progress.since_best > 0 and progress.since_best == schedule.patience
    has_ended = done >= planned or is_out_of_patience
    return progress._replace(state=None if has_ended else state, history=history, planned=planned, done=done)
