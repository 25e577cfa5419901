"""JQSP's side of the training loop."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jqsp_jax.nn.jqsp.gates import LIMIT, is_gate
from jqsp_jax.nn.jqsp.loss import draw_edges, jqsp_objective, take_targets
from jqsp_jax.nn.jqsp.network import JqspNetwork
from jqsp_jax.nn.shard import Shard
from jqsp_jax.storage import Tree
from jqsp_jax.training.schedule import cosine

_FIRST_LAYER = re.compile(r"encoder/(user|service)(_decomposer/|_)kernel")  # of `Mgcn` and `MlpEncoder`


class JqspData(NamedTuple):
    """What a fit trains on.

    Attributes:
        graph: All training pairs.
        validation: The edges held out, padded with an index past the end.
        l0: The weight of the penalty. As data, it can be swept with no recompiling.
    """

    graph: jraph.GraphsTuple
    validation: Int[Array | np.ndarray, " pair"]
    l0: float


@dataclass(frozen=True)
class JqspTask:
    """Each round is one step: it hides a fresh share of the edges, and predicts them from the rest."""

    network: JqspNetwork
    rate: float
    feature_rates: tuple[float, float]  # for the users' features, and the services'
    gate_rate: float
    folds: int

    def initialise(self, key: PRNGKeyArray, data: JqspData) -> Tree:
        pair = jnp.zeros(1, int)
        return dict(self.network.init(_light(key), data.graph, pair, pair))

    def sample(
        self, key: PRNGKeyArray, data: JqspData, shard: Shard
    ) -> tuple[JqspData, Int[Array, "1 pair"]]:
        return data, draw_edges(_light(key), data.graph, self.folds)[None]

    def loss(
        self, variables: Tree, shared: JqspData, batch: Int[Array, " pair"], key: PRNGKeyArray, shard: Shard
    ) -> tuple[Float[Array, ""], Tree]:
        graph, targets = take_targets(shared.graph, batch, withheld=shared.validation)
        loss, terms = jqsp_objective(
            variables, self.network, graph, targets, _light(key), l0=shared.l0, shard=shard
        )
        return loss, terms.mutable

    def validate(self, variables: Tree, data: JqspData) -> Float[Array, ""]:
        """The MAE in scaled units. RMSE follows a few outliers, and would stop while MAE still falls."""
        graph, targets = take_targets(data.graph, data.validation)
        predicted = jnp.clip(jnp.asarray(self.network.apply(variables, graph, *targets[:2])), 0, 1)
        return jnp.mean(jnp.abs(predicted - targets.value), where=targets.mask)

    def optimiser(self, steps: Int[Array, ""]) -> optax.GradientTransformation:
        def adam(rate: float) -> optax.GradientTransformation:
            # Gradients of a loss on min-max values are so small that the usual epsilon would damp them.
            return optax.adam(cosine(rate, steps, warm_up=0.05), b2=0.99, eps=1e-12)

        gates = optax.chain(optax.adam(self.gate_rate), optax.stateless_with_tree_map(_within_limit))
        user, service = map(adam, self.feature_rates)
        groups = {"gates": gates, "user": user, "service": service, "others": adam(self.rate)}
        return optax.partition(groups, lambda params: jax.tree.map_with_path(_group, is_gate(params)))


def _group(path: jax.tree_util.KeyPath[Any], gate: bool) -> str:
    first_layer = _FIRST_LAYER.fullmatch(jax.tree_util.keystr(path, simple=True, separator="/"))
    return "gates" if gate else first_layer[1] if first_layer else "others"


def _light(key: PRNGKeyArray) -> PRNGKeyArray:
    """The key for XLA's own generator. On the CPU, each Threefry draw takes four times as long to compile."""
    light: Array = jax.random.wrap_key_data(jnp.resize(jax.random.key_data(key), (4,)), impl="unsafe_rbg")
    return light


def _within_limit(update: Array, log_alpha: Array) -> Array:
    return jnp.clip(log_alpha + update, -LIMIT, LIMIT) - log_alpha
