"""The training loop: train for some rounds, validate, keep the best weights, and stop early or go on."""

import math
from typing import Any

import jax

from jqsp_jax.errors import InputError
from jqsp_jax.training.cluster import from_first_process
from jqsp_jax.training.limits import require_training_memory
from jqsp_jax.training.run import Fit, History, Run
from jqsp_jax.training.schedule import TrainingSchedule
from jqsp_jax.training.steps import compile_task
from jqsp_jax.training.task import Task


def train(task: Task, data: Any, schedule: TrainingSchedule, run: Run) -> Fit:
    """Trains one network.

    Args:
        task: The model's initialiser, sampler, loss, validation error and optimiser.
        data: The task's arrays.
        schedule: How long to train, and which weights to keep.
        run: The seed, the number of devices and the progress callback.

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
    history = History()
    best_variables = state.variables
    best_error = math.inf
    since_best = 0

    validations = min(schedule.validations, schedule.rounds)
    planned = schedule.rounds
    last = 0
    while last < planned:
        first = last
        last = min(planned, schedule.rounds * (len(history) + 1) // validations)
        # The moving average spans the same share of a stretched fit.
        averaging = schedule.averaging + (1 - schedule.averaging) * (1 - schedule.rounds / planned)
        state, loss = programs.run_rounds(state, key, data, first, last, planned, averaging)

        averaged = {**state.variables, "params": state.average}
        # Machines may round differently, and one that stopped alone would leave the others waiting.
        loss, error = from_first_process(float(loss), float(programs.validate(averaged, data)))
        entry = {"step": int(state.step), "loss": loss, "validation": error}
        if not (math.isfinite(loss) and math.isfinite(error)):
            raise InputError(f"the loss stopped being finite by step {entry['step']}; set a lower `rate`")
        history.append(entry)
        planned = schedule.planned_after(last, planned, [past["validation"] for past in history])
        run.progress(1.0 if last == planned else last / schedule.most_rounds, entry)

        if error < best_error or not schedule.keep_best:
            best_variables = averaged
            best_error = error
            since_best = 0
        else:
            since_best += 1
            if since_best == schedule.patience:
                break
    return Fit(jax.device_get(best_variables), history)
