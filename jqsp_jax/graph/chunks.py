"""Running one compiled program over any number of rows."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jqsp_jax.graph.qos import padded


def in_chunks(function: Callable[..., Any], *columns: np.ndarray, size: int = 4096) -> Any:
    """`function` of the rows of `columns`, `size` at a time, as NumPy arrays.

    Every chunk is padded with zeros to the same size. That bounds memory, compiles once, and keeps a
    row's result independent of the rows around it.
    """
    total = len(columns[0])
    parts = [
        function(*(padded(column[start : start + size], size) for column in columns))
        for start in range(0, max(total, 1), size)
    ]
    return jax.tree.map(lambda *chunks: np.concatenate(chunks)[:total], *parts)
