"""What the training loop needs to train DNM: the data, the batches, the loss and the optimiser."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.scale import Scale
from jqsp_jax.graph import padded, padded_size
from jqsp_jax.nn.dnm.network import DnmNetwork
from jqsp_jax.nn.shard import ONE_DEVICE, Shard
from jqsp_jax.storage import Tree
from jqsp_jax.training.schedule import cosine

_ScaledValues = Float[Array | np.ndarray, "pair attribute"]
_AUTHORS_INITIAL_ACCUMULATOR = 1e-8  # of Adagrad


class DnmPairs(NamedTuple):
    """Pairs and their scaled values. A value that was not measured is NaN, and so is all padding."""

    user: Int[Array | np.ndarray, " pair"]
    service: Int[Array | np.ndarray, " pair"]
    target: _ScaledValues

    @classmethod
    def of(cls, data: Measurements, scale: Scale) -> "DnmPairs":
        """Scales the pairs, and pads them so that data of a similar size shares its compiled programs."""
        size = padded_size(len(data))
        target = scale.transform(data.values).astype(np.float32)
        return cls(padded(data.user, size), padded(data.service, size), padded(target, size, np.nan))


class DnmData(NamedTuple):
    """The arrays that `DnmTask` reads.

    Attributes:
        users: The codes of each user's fields.
        services: The codes of each service's fields.
        training: The training pairs.
        validation: The validation pairs.
        pair_count: The number of training pairs, without padding.
    """

    users: Int[Array | np.ndarray, "user user_field"]
    services: Int[Array | np.ndarray, "service service_field"]
    training: DnmPairs
    validation: DnmPairs
    pair_count: int


@dataclass(frozen=True)
class DnmTask:
    """DNM's side of the training loop. A round is one epoch.

    Attributes:
        network: The network to train.
        batch_size: The number of pairs in a step.
        dropout: The dropout rate.
        squared_error: Whether to minimise the squared error, and not the absolute error.
        learning_rate: Adagrad's learning rate, at the start.
        cosine_decay: Whether the learning rate decays to 0. Otherwise it is constant.
    """

    network: DnmNetwork
    batch_size: int
    dropout: float
    squared_error: bool
    learning_rate: float
    cosine_decay: bool

    def initialise(self, key: PRNGKeyArray, data: DnmData) -> Tree:
        """Draws the initial weights."""
        return dict(self.network.init(key, data.users[:1], data.services[:1]))

    def sample(
        self, key: PRNGKeyArray, data: DnmData, shard: Shard
    ) -> tuple[DnmData, Int[Array, "step batch"]]:
        """Shuffles the training pairs, and cuts their rows into whole batches."""
        size = len(data.training.user)
        order_key, substitute_key = jax.random.split(key)
        order = jax.random.permutation(order_key, size)
        # Padding would distort batch normalisation, so its places go to real pairs drawn at random.
        substitutes = jax.random.randint(substitute_key, (size,), 0, data.pair_count)
        order = jnp.where(order < data.pair_count, order, substitutes)
        steps = size // self.batch_size
        return data, order[: steps * self.batch_size].reshape(steps, self.batch_size)

    def loss(
        self, variables: Tree, data: DnmData, rows: Int[Array, " batch"], key: PRNGKeyArray, shard: Shard
    ) -> tuple[Float[Array, ""], Tree]:
        """Computes the mean error of the pairs in these rows, and the new batch statistics."""
        keep = 1 - self.dropout
        dropout = jax.random.bernoulli(key, keep, (len(rows), self.network.width)) / keep
        own_rows = shard.take(rows)
        pairs = DnmPairs(*(column[own_rows] for column in data.training))
        predicted, batch_stats = replace(self.network, axis=shard.axis).apply(
            variables,
            data.users[pairs.user],
            data.services[pairs.service],
            shard.take(dropout),
            mutable=["batch_stats"],
        )
        return self._mean_error(predicted, pairs.target, shard), dict(batch_stats)

    def validate(self, variables: Tree, data: DnmData) -> Float[Array, ""]:
        """Computes the mean error of the validation pairs."""
        pairs = data.validation
        predicted = self.network.apply(variables, data.users[pairs.user], data.services[pairs.service])
        return self._mean_error(jnp.asarray(predicted), pairs.target, ONE_DEVICE)

    def optimiser(self, steps: Int[Array, ""]) -> optax.GradientTransformation:
        """Returns Adagrad, for a fit of this many steps."""
        schedule = cosine(self.learning_rate, steps, floor=0.0 if self.cosine_decay else 1.0)
        # The authors' loss is a sum over the batch. Ours is a mean, so its squared gradients are smaller.
        accumulator = _AUTHORS_INITIAL_ACCUMULATOR / self.batch_size**2
        return optax.adagrad(schedule, initial_accumulator_value=accumulator, eps=0.0)

    def _mean_error(self, predicted: _ScaledValues, target: _ScaledValues, shard: Shard) -> Float[Array, ""]:
        measured = ~jnp.isnan(target)
        # The gaps are filled first, because a NaN that is masked only afterwards still reaches the gradient.
        errors = jnp.abs(predicted - jnp.nan_to_num(target))
        if self.squared_error:
            errors = errors**2
        total, count = shard.sum((errors.sum(where=measured), measured.sum()))
        return total / count
