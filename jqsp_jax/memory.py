"""Refusing work that cannot fit in memory, before the system kills the process for it. Free of JAX."""

import math
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from jqsp_jax.errors import InputError

_ROOT = Path("/")
# For each version of Linux's control groups: its line in /proc/self/cgroup, its mount, and its limit's file.
_CONTROL_GROUPS = [
    (r"^0::/(.*)", "sys/fs/cgroup", "memory.max"),
    (r"^\d+:memory:/(.*)", "sys/fs/cgroup/memory", "memory.limit_in_bytes"),
]
_UNITS = ["MiB", "GiB", "TiB", "PiB", "EiB"]


def require_memory(needed_bytes: int, what: str, advice: str, *, free_bytes: float | None = None) -> None:
    """Refuses work that needs more memory than is free.

    Args:
        needed_bytes: What the work would take, beyond what the process holds now.
        what: The work, as the subject of the message.
        advice: What the user can do about it.
        free_bytes: The room on another device, such as a GPU. By default it is `free_memory()`.

    Raises:
        InputError: With both sizes, if the work does not fit.
    """
    free = free_memory() if free_bytes is None else free_bytes
    if needed_bytes > free:
        raise InputError(
            f"{what} needs at least {_size(needed_bytes)} of memory, and {_size(free)} is free; {advice}"
        )


def free_memory() -> float:
    """How many more bytes this process can take.

    Returns:
        On Linux, the least that the machine, a container or batch job, and `ulimit` leave. On macOS, the
        machine's memory. On Windows, where an allocation that is too large simply fails, infinity.
    """
    if sys.platform == "linux":
        return max(0, min(_linux_allowances()))
    if sys.platform == "win32":
        return math.inf
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _linux_allowances() -> Iterator[int]:
    import resource  # which Windows lacks

    machine = _sizes_in("proc/meminfo")
    process = _sizes_in("proc/self/status")
    yield machine["MemAvailable"] + machine["SwapFree"]
    for kind, used in [(resource.RLIMIT_AS, "VmSize"), (resource.RLIMIT_DATA, "VmData")]:
        limit, _ = resource.getrlimit(kind)
        if limit != resource.RLIM_INFINITY:
            yield limit - process[used]
    # A group's own figure of use counts cached files, which give way, so the process's is taken.
    for limit in _control_group_limits():
        yield limit - process["VmRSS"]


def _sizes_in(name: str) -> dict[str, int]:
    lines = re.findall(r"^(\w+):\s+(\d+) kB", (_ROOT / name).read_text(errors="replace"), re.MULTILINE)
    return {field: int(kibibytes) * 1024 for field, kibibytes in lines}


def _control_group_limits() -> Iterator[int]:
    """The limits on this process's groups, and on all groups above them."""
    memberships = _text_of(_ROOT / "proc/self/cgroup")
    for line, mount, file in _CONTROL_GROUPS:
        for group in map(Path, re.findall(line, memberships, re.MULTILINE)):
            limits = (_text_of(_ROOT / mount / folder / file) for folder in [group, *group.parents])
            yield from (int(limit) for limit in limits if limit.isdecimal())


def _text_of(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def _size(count: float) -> str:
    amount = count / 2**20
    for unit in _UNITS:
        if amount < 1024 or unit == _UNITS[-1]:
            break
        amount /= 1024
    return f"{amount:,.1f} {unit}"
