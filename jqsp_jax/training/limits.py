"""Limits on a network's size that the training loop's own check of memory cannot see."""

from jqsp_jax.errors import InputError
from jqsp_jax.memory import free_memory, require_memory
from jqsp_jax.training.cluster import least_of_all

MOST_LAYERS = 64  # each is compiled on its own, and the defaults have two or three
_BYTES_PER_UNIT = 2 * 4096 * 4  # a layer's input and output, in float32, for a chunk of pairs


def require_depth(layers: int, setting: str) -> None:
    """Refuses more than `MOST_LAYERS` layers, and names the `setting` that asked for them."""
    if layers > MOST_LAYERS:
        raise InputError(f"setting {setting} asks for {layers:,} layers, and the most is {MOST_LAYERS}")


def require_breadth(**widths: int) -> None:
    """Refuses a layer that small batches could train, but that is too wide to predict with.

    Args:
        **widths: The width of each layer that a pair passes through, by the name of its setting.
    """
    setting = max(widths, key=widths.__getitem__)
    require_memory(
        widths[setting] * _BYTES_PER_UNIT,
        f"a layer {widths[setting]:,} wide",
        f"set a lower `{setting}`",
        free_bytes=least_of_all(free_memory()),
    )
