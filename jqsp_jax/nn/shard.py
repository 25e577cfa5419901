"""One device's share of work that `jax.pmap` divides."""

from dataclasses import dataclass
from typing import TypeVar

import jax
import jax.numpy as jnp

T = TypeVar("T")


@dataclass(frozen=True)
class Shard:
    """Lets one piece of code run on any number of devices. On one, each method is the identity."""

    count: int = 1

    @property
    def axis(self) -> str | None:
        """The `pmap` axis, as `flax.linen.BatchNorm` takes it."""
        return "device" if self.count > 1 else None

    def take(self, rows: T) -> T:
        """This device's slice of the first axis of every leaf. Uneven slices are filled with zeros."""
        if self.axis is None:
            return rows

        def slice_of(x: jax.Array) -> jax.Array:
            x = jnp.pad(x, [(0, -len(x) % self.count)] + [(0, 0)] * (x.ndim - 1))
            size = len(x) // self.count
            return jax.lax.dynamic_slice_in_dim(x, jax.lax.axis_index("device") * size, size)

        return jax.tree.map(slice_of, rows)  # type: ignore[no-any-return]

    def sum(self, parts: T) -> T:
        """The sum over devices."""
        return parts if self.axis is None else jax.lax.psum(parts, self.axis)

    def mean(self, parts: T) -> T:
        """The mean over devices."""
        return parts if self.axis is None else jax.lax.pmean(parts, self.axis)

    def join(self, rows: jax.Array, size: int) -> jax.Array:
        """Undoes `take`: the slices of all devices as one array of `size` rows."""
        return rows if self.axis is None else jax.lax.all_gather(rows, self.axis, tiled=True)[:size]


ONE_DEVICE = Shard()
