"""Compiling a function for one device, or for several with `jax.pmap`."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jqsp_jax.errors import InputError
from jqsp_jax.memory import free_memory
from jqsp_jax.nn.shard import Shard
from jqsp_jax.training.cluster import min_over_processes


def check_devices(count: int) -> None:
    """Raises an `InputError` if a fit cannot use this many devices."""
    if count > jax.device_count():
        raise InputError(
            f"{count} devices were asked for, but JAX has {jax.device_count()} ({jax.default_backend()}); "
            f"ask for fewer, or set JAX_NUM_CPU_DEVICES={count} to divide the CPU"
        )
    if jax.process_count() > 1 and count != jax.device_count():
        raise InputError(f"a fit across processes uses all {jax.device_count()} devices, not {count}")


class DeviceProgram(NamedTuple):
    """A function that is compiled for its devices when it is first called.

    Attributes:
        function: The result of `jax.jit` or `jax.pmap`.
        leading: Arguments that go before the caller's, which `function` takes as one tuple.
    """

    function: Any
    leading: tuple[Any, ...] = ()

    def __call__(self, *arguments: Any) -> Any:
        """Runs the function."""
        return self.function(*self.leading, arguments)

    def working_bytes(self, *arguments: Any) -> int:
        """The memory that one device needs for a call, besides the arguments, which may be shapes alone.

        This compiles the program, so the first call does not have to.
        """
        sizes = self.function.lower(*self.leading, arguments).compile().memory_analysis()
        return int(sizes.temp_size_in_bytes + sizes.output_size_in_bytes)


def on_devices(function: Callable[..., Any], count: int) -> DeviceProgram:
    """Compiles `function(shard, *arguments)`. Every device gets all arguments and gives the same result."""
    shard = Shard(count)
    if count == 1:
        return DeviceProgram(jax.jit(lambda arguments: function(shard, *arguments)))
    check_devices(count)
    mapped = jax.pmap(
        lambda _, arguments: function(shard, *arguments), shard.axis, in_axes=(0, None), out_axes=None
    )
    # pmap takes the number of devices from a mapped argument.
    return DeviceProgram(mapped, (np.zeros(count // jax.process_count()),))


def free_bytes_per_device(count: int) -> float:
    """The bytes that each of `count` devices can still take. CPU devices share their machine's memory."""
    if jax.default_backend() == "cpu":
        free = free_memory() / (count // jax.process_count())
    else:
        statistics = [device.memory_stats() for device in jax.local_devices()[:count]]
        free = min(each["bytes_limit"] - each["bytes_in_use"] if each else math.inf for each in statistics)
    return min_over_processes(free)
