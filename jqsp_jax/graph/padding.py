"""Padding arrays to a few fixed sizes, because JAX compiles a function again for each new shape."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

_SMALLEST_STEP = 64
_SIZES_PER_DOUBLING = 16  # so padding adds less than a sixteenth to a large array
_SPARE_NODES = 8


def padded_size(size: int) -> int:
    """Rounds a length up to one of sixteen sizes per doubling, each a multiple of 64.

    Args:
        size: The number of real rows.

    Returns:
        The number of rows to allocate, which is at least 64.

    Examples:
        >>> from jqsp_jax.graph import padded_size
        >>> [padded_size(size) for size in (0, 65, 100_000)]
        [64, 128, 102400]
    """
    power_of_two_below = 2 ** int(size).bit_length() // 2
    step = max(_SMALLEST_STEP, power_of_two_below // _SIZES_PER_DOUBLING)
    return max(1, math.ceil(size / step)) * step


def room_for_nodes(count: int) -> int:
    """The number of rows to allocate for a table of nodes, so that a few newcomers always fit in."""
    return padded_size(count + _SPARE_NODES)


def padded(rows: np.ndarray, size: int, fill: float = 0) -> np.ndarray:
    """Lengthens an array along its first axis.

    Args:
        rows: The array.
        size: The new length.
        fill: The value of the added rows.

    Returns:
        A new array of `size` rows, which starts with `rows`.

    Raises:
        ValueError: If `size` is less than the present length.

    Examples:
        >>> import numpy as np
        >>> from jqsp_jax.graph import padded
        >>> padded(np.array([7, 8]), 4, fill=-1).tolist()
        [7, 8, -1, -1]
    """
    # `numpy.pad` takes ten times as long on a small array.
    return np.concatenate([rows, np.full((size - len(rows), *rows.shape[1:]), fill, rows.dtype)])


def in_chunks(
    function: Callable[..., Any], *columns: np.ndarray | jax.Array, size: int = 4096, threads: int = 1
) -> Any:
    """Applies a function to any number of rows, in chunks of one size.

    The last chunk is padded with zeros. That bounds memory, compiles a jitted function only once, and keeps
    a row's result independent of the number of rows around it.

    Args:
        function: Takes one chunk of each column. Returns an array, or a tree of arrays, with a row per row.
        *columns: Arrays of equal length.
        size: The number of rows in a chunk.
        threads: How many chunks run at once, since one chunk is too small to fill a CPU. With more than
            one thread, `function` does not see JAX settings that were made by a context manager.

    Returns:
        The results of all real rows, as NumPy arrays in the structure that `function` returns.

    Examples:
        >>> import numpy as np
        >>> from jqsp_jax.graph import in_chunks
        >>> in_chunks(np.add, np.arange(5), np.full(5, 10), size=2).tolist()
        [10, 11, 12, 13, 14]
    """
    total = len(columns[0])

    def on_chunk(start: int) -> Any:
        chunk = [padded(np.asarray(column[start : start + size]), size) for column in columns]
        return jax.device_get(function(*chunk))

    starts = range(0, max(total, 1), size)  # even no rows need one call, which gives the result's shape
    if threads > 1 and len(starts) > 1:
        with ThreadPoolExecutor(threads) as pool:
            results = list(pool.map(on_chunk, starts))
    else:
        results = [on_chunk(start) for start in starts]
    return jax.tree.map(lambda *chunks: np.concatenate(chunks)[:total], *results)
