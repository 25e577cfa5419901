"""DNM's settings, its fit and its scorer.

The state has three keys:

- "vocabulary": the values of each field of each side; see `jqsp_jax.models.minibatch.fields`.
- "scale": the `Scale` of the attributes.
- "variables": the network's Flax variables.
"""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Gt

from jqsp_jax.core.column_names import SIDES, Side
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.models.dnm.task import DnmTask
from jqsp_jax.models.interface import Scorer
from jqsp_jax.models.minibatch.fields import Codes, FieldName, ValuesByField, learn_vocabularies, table_rows
from jqsp_jax.models.minibatch.scoring import network_scorer
from jqsp_jax.models.minibatch.task import batch_size, prepare
from jqsp_jax.nn.dnm.network import DnmNetwork
from jqsp_jax.nn.losses import LossName
from jqsp_jax.settings import Fraction, Positive, Settings, Size
from jqsp_jax.storage import Tree
from jqsp_jax.training.limits import require_width
from jqsp_jax.training.loop import train
from jqsp_jax.training.run import Fit, Run

_MIN_STEPS_PER_EPOCH = 4
_AUTHORS_FIELDS: dict[Side, tuple[FieldName, ...]] = {
    "user": ("id", "country", "system", "subnet", "position"),
    "service": ("id", "country", "system", "subnet", "ip", "position"),
}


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
        context: Whether to read the context. Without it, the network gets only the ids, as JQSP does.
    """

    width: Size = 64
    shared: Size = 128
    head: Size = 64
    dropout: Fraction = 0.2
    loss: LossName = "absolute"
    rate: Positive = 0.05
    decay: bool = True
    batch: Annotated[int, Gt(0)] | None = None
    epochs: Size = 60
    validation: Annotated[Fraction, Gt(0)] = 0.05
    context: bool = True

    @property
    def uses_context(self) -> bool:
        """Tells the benchmark whether to give this model the context tables."""
        return self.context

    def fit(self, data: Measurements, run: Run) -> Fit:
        """Trains the network, and keeps the weights of the epoch with the lowest validation error."""
        require_width(width=self.width, shared=self.shared, head=self.head)
        vocabulary: Tree = {side: self._vocabularies(data, side) for side in SIDES}
        pairs, scale = prepare(data, self.validation, run.seed, lambda _: Codes.of(data, vocabulary))
        task = DnmTask(
            network=self._network(vocabulary, len(data.attributes)),
            batch_size=batch_size(self.batch, len(pairs.training.user), run.devices, _MIN_STEPS_PER_EPOCH),
            error=self.loss,
            learning_rate=self.rate,
            cosine_decay=self.decay,
            dropout=self.dropout,
        )
        fit = train(task, pairs, task.schedule(pairs, self.epochs), run)
        return Fit({"vocabulary": vocabulary, "scale": scale._asdict(), "variables": fit.state}, fit.history)

    def scorer(self, state: Tree, data: Measurements) -> Scorer:
        """Returns the function that predicts pairs, within the range of the training values."""
        network = self._network(state["vocabulary"], len(data.attributes))
        return network_scorer(network, state, Codes.of(data, state["vocabulary"]))

    def _vocabularies(self, data: Measurements, side: Side) -> ValuesByField:
        """A field that is blank for every node is left out."""
        vocabularies = learn_vocabularies(data.nodes(side), _AUTHORS_FIELDS[side] if self.context else ["id"])
        return {field: values for field, values in vocabularies.items() if values}

    def _network(self, vocabulary: Tree, attributes: int) -> DnmNetwork:
        return DnmNetwork(
            user_codes=table_rows(vocabulary["user"]),
            service_codes=table_rows(vocabulary["service"]),
            attributes=attributes,
            width=self.width,
            shared=self.shared,
            head=self.head,
        )
