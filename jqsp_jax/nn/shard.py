"""One device's part of the work that `jax.pmap` divides."""

from dataclasses import dataclass
from typing import TypeVar

import jax
import jax.numpy as jnp

T = TypeVar("T")
_AXIS = "device"


@dataclass(frozen=True)
class Shard:
    """Lets the same code run on one device or on several.

    Every device gets all the inputs. It works on the part that `take` gives it, and combines its result
    with those of the others by `sum`, `mean` or `join`. On one device, each method returns its argument.

    Attributes:
        count: The number of devices. With more than one, call the methods inside `jax.pmap(..., axis)`.

    Examples:
        >>> import jax.numpy as jnp
        >>> from jqsp_jax.nn import Shard
        >>> def total(values, shard):
        ...     return shard.sum(shard.take(values).sum())
        >>> int(total(jnp.arange(5), Shard(1)))
        10
    """

    count: int = 1

    @property
    def axis(self) -> str | None:
        """The name of the `pmap` axis, as `flax.linen.BatchNorm` takes it. It is None on one device."""
        return _AXIS if self.count > 1 else None

    def take(self, rows: T) -> T:
        """Selects this device's part of the rows.

        Args:
            rows: An array, or a tree of arrays. Zeros are appended if the rows do not divide evenly.

        Returns:
            This device's slice of the first axis of every array.
        """
        if self.axis is None:
            return rows

        def slice_of(array: jax.Array) -> jax.Array:
            array = pad_to_multiple(array, self.count)
            size = len(array) // self.count
            return jax.lax.dynamic_slice_in_dim(array, jax.lax.axis_index(_AXIS) * size, size)

        return jax.tree.map(slice_of, rows)  # type: ignore[no-any-return]

    def sum(self, parts: T) -> T:
        """Adds up the results of all devices.

        Args:
            parts: This device's array, or tree of arrays.

        Returns:
            The sum, which is the same on every device.
        """
        return parts if self.axis is None else jax.lax.psum(parts, self.axis)

    def mean(self, parts: T) -> T:
        """Averages the results of all devices.

        Args:
            parts: This device's array, or tree of arrays.

        Returns:
            The mean, which is the same on every device.
        """
        return parts if self.axis is None else jax.lax.pmean(parts, self.axis)

    def join(self, rows: jax.Array, size: int) -> jax.Array:
        """Concatenates the slices of all devices, which undoes `take`.

        Args:
            rows: This device's slice.
            size: The number of rows before `take` added any padding.

        Returns:
            One array of `size` rows, which is the same on every device.
        """
        return rows if self.axis is None else jax.lax.all_gather(rows, self.axis, tiled=True)[:size]


ONE_DEVICE = Shard()


def pad_to_multiple(array: jax.Array, multiple: int) -> jax.Array:
    """Appends rows of zeros until the length of `array` is divisible by `multiple`."""
    missing = -len(array) % multiple
    return jnp.pad(array, [(0, missing)] + [(0, 0)] * (array.ndim - 1))
