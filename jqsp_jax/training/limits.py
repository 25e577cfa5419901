"""Refusing, before it starts, a fit that is too large to compile, to train or to predict with."""

import math
from typing import Any

import jax

from jqsp_jax.errors import InputError
from jqsp_jax.memory import free_memory, require_memory
from jqsp_jax.training.cluster import min_over_processes
from jqsp_jax.training.devices import free_bytes_per_device
from jqsp_jax.training.schedule import TrainingSchedule
from jqsp_jax.training.steps import compile_task
from jqsp_jax.training.task import Task

MAX_LAYERS = 64  # each is compiled on its own, and the defaults have two or three
_BYTES_PER_UNIT = 2 * 4096 * 4  # a layer's input and output, for a chunk of 4,096 pairs, in float32
_COPIES_OF_STATE = 2  # the weights are in memory at least twice: as a call takes them, and as it returns them
_ADVICE = "lower the settings that size the model, such as `width`, or use less data"


def require_depth(layers: int, setting: str) -> None:
    """Refuses more than `MAX_LAYERS` layers, and names the `setting` that asked for them."""
    if layers > MAX_LAYERS:
        raise InputError(f"setting {setting} asks for {layers:,} layers, and the most is {MAX_LAYERS}")


def require_width(**widths: int) -> None:
    """Refuses a layer that small batches could train, but that is too wide to predict with.

    Args:
        **widths: The width of each layer that a pair passes through, by the name of its setting.
    """
    widest = max(widths, key=lambda setting: widths[setting])
    require_memory(
        widths[widest] * _BYTES_PER_UNIT,
        f"a layer {widths[widest]:,} wide",
        f"set a lower `{widest}`",
        free_bytes=min_over_processes(free_memory()),
    )


def require_training_memory(
    task: Task, data: Any, schedule: TrainingSchedule, devices: int, fits: int = 1
) -> int:
    """Refuses fits that would run out of memory. It compiles the programs that they then use.

    Args:
        task: What to train.
        data: The task's arrays, already on the device.
        schedule: How long to train.
        devices: How many devices share each step.
        fits: How many fits will keep their weights.

    Returns:
        How many of the fits can run at the same time.

    Raises:
        InputError: If not even one fit can run.
    """
    programs = compile_task(task, devices)
    key = jax.random.PRNGKey(0)
    state = programs.initialise.eval_shape(key, data)
    kept_bytes = fits * _bytes_of(state.variables)

    def fits_at_once(working_bytes: int) -> int:
        free_bytes = free_bytes_per_device(devices)
        require_memory(kept_bytes + working_bytes, "this fit", _ADVICE, free_bytes=free_bytes)
        return int(min(fits, (free_bytes - kept_bytes) / working_bytes))

    # Check the shapes before compiling, because the compiler aborts on arrays that are absurdly large.
    fits_at_once(_COPIES_OF_STATE * _bytes_of(state))
    if jax.process_count() > 1:  # there, `pmap` compiles only from real arrays
        state = programs.initialise(key, data)
    step_bytes = programs.run_rounds.working_bytes(
        state, key, data, 0, 1, schedule.rounds, schedule.averaging
    )
    validation_bytes = programs.validate.working_bytes(state.variables, data)
    return fits_at_once(_bytes_of(state) + max(step_bytes, validation_bytes))


def _bytes_of(shapes: Any) -> int:
    """The size of a tree of arrays, or of their shapes alone."""
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(shapes))
