"""What goes into a fit besides data and settings, and what comes out. Free of JAX."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from jqsp_jax.errors import InputError
from jqsp_jax.storage import Tree

History = list[dict[str, float]]
"""One entry per validation, with `step`, `loss` and `validation`."""


@dataclass(frozen=True)
class Run:
    """How to carry out one fit.

    Attributes:
        seed: The source of all randomness.
        devices: How many devices share each training step.
        progress: Called after each validation with the share done and the newest history entry.
    """

    seed: int = 0
    devices: int = 1
    progress: Callable[[float, dict[str, float]], None] = lambda done, entry: None

    def __post_init__(self) -> None:
        if not 0 <= self.seed < 2**31:
            raise InputError(f"the seed must lie between 0 and {2**31 - 1}, not {self.seed}")
        if self.devices < 1:
            raise InputError(f"devices must be 1 or more, not {self.devices}")

    def part(self, number: int, count: int) -> "Run":
        """The run for one of `count` fits that take turns, so that progress covers them all."""
        return replace(self, progress=lambda done, entry: self.progress((number + done) / count, entry))


@dataclass(frozen=True)
class Fit:
    """What a predictor learned. `state` is saved as it is, so its leaves are arrays or JSON values."""

    state: Tree
    history: History = field(default_factory=list)
