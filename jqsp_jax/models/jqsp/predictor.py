"""JQSP, as published by Liu, Ding, Kang, Cao and Xiao (2022), doi:10.11959/j.issn.1000-436x.2022107."""

from dataclasses import dataclass, fields
from functools import partial
from typing import Annotated, Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from annotated_types import Ge, Gt, Le, Lt
from jaxtyping import Array, Float

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.splits import hold_out
from jqsp_jax.errors import InputError
from jqsp_jax.graph.build import edge_count
from jqsp_jax.graph.packed_adjacency import PackedGraph
from jqsp_jax.graph.padding import in_chunks, padded
from jqsp_jax.models.fallback import with_cold_fallback
from jqsp_jax.models.interface import Rows, Scorer, Values
from jqsp_jax.models.jqsp.inputs import ScaleName, scale_of, scaled_graph, untrained_state
from jqsp_jax.models.jqsp.inspection import inspect_network
from jqsp_jax.models.jqsp.task import JqspData, JqspTask
from jqsp_jax.nn.jqsp.anfm import Anfm
from jqsp_jax.nn.jqsp.fusion import WeightedFusion
from jqsp_jax.nn.jqsp.loss import L0
from jqsp_jax.nn.jqsp.mgcn import Mgcn
from jqsp_jax.nn.jqsp.network import JqspNetwork
from jqsp_jax.nn.losses import LossName, OwnLoss
from jqsp_jax.settings import LARGEST_SIZE, Fraction, NonNegative, Positive, Settings, Size, settings_of
from jqsp_jax.storage import Tree
from jqsp_jax.training.limits import require_depth, require_width
from jqsp_jax.training.loop import train
from jqsp_jax.training.run import Fit, Run
from jqsp_jax.training.schedule import TrainingSchedule

ModuleOrClass = type[nn.Module] | nn.Module

# By default, training is planned to take `10 * sqrt(pairs)` steps, within two bounds. The plan grows while
# the validation error still falls. All of these values are tuned choices.
_STEPS_PER_ROOT_OF_PAIRS = 10
_MIN_PLANNED_STEPS = 600
_MAX_STEPS = 3000
_STRETCH = 3.0
_LEAST_GAIN = 0.02  # of the error that the median makes
_VALIDATIONS = 10
_AVERAGING = 0.95  # the decay of the moving average of the weights


@dataclass(frozen=True)
class Jqsp(Settings):
    """The model of the JQSP paper, which predicts all attributes of a pair at once.

    A graph convolution for each attribute embeds the users and the services. A weighted sum fuses these
    embeddings, and a factorisation machine turns the two embeddings of a pair into its predictions. The
    model gives no intervals, and by default it uses no context.

    Each of `encoder`, `fusion` and `decoder` is a Flax module that is called as `JqspNetwork` describes.
    An instance is used as it is. A class is instantiated for you: a field that has the name of a setting,
    such as `width`, receives that setting, and a field named `outputs` receives the number of attributes.

    Attributes:
        components: The number of components that each encoder splits a node into.
        width: The embedding dimension, which is also the dimension of the decoder's interaction layer.
        attention_width: The dimension of the decoder's self-attention.
        hidden: The sizes of the decoder's hidden layers.
        self_attention: Whether the decoder's attention weights are learned. Otherwise they are uniform.
        sum_keys: Whether a node's own features enter its embedding directly, as in MCCF. In the paper they
            act only through the attention weights.
        l0: The weight of the penalty on open gates.
        dropout: The dropout rate on the fused embeddings.
        rate: Adam's peak learning rate, for all weights.
        gate_rate: Adam's constant learning rate for the gates.
        steps: The number of training steps. By default, training goes on while validation improves.
        folds: The inverse of the mask ratio: each step hides one pair in this many, and predicts those pairs
            from the rest. It is not cross-validation.
        validation: The fraction of pairs that is held out to choose the weights to keep.
        encoder: The module that embeds the nodes of one attribute's graph.
        fusion: The module that combines the attributes' embeddings.
        decoder: The module that predicts a pair from its two embeddings.
        feature_rate: The learning rate that the built-in encoders' first layer has in effect. They scale its
            output by `feature_rate / rate`, which an encoder's field `feature_gain` receives.
        context: Whether the encoder gets the context of the users and the services, as numbers in
            `graph.nodes["context"]`. The paper uses none.
        loss: "squared", as in the paper, "absolute", "huber" or "cauchy". Or a function of the scaled
            predictions and targets that gives the loss of each, such as `optax.log_cosh`.
        loss_width: The residual, in standard deviations of the scaled values, at which Huber's and Cauchy's
            loss stop being quadratic.
        scale: "min-max", as in the paper; "standard", for a mean of 0 and a deviation of 1; or "log", which
            first takes the logarithm of times and rates.
        layers: The number of graph layers. The paper has one.

    Raises:
        InputError: If a setting is out of its range.

    Examples:
        Pass it to `jq.fit` as the model. Here it only builds its network.

        >>> import jqsp_jax as jq
        >>> network = jq.Jqsp(width=16, hidden=(32,)).network(attributes=2)
        >>> network.encoder.width, network.decoder.hidden, network.decoder.outputs
        (16, (32,), 2)
    """

    components: Size = 3
    width: Size = 64
    attention_width: Size = 32
    hidden: tuple[Size, ...] = (64, 32)
    self_attention: bool = True
    sum_keys: bool = False
    l0: NonNegative = L0
    dropout: Fraction = 0.1
    rate: Positive = 1e-2
    gate_rate: Positive = 5e-2
    steps: Size | None = None
    folds: Annotated[int, Ge(2), Le(LARGEST_SIZE)] = 5
    validation: Annotated[float, Gt(0), Lt(1)] = 0.05
    encoder: ModuleOrClass = Mgcn
    fusion: ModuleOrClass = WeightedFusion
    decoder: ModuleOrClass = Anfm
    feature_rate: Positive = 3e-2  # later settings stand last, so that the others keep their positions
    context: bool = False
    loss: LossName | OwnLoss = "squared"
    loss_width: Positive = 0.5
    scale: ScaleName = "min-max"
    layers: Size = 1

    @property
    def uses_context(self) -> bool:
        """Whether the benchmark gives this model the context tables."""
        return self.context

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, part in {"encoder": self.encoder, "fusion": self.fusion, "decoder": self.decoder}.items():
            if not issubclass(part if isinstance(part, type) else type(part), nn.Module):
                raise InputError(f"setting {name} cannot be {part!r}: it takes a flax.linen module")
        if not (isinstance(self.loss, str) or callable(self.loss)):
            raise InputError(f"setting loss cannot be {self.loss!r}: it takes a name or a function")

    def fit(self, data: Measurements, run: Run) -> Fit:
        """Trains the network. `jq.fit` calls this for you.

        Args:
            data: The training measurements.
            run: The seed, the number of devices and the progress callback.

        Returns:
            The learned state, and the history of training.

        Raises:
            InputError: If there are too few pairs to validate on, if the network is too large, or if the
                loss stops being finite.
        """
        require_depth(len(self.hidden), "hidden")
        require_width(
            width=self.width, attention_width=self.attention_width, hidden=max(self.hidden, default=0)
        )
        require_depth(self.layers, "layers")
        steps = self.steps or _planned_steps(len(data))
        schedule = TrainingSchedule(
            steps,
            validations=_VALIDATIONS,
            averaging=_AVERAGING,
            stretch=1.0 if self.steps else min(_STRETCH, _MAX_STEPS / steps),
            least_gain=_LEAST_GAIN,
        )
        trained = train(self.task(data), self.prepare(data, run.seed), schedule, run)
        state = untrained_state(data, self.scale, self.context)
        return Fit(state | {"variables": trained.state}, trained.history)

    def scorer(self, state: Tree, data: Measurements) -> Scorer:
        """Embeds all nodes once, so that pairs can then be predicted cheaply.

        Args:
            state: The state that `fit` returned.
            data: The training measurements, perhaps with new users and services that have none.

        Returns:
            A function from user rows and service rows to predictions, clipped to the training range. If a
            node has no value of an attribute, the prediction is the mean of the other node.
        """
        network = self.network(len(data.attributes))
        variables = jax.device_put(state["variables"])
        users, services = self.vectors(state, data)
        scale = scale_of(state)

        def decode(user: Rows, service: Rows) -> Any:
            return _decode(network, variables, users[user], services[service])

        def score(user: Rows, service: Rows) -> Values:
            return scale.clip(scale.inverse(in_chunks(decode, user, service)))

        return with_cold_fallback(score, data)

    def vectors(
        self, state: Tree, data: Measurements
    ) -> tuple[Float[np.ndarray, "user width"], Float[np.ndarray, "service width"]]:
        """Computes the fused embeddings.

        Args:
            state: The state that `fit` returned.
            data: The training measurements, perhaps with new users and services that have none.

        Returns:
            The embeddings of the users, and those of the services. A new node's embedding is zero.
        """
        network = self.network(len(data.attributes))
        users, services = _encode(network, state["variables"], scaled_graph(state, data))
        return padded(np.asarray(users), len(data.users)), padded(np.asarray(services), len(data.services))

    def inspect(self, state: Tree, data: Measurements) -> Tree:
        """Collects the gates and the attention weights that the network learned.

        Args:
            state: The state that `fit` returned.
            data: The training measurements.

        Returns:
            A dict with `closed_gates`, `fusion_weights`, `attention_weights`, `component_weights` and
            `decoder_weights`. A key is absent if the network lacks that part.
        """
        network = self.network(len(data.attributes))
        return inspect_network(network, state["variables"], scaled_graph(state, data), data)

    def network(self, attributes: int) -> JqspNetwork:
        """Builds the Flax module that these settings describe.

        Args:
            attributes: The number of attributes to predict.

        Returns:
            The network, with no parameters yet.
        """
        offered = settings_of(self) | {"outputs": attributes, "feature_gain": self.feature_rate / self.rate}
        return JqspNetwork(
            encoder=_instantiate(self.encoder, offered),
            fusion=_instantiate(self.fusion, offered),
            decoder=_instantiate(self.decoder, offered),
            dropout=self.dropout,
        )

    def task(self, data: Measurements) -> JqspTask:
        """Builds the task that `fit` gives to the training loop.

        Args:
            data: The training measurements.

        Returns:
            The initialiser, sampler, loss, validation error and optimiser, as one value.
        """
        return JqspTask(self.network(len(data.attributes)), self.rate, self.gate_rate, self.folds, self.loss)

    def prepare(self, data: Measurements, seed: int) -> JqspData:
        """Builds the arrays that the task trains on.

        Args:
            data: The training measurements.
            seed: The seed that chooses the validation pairs.

        Returns:
            The graph of scaled values, its validation edges, and the numbers that the objective needs.

        Raises:
            InputError: If there are too few pairs to hold some out.
        """
        state = untrained_state(data, self.scale, self.context)
        graph = scaled_graph(state, data)
        held_out = np.flatnonzero(hold_out(data, self.validation, seed))
        # The length depends only on the padded graph, so splits of one density share a compiled program.
        n_edges = edge_count(graph)
        length = int(self.validation * n_edges) + 1
        scale = scale_of(state)
        deviation = np.nanstd(scale.transform(data.values), axis=0)
        error_of_median = np.nanmean(np.abs(data.values - np.nanmedian(data.values, axis=0)), axis=0)
        return JqspData(
            graph,
            padded(held_out, length, fill=n_edges),
            self.l0,
            scale,
            loss_width=self.loss_width * np.where(deviation > 0, deviation, 1),
            error_of_median=np.where(error_of_median > 0, error_of_median / scale.unit, 1),
        )


def _planned_steps(pairs: int) -> int:
    return int(np.clip(_STEPS_PER_ROOT_OF_PAIRS * pairs**0.5, _MIN_PLANNED_STEPS, _MAX_STEPS))


def _instantiate(part: ModuleOrClass, offered: dict[str, Any]) -> nn.Module:
    """Returns an instance as it is. A class gets the `offered` values for which it has a field."""
    if not isinstance(part, type):
        return part
    return part(**{field.name: offered[field.name] for field in fields(part) if field.name in offered})


@partial(jax.jit, static_argnums=0)
def _encode(network: JqspNetwork, variables: Tree, graph: PackedGraph) -> Any:
    return network.apply(variables, graph, method="encode")


@partial(jax.jit, static_argnums=0)
def _decode(network: JqspNetwork, variables: Tree, users: Array, services: Array) -> Any:
    """Predicts pairs from embeddings that are already gathered, with one row for each pair."""
    pairs = jnp.arange(len(users))
    return network.apply(variables, users, services, pairs, pairs, method="decode")
