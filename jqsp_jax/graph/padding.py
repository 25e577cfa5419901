"""Running one compiled program over any number of rows."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from jqsp_jax.graph.build import padded


def in_chunks(function: Callable[..., Any], *columns: np.ndarray, size: int = 4096, threads: int = 1) -> Any:
    """`function` of the rows of `columns`, `size` at a time, as NumPy arrays.

    Every chunk is padded with zeros to the same size. That bounds memory, compiles once, and keeps a
    row's result independent of the rows around it. A chunk is too small to fill a CPU, so `threads` may
    run several at once; they do not see JAX settings made by a context manager.
    """
    total = len(columns[0])

    def on_chunk(start: int) -> Any:
        return jax.device_get(function(*(padded(column[start : start + size], size) for column in columns)))

    starts = range(0, max(total, 1), size)
    with ThreadPoolExecutor(threads) as pool:
        parts = list((pool.map if threads > 1 else map)(on_chunk, starts))
    return jax.tree.map(lambda *chunks: np.concatenate(chunks)[:total], *parts)
