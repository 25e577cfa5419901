"""What the training loop needs to train JQSP: its data, loss, validation error and optimiser."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jqsp_jax.graph.packed_adjacency import PackedGraph
from jqsp_jax.nn.jqsp.gates import MAX_LOG_ALPHA, is_gate
from jqsp_jax.nn.jqsp.loss import draw_edges, jqsp_objective, take_targets
from jqsp_jax.nn.jqsp.network import JqspNetwork
from jqsp_jax.nn.shard import Shard
from jqsp_jax.storage import Tree
from jqsp_jax.training.schedule import cosine

# The paths of the first layer in `Mgcn` and in `MlpEncoder`. In another encoder, a parameter gets the first
# layer's learning rate only if it has such a path, for example by being named "user_kernel".
_FIRST_LAYER = re.compile(r"encoder/(?P<side>user|service)(_decomposer/|_)kernel")

_WARM_UP = 0.05  # the fraction of the steps over which the learning rate rises; a tuned choice
_ADAM_B2 = 0.99  # a tuned choice
_ADAM_EPSILON = 1e-12  # gradients on min-max values are so small that the usual 1e-8 would damp them


class JqspData(NamedTuple):
    """The arrays that a fit trains on.

    Attributes:
        graph: All training pairs.
        validation: The indices of the held-out edges, padded with an index past the last edge.
        l0: The weight of the penalty. It is data, so that a sweep over it compiles only once.
    """

    graph: PackedGraph
    validation: Int[Array | np.ndarray, " pair"]
    l0: float


@dataclass(frozen=True)
class JqspTask:
    """Trains JQSP by masking: each step hides some edges at random, and predicts them from the rest.

    Attributes:
        network: The network to train.
        rate: The peak learning rate of all weights that have no rate of their own.
        user_feature_rate: The peak learning rate of the layer that gives the users' features.
        service_feature_rate: The same for the services' features.
        gate_rate: The constant learning rate of the gates.
        folds: Each step hides one edge in this many.
    """

    network: JqspNetwork
    rate: float
    user_feature_rate: float
    service_feature_rate: float
    gate_rate: float
    folds: int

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
            variables, self.network, graph, targets, _fast_prng_key(key), l0=shared.l0, shard=shard
        )
        return loss, terms.mutable

    def validate(self, variables: Tree, data: JqspData) -> Float[Array, ""]:
        """The MAE in scaled units. RMSE follows a few outliers, and would stop while MAE still falls."""
        graph, targets = take_targets(data.graph, data.validation)
        predicted = jnp.asarray(self.network.apply(variables, graph, targets.user, targets.service))
        return jnp.mean(jnp.abs(jnp.clip(predicted, 0, 1) - targets.value), where=targets.mask)

    def optimiser(self, steps: Int[Array, ""]) -> optax.GradientTransformation:
        """Adam, with separate learning rates for the gates, each side's first layer, and the rest."""

        def scheduled_adam(rate: float) -> optax.GradientTransformation:
            return optax.adam(cosine(rate, steps, warm_up=_WARM_UP), b2=_ADAM_B2, eps=_ADAM_EPSILON)

        groups = {
            "gates": optax.chain(
                optax.adam(self.gate_rate), optax.stateless_with_tree_map(_clip_gate_update)
            ),
            "user": scheduled_adam(self.user_feature_rate),
            "service": scheduled_adam(self.service_feature_rate),
            "others": scheduled_adam(self.rate),
        }
        return optax.partition(groups, lambda params: jax.tree.map_with_path(_group_of, is_gate(params)))


def _group_of(path: jax.tree_util.KeyPath[Any], gate: bool) -> str:
    """The optimiser's group for the parameter at this path."""
    if gate:
        return "gates"
    first_layer = _FIRST_LAYER.fullmatch(jax.tree_util.keystr(path, simple=True, separator="/"))
    return first_layer["side"] if first_layer else "others"


def _fast_prng_key(key: PRNGKeyArray) -> PRNGKeyArray:
    """A key for XLA's own generator. On the CPU, each Threefry draw takes four times as long to compile."""
    fast: Array = jax.random.wrap_key_data(jnp.resize(jax.random.key_data(key), (4,)), impl="unsafe_rbg")
    return fast


def _clip_gate_update(update: Array, log_alpha: Array) -> Array:
    """Shortens an update so that `log_alpha` stays within `MAX_LOG_ALPHA` of 0."""
    return jnp.clip(log_alpha + update, -MAX_LOG_ALPHA, MAX_LOG_ALPHA) - log_alpha
