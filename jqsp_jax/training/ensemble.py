"""Training several copies of one network."""

import os
from concurrent.futures import CancelledError, ThreadPoolExecutor
from threading import Event
from typing import Any

import jax

from jqsp_jax.training.loop import Task, TrainingSchedule, require_room, run_plan
from jqsp_jax.training.run import Fit, Run

_BYTES_AT_ONCE = 2**29


def train_members(task: Task, data: Any, plan: TrainingSchedule, run: Run, count: int) -> list[Fit]:
    """`count` fits from seeds of their own. They run side by side, since one small step cannot fill a CPU."""
    data = jax.device_put(data)
    at_once = require_room(task, data, plan, run.devices, count)
    done = [0.0] * count
    stop = Event()

    def member(number: int) -> Fit:
        def progress(share: float, entry: dict[str, float]) -> None:
            if stop.is_set():
                raise CancelledError
            done[number] = share
            run.progress(sum(done) / count, entry)

        return run_plan(task, data, plan, Run((run.seed + number * 1_000_003) % 2**31, run.devices, progress))

    # Devices that share a step must take their steps in one order, and each fit at once multiplies memory.
    room = max(1, _BYTES_AT_ONCE // sum(leaf.nbytes for leaf in jax.tree.leaves(data)))
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, room, at_once) if run.devices == 1 else 1)
    try:
        return list(pool.map(member, range(count)))
    finally:
        stop.set()  # after Ctrl-C or an error, the others end at their next check
        pool.shutdown(cancel_futures=True)
