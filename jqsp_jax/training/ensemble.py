"""Training the members of an ensemble, which are copies of one network with different seeds."""

import os
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from dataclasses import replace
from threading import Event
from typing import Any

import jax

from jqsp_jax.core.seeds import SEEDS
from jqsp_jax.training.limits import require_training_memory
from jqsp_jax.training.loop import run_schedule
from jqsp_jax.training.run import Fit, Run
from jqsp_jax.training.schedule import TrainingSchedule
from jqsp_jax.training.task import Task

_SEED_STRIDE = 1_000_003  # large, so that ensembles with nearby seeds share no member
# Each running member multiplies the memory in use, so fewer run at once on large data. A tuned choice.
_MAX_DATA_BYTES_AT_ONCE = 2**29


def train_members(task: Task, data: Any, schedule: TrainingSchedule, run: Run, count: int) -> list[Fit]:
    """Trains `count` copies of a network. They run in threads, since one small step cannot fill a CPU.

    Args:
        task: What to train.
        data: The task's arrays.
        schedule: How long to train each member.
        run: The first member uses its seed. Its progress callback gets the mean progress of all members.
        count: The number of members.

    Returns:
        The members' fits, in the order of their seeds.

    Raises:
        InputError: As `train` does. The other members then stop at their next validation.
    """
    data = jax.device_put(data)
    memory_allows = require_training_memory(task, data, schedule, run.devices, count)
    fractions_done = [0.0] * count
    stop = Event()

    def train_member(number: int) -> Fit:
        def progress(done: float, entry: dict[str, float]) -> None:
            if stop.is_set():
                raise CancelledError
            fractions_done[number] = done
            run.progress(sum(fractions_done) / count, entry)

        seed = (run.seed + number * _SEED_STRIDE) % SEEDS.stop
        return run_schedule(
            task, data, schedule, replace(run.part(number, count), seed=seed, progress=progress)
        )

    pool = ThreadPoolExecutor(_thread_count(data, run.devices, memory_allows))
    try:
        members = [pool.submit(train_member, number) for number in range(count)]
        for member in as_completed(members):
            member.result()  # raises a member's error at once, without waiting for the members before it
        return [member.result() for member in members]
    finally:
        stop.set()  # after Ctrl-C or an error, the other members end at their next validation
        pool.shutdown(cancel_futures=True)


def _thread_count(data: Any, devices: int, memory_allows: int) -> int:
    """How many members train at the same time."""
    if devices > 1:
        return 1  # devices that share a step must all take their steps in the same order
    data_bytes = sum(leaf.nbytes for leaf in jax.tree.leaves(data))
    data_allows: int = max(1, _MAX_DATA_BYTES_AT_ONCE // data_bytes)
    return min(os.cpu_count() or 1, data_allows, memory_allows)
