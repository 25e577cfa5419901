"""What the training loop needs to train on pairs: the data, the batches, the loss and the optimiser."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.scale import Scale
from jqsp_jax.core.splits import hold_out
from jqsp_jax.errors import InputError
from jqsp_jax.graph import padded, padded_size
from jqsp_jax.nn.losses import LOSSES, LossName
from jqsp_jax.nn.shard import ONE_DEVICE, Shard
from jqsp_jax.storage import Tree
from jqsp_jax.training.schedule import TrainingSchedule, cosine

Network = TypeVar("Network", bound=nn.Module)
_Rows = Int[Array | np.ndarray, " pair"]
_ScaledValues = Float[Array | np.ndarray, "pair attribute"]

_DEFAULT_BATCH = 512  # chosen by DNM's validation error, with its default number of epochs
_MAX_STEPS_PER_EPOCH = 200  # by default, because each step updates the whole embedding tables


class Inputs(Protocol):
    """What a network knows about the users and the services. It is a tree of arrays."""

    def arguments(self, user: _Rows, service: _Rows) -> Sequence[Any]:
        """Returns the arguments with which the network predicts these pairs."""


class Pairs(NamedTuple):
    """Pairs and their scaled values. A value that was not measured is NaN, and so is all padding."""

    user: _Rows
    service: _Rows
    target: _ScaledValues

    @classmethod
    def of(cls, data: Measurements, scale: Scale) -> "Pairs":
        """Scales the pairs, and pads them so that data of a similar size shares its compiled programs."""
        size = padded_size(len(data))
        target = scale.transform(data.values).astype(np.float32)
        return cls(padded(data.user, size), padded(data.service, size), padded(target, size, np.nan))

    def take(self, rows: _Rows) -> "Pairs":
        """Returns the pairs in these rows."""
        return Pairs(*(column[rows] for column in self))


class PairData(NamedTuple):
    """The arrays that a `PairTask` reads.

    Attributes:
        inputs: The model's `Inputs`.
        training: The training pairs.
        validation: The validation pairs.
        pair_count: The number of training pairs, without padding.
    """

    inputs: Any
    training: Pairs
    validation: Pairs
    pair_count: int


def prepare(
    data: Measurements, validation: float, seed: int, inputs_of: Callable[[Measurements], Inputs]
) -> tuple[PairData, Scale]:
    """Holds out validation pairs, and scales the values.

    Each attribute is divided by its mean, so that all count equally in the loss, whatever their units.

    Args:
        data: The measurements.
        validation: The fraction of the pairs to hold out.
        seed: The source of that choice.
        inputs_of: Makes the network's inputs from the training pairs.

    Returns:
        The task's data, and the scale of its targets.
    """
    held_out = hold_out(data, validation, seed)
    training = data.take(~held_out)
    mean = np.nanmean(data.values, axis=0)
    scale = Scale.of(data.values, unit=np.where(mean > 0, mean, 1.0))
    pairs = Pairs.of(training, scale), Pairs.of(data.take(held_out), scale)
    return PairData(inputs_of(training), *pairs, len(training)), scale


def batch_size(given: int | None, pair_count: int, devices: int, least_steps: int) -> int:
    """Chooses the number of pairs in a step.

    Args:
        given: The setting, or None for the default.
        pair_count: The number of training pairs, with their padding.
        devices: The number of devices, among which the batch must divide.
        least_steps: The fewest steps in an epoch, so that a small table still gets enough of them.
    """
    default = _DEFAULT_BATCH * math.ceil(pair_count / (_DEFAULT_BATCH * _MAX_STEPS_PER_EPOCH))
    largest = pair_count // least_steps
    size = min(given or default, max(devices, largest - largest % devices))
    if size % devices:
        raise InputError(f"a batch of {size} does not divide among {devices} devices; set `batch`")
    return size


@dataclass(frozen=True)
class PairTask(Generic[Network]):
    """A network's side of the training loop. A round is one epoch.

    Attributes:
        network: The network to train. It returns the shape (pair, attribute).
        batch_size: The number of pairs in a step.
        error: The name of the loss.
        learning_rate: The learning rate at the start.
        cosine_decay: Whether the learning rate decays to 0. Otherwise it is constant.
    """

    network: Network
    batch_size: int
    error: LossName
    learning_rate: float
    cosine_decay: bool

    def schedule(self, data: PairData, epochs: int) -> TrainingSchedule:
        """Returns the schedule that validates after every epoch."""
        steps = len(data.training.user) // self.batch_size
        return TrainingSchedule(epochs, validations=epochs, steps_per_round=steps)

    def initialise(self, key: PRNGKeyArray, data: PairData) -> Tree:
        """Draws the initial weights."""
        arguments = data.inputs.arguments(data.training.user[:1], data.training.service[:1])
        return dict(self.network.init(key, *arguments))

    def sample(
        self, key: PRNGKeyArray, data: PairData, shard: Shard
    ) -> tuple[PairData, Int[Array, "step batch"]]:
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
        self, variables: Tree, data: PairData, rows: Int[Array, " batch"], key: PRNGKeyArray, shard: Shard
    ) -> tuple[Float[Array, ""], Tree]:
        """Computes the mean error of the pairs in these rows."""
        return self._error_of(variables, data.inputs, data.training.take(shard.take(rows)), shard), {}

    def validate(self, variables: Tree, data: PairData) -> Float[Array, ""]:
        """Computes the mean error of the validation pairs."""
        return self._error_of(variables, data.inputs, data.validation, ONE_DEVICE)

    def optimiser(self, steps: Int[Array, ""]) -> optax.GradientTransformation:
        """Returns Adam, for a fit of this many steps."""
        return optax.adam(self._rates(steps))

    def _rates(self, steps: Int[Array, ""]) -> optax.Schedule:
        return cosine(self.learning_rate, steps, floor=0.0 if self.cosine_decay else 1.0)

    def _error_of(self, variables: Tree, inputs: Inputs, pairs: Pairs, shard: Shard) -> Float[Array, ""]:
        predicted = self.network.apply(variables, *inputs.arguments(pairs.user, pairs.service))
        return self._mean_error(jnp.asarray(predicted), pairs.target, shard)

    def _mean_error(self, predicted: _ScaledValues, target: _ScaledValues, shard: Shard) -> Float[Array, ""]:
        measured = ~jnp.isnan(target)
        # The gaps are filled first, because a NaN that is masked only afterwards still reaches the gradient.
        errors = LOSSES[self.error](jnp.subtract(predicted, jnp.nan_to_num(target)))
        total, count = shard.sum((errors.sum(where=measured), measured.sum()))
        return total / count
