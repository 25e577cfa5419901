"""Compiling a function for one device, or for several with `jax.pmap`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from jqsp_jax.errors import InputError
from jqsp_jax.nn.shard import Shard


def join_cluster(coordinator: str, processes: int, process: int) -> int:
    """Joins the processes that share one fit, and returns how many devices they have in all.

    Call it before any other use of JAX. Process 0 listens on `coordinator`, a HOST:PORT, and only there.
    """
    if not 0 <= process < processes:
        raise InputError(f"the {processes} processes are numbered from 0, so there is no process {process}")
    if not coordinator.rpartition(":")[2].isdigit():
        raise InputError(f"the coordinator is written HOST:PORT, not {coordinator!r}")
    jax.distributed.initialize(coordinator, processes, process, coordinator_bind_address=coordinator)
    return jax.device_count()


def check_devices(count: int) -> None:
    if count > jax.device_count():
        raise InputError(
            f"{count} devices were asked for, but JAX has {jax.device_count()} ({jax.default_backend()}); "
            f"ask for fewer, or set JAX_NUM_CPU_DEVICES={count} to divide the CPU"
        )
    if jax.process_count() > 1 and count != jax.device_count():
        raise InputError(f"a fit across processes uses all {jax.device_count()} devices, not {count}")


def on_devices(function: Callable[..., Any], count: int) -> Callable[..., Any]:
    """Compiles `function(shard, *arguments)`. Every device gets all arguments and must give one result."""
    shard = Shard(count)
    if count == 1:
        return jax.jit(partial(function, shard))
    check_devices(count)
    mapped = jax.pmap(
        lambda _, arguments: function(shard, *arguments), shard.axis, in_axes=(0, None), out_axes=None
    )
    # pmap takes the number of devices from a mapped argument.
    slots = np.zeros(count // jax.process_count())
    return lambda *arguments: mapped(slots, arguments)
