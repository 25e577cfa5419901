"""Clocks that the speed and scale scripts share."""

import os
import subprocess
import sys
from time import perf_counter
from typing import NamedTuple


class Process(NamedTuple):
    seconds: float
    gib: float
    output: str


def process(*arguments, cache):
    """Runs Python with these arguments and this compile cache; gives its wall time and peak memory."""
    caching = {"JAX_COMPILATION_CACHE_DIR": str(cache), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    start, command = perf_counter(), [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | caching) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    return Process(perf_counter() - start, usage.ru_maxrss / 2**20, output.strip())


def call(function, repeats=1):
    """The median wall time of `function()`, and its last result."""
    seconds = []
    for _ in range(repeats):
        start = perf_counter()
        result = function()
        seconds.append(perf_counter() - start)
    return sorted(seconds)[repeats // 2], result
