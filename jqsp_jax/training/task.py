"""What a model gives to the training loop.

Training goes in rounds. A task's sampler prepares a round, such as one shuffled epoch or one choice of
hidden edges, and cuts it into batches. Each batch is one step of the optimiser.
"""

from collections.abc import Hashable
from typing import Any, Protocol

import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jqsp_jax.nn.shard import Shard
from jqsp_jax.storage import Tree


class Task(Hashable, Protocol):
    """How to train one model: five pure functions of `data`, which is any tree of arrays.

    A task is a frozen dataclass that holds no arrays. Equal tasks share their compiled programs.
    """

    def initialise(self, key: PRNGKeyArray, data: Any) -> Tree:
        """Returns the initial Flax variables: "params", and any mutable collections such as "batch_stats"."""

    def sample(self, key: PRNGKeyArray, data: Any, shard: Shard) -> tuple[Any, Any]:
        """Prepares one round. Returns what its steps share, and its batches, stacked along the first axis.

        Devices may divide this work, but each must end with the whole result.
        """

    def loss(
        self, variables: Tree, shared: Any, batch: Any, key: PRNGKeyArray, shard: Shard
    ) -> tuple[Float[Array, ""], Tree]:
        """Returns the loss of the whole batch, and the new mutable collections.

        Each device gets the same arguments, works on `shard.take(...)`, and combines its result with the
        others by `shard.sum(...)`.
        """

    def validate(self, variables: Tree, data: Any) -> Float[Array, ""]:
        """Returns the error on the validation pairs. Lower is better."""

    def optimiser(self, steps: Int[Array, ""]) -> optax.GradientTransformation:
        """Returns the optimiser for a fit of this many steps."""
