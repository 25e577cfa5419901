"""DNM's settings, its fit and its scorer.

The state has three keys:

- "vocabulary": the values of each field of each side; see `inputs`.
- "scale": the `Scale` of the attributes.
- "variables": the network's Flax variables.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Annotated, ClassVar, Literal

import jax
import jax.numpy as jnp
import numpy as np
from annotated_types import Gt
from jaxtyping import Array, Float, Int

from jqsp_jax.core.column_names import SIDES
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.scale import Scale
from jqsp_jax.core.splits import hold_out
from jqsp_jax.errors import InputError
from jqsp_jax.graph import in_chunks
from jqsp_jax.models.dnm.inputs import encode_nodes, learn_vocabularies, table_rows
from jqsp_jax.models.dnm.task import DnmData, DnmPairs, DnmTask
from jqsp_jax.models.interface import Rows, Scorer, Values
from jqsp_jax.nn.dnm.network import DnmNetwork
from jqsp_jax.settings import Fraction, Positive, Settings, Size
from jqsp_jax.storage import Tree
from jqsp_jax.training.limits import require_width
from jqsp_jax.training.loop import train
from jqsp_jax.training.run import Fit, Run
from jqsp_jax.training.schedule import TrainingSchedule

_DEFAULT_BATCH = 512  # chosen by validation error, with the default number of epochs
_MIN_STEPS_PER_EPOCH = 4  # so that a small table still gets enough steps
_MAX_STEPS_PER_EPOCH = 200  # by default, because each step updates the whole embedding tables


@dataclass(frozen=True)
class Dnm(Settings):
    """Predicts all attributes together from the id, country, AS, subnet and position, and a service's IP.

    The authors' own schedule is `batch=256, epochs=200, decay=False`.

    Attributes:
        width: The embedding dimension.
        shared: The width of the layer that all attributes share.
        head: The width of each attribute's hidden layer.
        dropout: The dropout rate, for the interaction of user and service.
        loss: The error that training minimises, on values divided by their attribute's mean.
        rate: Adagrad's learning rate.
        decay: Whether the learning rate decays to 0 along a cosine.
        batch: The number of pairs in a step. By default 512, or more if an epoch would take over 200 steps.
            It is never more than about a quarter of the pairs.
        epochs: The number of passes over the training pairs.
        validation: The fraction of the pairs that is held out to choose the epoch.
    """

    width: Size = 64
    shared: Size = 128
    head: Size = 64
    dropout: Fraction = 0.2
    loss: Literal["absolute", "squared"] = "absolute"
    rate: Positive = 0.05
    decay: bool = True
    batch: Annotated[int, Gt(0)] | None = None
    epochs: Size = 60
    validation: Annotated[Fraction, Gt(0)] = 0.05

    uses_context: ClassVar[bool] = True

    def fit(self, data: Measurements, run: Run) -> Fit:
        """Trains the network, and keeps the weights of the epoch with the lowest validation error."""
        require_width(width=self.width, shared=self.shared, head=self.head)
        held_out = hold_out(data, self.validation, run.seed)
        vocabulary: Tree = {side: learn_vocabularies(data.nodes(side), side) for side in SIDES}
        scale = _scale_by_mean(data.values)
        task_data = DnmData(
            users=encode_nodes(data.users, "user", vocabulary["user"]),
            services=encode_nodes(data.services, "service", vocabulary["service"]),
            training=DnmPairs.of(data.take(~held_out), scale),
            validation=DnmPairs.of(data.take(held_out), scale),
            pair_count=int((~held_out).sum()),
        )
        padded_count = len(task_data.training.user)
        task = DnmTask(
            network=self._network(vocabulary, scale),
            batch_size=self._batch_size(padded_count, run.devices),
            dropout=self.dropout,
            squared_error=self.loss == "squared",
            learning_rate=self.rate,
            cosine_decay=self.decay,
        )
        steps = padded_count // task.batch_size
        schedule = TrainingSchedule(self.epochs, validations=self.epochs, steps_per_round=steps)

        fit = train(task, task_data, schedule, run)
        return Fit({"vocabulary": vocabulary, "scale": scale._asdict(), "variables": fit.state}, fit.history)

    def scorer(self, state: Tree, data: Measurements) -> Scorer:
        """Returns the function that predicts pairs, within the range of the training values."""
        vocabulary = state["vocabulary"]
        scale = Scale(**state["scale"])
        users = encode_nodes(data.users, "user", vocabulary["user"])
        services = encode_nodes(data.services, "service", vocabulary["service"])
        apply = partial(_apply_network, self._network(vocabulary, scale), jax.device_put(state["variables"]))

        def score(user: Rows, service: Rows) -> Values:
            scaled = in_chunks(apply, users[user], services[service])
            return scale.clip(scale.inverse(scaled))

        return score

    def _network(self, vocabulary: Tree, scale: Scale) -> DnmNetwork:
        return DnmNetwork(
            user_codes=table_rows(vocabulary["user"]),
            service_codes=table_rows(vocabulary["service"]),
            attributes=len(scale.unit),
            width=self.width,
            shared=self.shared,
            head=self.head,
        )

    def _batch_size(self, pair_count: int, devices: int) -> int:
        default = _DEFAULT_BATCH * math.ceil(pair_count / (_DEFAULT_BATCH * _MAX_STEPS_PER_EPOCH))
        largest = pair_count // _MIN_STEPS_PER_EPOCH
        size = min(self.batch or default, max(devices, largest - largest % devices))
        if size % devices:
            raise InputError(f"a batch of {size} does not divide among {devices} devices; set `batch`")
        return size


def _scale_by_mean(values: Values) -> Scale:
    """Divides each attribute by its mean, so that all count equally in the loss, whatever their units."""
    mean = np.nanmean(values, axis=0)
    return Scale.of(values, unit=np.where(mean > 0, mean, 1.0))


@partial(jax.jit, static_argnames="network")
def _apply_network(
    network: DnmNetwork,
    variables: Tree,
    user: Int[Array, "pair user_field"],
    service: Int[Array, "pair service_field"],
) -> Float[Array, "pair attribute"]:
    return jnp.asarray(network.apply(variables, user, service))
