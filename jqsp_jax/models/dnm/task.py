"""DNM's side of the training loop."""

from dataclasses import dataclass, replace

import jax
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jqsp_jax.models.minibatch.task import PairData, PairTask
from jqsp_jax.nn.dnm.network import DnmNetwork
from jqsp_jax.nn.shard import Shard
from jqsp_jax.storage import Tree

_AUTHORS_INITIAL_ACCUMULATOR = 1e-8  # of Adagrad


@dataclass(frozen=True)
class DnmTask(PairTask[DnmNetwork]):
    """Trains with dropout, batch normalisation and Adagrad.

    Attributes:
        dropout: The dropout rate.
    """

    dropout: float

    def loss(
        self, variables: Tree, data: PairData, rows: Int[Array, " batch"], key: PRNGKeyArray, shard: Shard
    ) -> tuple[Float[Array, ""], Tree]:
        """Computes the mean error of the pairs in these rows, and the new batch statistics."""
        keep = 1 - self.dropout
        dropout = jax.random.bernoulli(key, keep, (len(rows), self.network.width)) / keep
        pairs = data.training.take(shard.take(rows))
        predicted, batch_stats = replace(self.network, axis=shard.axis).apply(
            variables,
            *data.inputs.arguments(pairs.user, pairs.service),
            shard.take(dropout),
            mutable=["batch_stats"],
        )
        return self._mean_error(predicted, pairs.target, shard), dict(batch_stats)

    def optimiser(self, steps: Int[Array, ""]) -> optax.GradientTransformation:
        """Returns Adagrad, for a fit of this many steps."""
        # The authors' loss is a sum over the batch. Ours is a mean, so its squared gradients are smaller.
        accumulator = _AUTHORS_INITIAL_ACCUMULATOR / self.batch_size**2
        return optax.adagrad(self._rates(steps), initial_accumulator_value=accumulator, eps=0.0)
