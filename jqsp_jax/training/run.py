"""What goes into a fit besides data and settings, and what comes out. This file does not import JAX."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from jqsp_jax.core.seeds import check_seed
from jqsp_jax.errors import check_count
from jqsp_jax.storage import Tree
from jqsp_jax.training.checkpoint import Checkpoint

History = list[dict[str, float]]
"""One entry per validation, with `step`, `loss` and `validation`."""


def _ignore_progress(done: float, entry: dict[str, float]) -> None:
    """The default progress callback, which does nothing.

    Args:
        done: The fraction of training that is done.
        entry: The newest entry of the history.
    """


@dataclass(frozen=True)
class Run:
    """The options of one fit, which `jq.fit` passes to a predictor's `fit` method.

    Attributes:
        seed: The source of all randomness.
        devices: How many devices share each training step.
        progress: A callback for each validation. It gets the fraction of training that is done, and the
            newest entry of the history.
        checkpoint: Where the training loop keeps its progress, if the fit was given a checkpoint file.

    Raises:
        InputError: If the seed is not between 0 and 2**31 - 1, or if `devices` is below 1.

    Examples:
        >>> import jqsp_jax as jq
        >>> run = jq.Run(seed=7, progress=lambda done, entry: print(f"{done:.0%}", entry))
        >>> run.progress(0.5, {"step": 100})
        50% {'step': 100}
    """

    seed: int = 0
    devices: int = 1
    progress: Callable[[float, dict[str, float]], None] = _ignore_progress
    checkpoint: Checkpoint | None = None

    def __post_init__(self) -> None:
        check_seed(self.seed)
        check_count("devices", self.devices)

    def part(self, number: int, count: int) -> "Run":
        """Makes the options for one of several fits that run one after another.

        Args:
            number: The position of this fit, from 0.
            count: The number of fits.

        Returns:
            The same options, with a callback that reports the progress of all the fits together, and
            with a place of its own in any checkpoint.
        """
        return replace(
            self,
            progress=lambda done, entry: self.progress((number + done) / count, entry),
            checkpoint=self.checkpoint and self.checkpoint.of_part(number),
        )


@dataclass(frozen=True)
class Fit:
    """What a predictor's `fit` method returns.

    Attributes:
        state: What the predictor learned. It is saved as it is, so it may hold only dicts, lists, arrays
            and JSON values. The predictor's other methods get it back.
        history: One entry per validation, with `step`, `loss` and `validation`. It may be empty.

    Examples:
        >>> import numpy as np
        >>> import jqsp_jax as jq
        >>> fit = jq.Fit({"median": np.array([0.3, 14.0])})
        >>> fit.state["median"].tolist(), fit.history
        ([0.3, 14.0], [])
    """

    state: Tree
    history: History = field(default_factory=list)
