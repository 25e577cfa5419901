"""What the training loop needs to train JQSP: its data, loss, validation error and optimiser."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jqsp_jax.core.scale import Scale
from jqsp_jax.graph.packed_adjacency import PackedGraph
from jqsp_jax.nn.jqsp.gates import MAX_LOG_ALPHA, is_gate
from jqsp_jax.nn.jqsp.loss import draw_edges, jqsp_objective, take_targets
from jqsp_jax.nn.jqsp.network import JqspNetwork
from jqsp_jax.nn.losses import LossName, OwnLoss
from jqsp_jax.nn.shard import Shard
from jqsp_jax.storage import Tree
from jqsp_jax.training.schedule import cosine

_WARM_UP = 0.05  # the fraction of the steps over which the learning rate rises; a tuned choice
_ADAM_B2 = 0.99  # a tuned choice
_ADAM_EPSILON = 1e-12  # gradients on min-max values are so small that the usual 1e-8 would damp them


class JqspData(NamedTuple):
    """The arrays that a fit trains on.

    Attributes:
        graph: All training pairs.
        validation: The indices of the held-out edges, padded with an index past the last edge.
        l0: The weight of the penalty. It is data, so that a sweep over it compiles only once.
        scale: The scale of the graph's values.
        loss_width: Where each attribute's loss stops being quadratic, in scaled values.
        error_of_median: Each attribute's MAE if its median is predicted, in multiples of the scale's unit.
    """

    graph: PackedGraph
    validation: Int[Array | np.ndarray, " pair"]
    l0: float
    scale: Scale
    loss_width: Float[Array | np.ndarray, " attribute"]
    error_of_median: Float[Array | np.ndarray, " attribute"]


@dataclass(frozen=True)
class JqspTask:
    """Trains JQSP by masking: each step hides some edges at random, and predicts them from the rest.

    Attributes:
        network: The network to train.
        rate: The peak learning rate of the weights.
        gate_rate: The constant learning rate of the gates.
        folds: Each step hides one edge in this many.
        loss_function: The loss of a prediction.
    """

    network: JqspNetwork
    rate: float
    gate_rate: float
    folds: int
    loss_function: LossName | OwnLoss

    def initialise(self, key: PRNGKeyArray, data: JqspData) -> Tree:
        """The network's initial variables."""
        any_row = jnp.zeros(1, int)
        return dict(self.network.init(_fast_prng_key(key), data.graph, any_row, any_row))

    def sample(
        self, key: PRNGKeyArray, data: JqspData, shard: Shard
    ) -> tuple[JqspData, Int[Array, "1 pair"]]:
        """A round of a single batch, which holds the edges to hide."""
        return data, draw_edges(_fast_prng_key(key), data.graph, self.folds)[None]

    def loss(
        self, variables: Tree, shared: JqspData, batch: Int[Array, " pair"], key: PRNGKeyArray, shard: Shard
    ) -> tuple[Float[Array, ""], Tree]:
        """The objective on the edges in `batch`. Validation edges are neither inputs nor targets."""
        graph, targets = take_targets(shared.graph, batch, withheld=shared.validation)
        loss, terms = jqsp_objective(
            variables,
            self.network,
            graph,
            targets,
            _fast_prng_key(key),
            l0=shared.l0,
            shard=shard,
            loss=self.loss_function,
            loss_width=shared.loss_width,
        )
        return loss, terms.mutable

    def validate(self, variables: Tree, data: JqspData) -> Float[Array, ""]:
        """The MAE as a fraction of that of the median, averaged over the attributes.

        RMSE follows a few outliers, and would stop while MAE still falls.
        """
        graph, targets = take_targets(data.graph, data.validation)
        predicted = jnp.asarray(self.network.apply(variables, graph, targets.user, targets.service))
        scale = jax.tree.map(lambda column: column[None], data.scale)
        predicted = scale.unwarp(predicted, jnp).clip(scale.least / scale.unit, scale.most / scale.unit)
        error = jnp.abs(predicted - scale.unwarp(targets.value, jnp)) / data.error_of_median[None]
        return jnp.mean(error, where=targets.mask)

    def optimiser(self, steps: Int[Array, ""]) -> optax.GradientTransformation:
        """Adam, with one learning rate for the gates and one for all weights."""
        gates = optax.chain(optax.adam(self.gate_rate), optax.stateless_with_tree_map(_clip_gate_update))
        weights = optax.adam(cosine(self.rate, steps, warm_up=_WARM_UP), b2=_ADAM_B2, eps=_ADAM_EPSILON)
        return optax.partition({"gates": gates, "weights": weights}, _groups)


def _groups(params: Tree) -> Tree:
    """The optimiser's group for each parameter."""
    groups: Tree = jax.tree.map(lambda gate: "gates" if gate else "weights", is_gate(params))
    return groups


def _fast_prng_key(key: PRNGKeyArray) -> PRNGKeyArray:
    """A key for XLA's own generator. On the CPU, each Threefry draw takes four times as long to compile."""
    fast: Array = jax.random.wrap_key_data(jnp.resize(jax.random.key_data(key), (4,)), impl="unsafe_rbg")
    return fast


def _clip_gate_update(update: Array, log_alpha: Array) -> Array:
    """Shortens an update so that `log_alpha` stays within `MAX_LOG_ALPHA` of 0."""
    return jnp.clip(log_alpha + update, -MAX_LOG_ALPHA, MAX_LOG_ALPHA) - log_alpha
