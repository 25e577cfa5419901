"""Several processes that share one fit: joining them, and keeping their decisions alike."""

import socket
from contextlib import suppress
from ipaddress import ip_address

import jax
import numpy as np
from jax.experimental import multihost_utils

from jqsp_jax.errors import InputError

_EVERY_INTERFACE = "[::]"


def join_cluster(coordinator: str, processes: int, process: int) -> int:
    """Joins the processes that share one fit. Call it before any other use of JAX.

    Args:
        coordinator: The HOST:PORT of process 0, which listens as `listening_address` says.
        processes: How many processes there are.
        process: This one's number, from 0.

    Returns:
        How many devices they have in all. Each process brings every device that it sees.

    Raises:
        InputError: If `process` is out of range, or if the coordinator is malformed or cannot be found.
    """
    if not 0 <= process < processes:
        raise InputError(f"the {processes} processes are numbered from 0, so there is no process {process}")
    host, _, port = coordinator.rpartition(":")
    if not (host and port.isdecimal()):
        raise InputError(f"the coordinator is written HOST:PORT, not {coordinator!r}")
    # This service catches SIGTERM so that a loop can save a checkpoint, and the process then runs on.
    jax.config.update("jax_enable_preemption_service", False)
    jax.distributed.initialize(
        coordinator,
        processes,
        process,
        coordinator_bind_address=f"{listening_address(host)}:{port}" if process == 0 else None,
        cluster_detection_method="deactivate",  # under Slurm, detection gives a process only one GPU
    )
    return jax.device_count()


def listening_address(host: str) -> str:
    """Where process 0 listens, so that the others reach it as `host`.

    That is `host` and nowhere else, with one exception. Many machines resolve their own name to loopback,
    which says nothing of the address that other machines know them by, so they listen on every interface.
    """
    with suppress(ValueError):
        ip_address(host.strip("[]"))
        return host
    if "localhost" in host.lower().split(".") or host in ("ip6-localhost", "ip6-loopback"):
        return host
    try:
        addresses = [ip_address(found[4][0]) for found in socket.getaddrinfo(host, None)]
    except OSError as error:
        raise InputError(f"cannot find the host {host}: {error.strerror}; give its IP address") from error
    return _EVERY_INTERFACE if all(address.is_loopback for address in addresses) else host


def from_first_process(*values: float) -> list[float]:
    """Broadcasts the `values` of process 0. Every process must call it at the same point."""
    if jax.process_count() == 1:
        return list(values)
    return [float(value) for value in multihost_utils.broadcast_one_to_all(np.array(values, np.float32))]


def min_over_processes(value: float) -> float:
    """The minimum of `value` over all processes. Every process must call it at the same point."""
    if jax.process_count() == 1:
        return value
    return float(multihost_utils.process_allgather(np.float32(value)).min())
