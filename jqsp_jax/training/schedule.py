"""How long to train, and how the learning rate changes along the way."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from jqsp_jax.errors import InputError
from jqsp_jax.settings import LARGEST_SIZE

_GROWTH = 1.75  # two steps of growth make a fit about three times as long


@dataclass(frozen=True)
class TrainingSchedule:
    """How long to train, and which weights to keep.

    Attributes:
        rounds: The planned number of rounds. `task.py` says what a round is.
        validations: How many times to validate in those rounds, at even intervals.
        patience: Training stops early after this many validations with no new best. With None, or
            without `keep_best`, every round runs.
        averaging: The decay, per step, of the moving average of the weights. That average is what is
            validated and kept. With 0 it equals the newest weights.
        keep_best: Whether to keep the weights of the best validation. Otherwise those of the last are kept.
        steps_per_round: How many batches the task cuts a round into. It serves only to check the length.
        stretch: How many times longer than planned a fit may become, while its validation error still falls
            fast. The learning rate then follows the longer plan.
        least_gain: What counts as fast: the fall of that error over the second half of the steps so far.

    Raises:
        InputError: If there are more steps than JAX can count.
    """

    rounds: int
    validations: int = 20
    patience: int | None = None
    averaging: float = 0.0
    keep_best: bool = True
    steps_per_round: int = 1
    stretch: float = 1.0
    least_gain: float = 0.0

    def __post_init__(self) -> None:
        steps = self.most_rounds * self.steps_per_round
        if steps > LARGEST_SIZE:
            raise InputError(
                f"training would take {steps:,} steps, and the most is {LARGEST_SIZE:,}; "
                "set fewer `steps`, `epochs` or `passes`"
            )

    @property
    def most_rounds(self) -> int:
        """The length of a fit that is stretched as far as it may be."""
        return round(self.rounds * self.stretch)

    def planned_after(self, done: int, planned: int, errors: Sequence[float]) -> int:
        """The new plan, in rounds, after `done` of `planned` rounds have given these validation errors.

        The plan grows only near its middle. Later, the error falls because the learning rate does.
        """
        is_at_the_middle = planned <= 2 * done and 2 * done * (len(errors) - 1) < planned * len(errors)
        if is_at_the_middle and errors[(len(errors) - 1) // 2] - errors[-1] > self.least_gain:
            return min(self.most_rounds, math.ceil(_GROWTH * planned))
        return planned


def cosine(peak: float, steps: ArrayLike, warm_up: float = 0.0, floor: float = 0.0) -> optax.Schedule:
    """A learning rate with a linear warm-up and a cosine decay.

    Unlike optax's schedules it takes a traced length, so a fit of another length compiles nothing.

    Args:
        peak: The learning rate that the warm-up and the decay multiply.
        steps: The length of training.
        warm_up: The fraction of the steps over which the rate rises.
        floor: The final rate, as a fraction of `peak`.
    """

    def rate(step: ArrayLike) -> ArrayLike:
        rise = jnp.minimum(1.0, (step + 1) / (warm_up * steps + 1))
        fall = (1 + jnp.cos(jnp.pi * jnp.minimum(1.0, step / steps))) / 2
        return peak * rise * (floor + (1 - floor) * fall)

    return rate
