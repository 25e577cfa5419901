"""LDCF's settings, its fit and its scorer.

The state has two keys:

- "vocabulary": the values of each field of each side; see `jqsp_jax.models.minibatch.fields`.
- "networks": for each attribute, its "scale" and its network's Flax "variables".
"""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Gt

from jqsp_jax.core.column_names import SIDES
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.models.interface import Scorer
from jqsp_jax.models.minibatch.fields import Codes, FieldName, learn_vocabularies, table_rows
from jqsp_jax.models.minibatch.scoring import network_scorer
from jqsp_jax.models.minibatch.task import PairTask, batch_size, prepare
from jqsp_jax.models.separately import fit_separately
from jqsp_jax.nn.ldcf.network import LdcfNetwork
from jqsp_jax.nn.losses import LossName
from jqsp_jax.settings import Fraction, Positive, Settings, Size
from jqsp_jax.storage import Tree
from jqsp_jax.training.limits import require_depth, require_width
from jqsp_jax.training.loop import train
from jqsp_jax.training.run import Fit, Run

_FIELDS: tuple[FieldName, ...] = ("id", "country", "system")
_MIN_STEPS_PER_EPOCH = 64  # the learning rate is low, so a small table needs small batches


@dataclass(frozen=True)
class Ldcf(Settings):
    """Predicts each attribute on its own, from the id, the country and the AS of the user and the service.

    The authors' own schedule is `rate=0.0001, decay=False, batch=256, epochs=50`.

    Attributes:
        width: The embedding dimension of each field.
        hidden: The widths of the MLP's layers.
        loss: The error that training minimises, on values divided by their attribute's mean.
        rate: Adam's learning rate.
        decay: Whether the learning rate decays to 0 along a cosine.
        batch: The number of pairs in a step. By default 512, or more if an epoch would take over 200 steps.
            It is never more than about 1/64 of the pairs.
        epochs: The number of passes over the training pairs.
        validation: The fraction of the pairs that is held out to choose the epoch.
    """

    width: Size = 16
    hidden: tuple[Size, ...] = (32, 16, 8)
    loss: LossName = "huber"
    rate: Positive = 0.0007
    decay: bool = True
    batch: Size | None = None
    epochs: Size = 30
    validation: Annotated[Fraction, Gt(0)] = 0.05

    uses_context: ClassVar[bool] = True
    joint: ClassVar[bool] = False

    def fit(self, data: Measurements, run: Run) -> Fit:
        """Trains a network for each attribute, and keeps its weights of the best epoch by validation."""
        require_depth(len(self.hidden), "hidden")
        require_width(width=2 * len(_FIELDS) * self.width, hidden=max(self.hidden, default=1))
        vocabulary: Tree = {side: learn_vocabularies(data.nodes(side), _FIELDS) for side in SIDES}
        networks, history = fit_separately(partial(self._fit_attribute, vocabulary), data, run)
        return Fit({"vocabulary": vocabulary, "networks": networks}, history)

    def scorer(self, state: Tree, data: Measurements) -> Scorer:
        """Returns the function that predicts pairs, within the range of the training values."""
        network = self._network(state["vocabulary"])
        codes = Codes.of(data, state["vocabulary"])
        scorers = [network_scorer(network, one, codes) for one in state["networks"]]
        return lambda user, service: np.hstack([scorer(user, service) for scorer in scorers])

    def _fit_attribute(self, vocabulary: Tree, data: Measurements, run: Run) -> Fit:
        pairs, scale = prepare(data, self.validation, run.seed, lambda _: Codes.of(data, vocabulary))
        size = batch_size(self.batch, len(pairs.training.user), run.devices, _MIN_STEPS_PER_EPOCH)
        task = PairTask(self._network(vocabulary), size, self.loss, self.rate, self.decay)
        fit = train(task, pairs, task.schedule(pairs, self.epochs), run)
        return Fit({"scale": scale._asdict(), "variables": fit.state}, fit.history)

    def _network(self, vocabulary: Tree) -> LdcfNetwork:
        user_codes, service_codes = (table_rows(vocabulary[side]) for side in SIDES)
        return LdcfNetwork(user_codes, service_codes, self.width, self.hidden)
