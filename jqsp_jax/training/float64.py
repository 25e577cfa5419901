"""Double precision for one call at a time."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

import jax

P = ParamSpec("P")
T = TypeVar("T")


def in_float64(function: Callable[P, T]) -> Callable[P, T]:
    """Runs `function` in float64, and leaves JAX's precision as it was.

    Results come back as NumPy arrays, since JAX would round its own to float32 outside the scope.
    """

    @wraps(function)
    def scoped(*arguments: P.args, **keywords: P.kwargs) -> T:
        with jax.enable_x64(True):
            result: T = jax.device_get(function(*arguments, **keywords))
        return result

    return scoped
