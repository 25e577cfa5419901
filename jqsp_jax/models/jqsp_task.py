"""JQSP's side of the training loop."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jqsp_jax.nn.gates import LIMIT, is_gate
from jqsp_jax.nn.jqsp import JqspNetwork
from jqsp_jax.nn.objective import draw_edges, jqsp_objective, squared_error, take_targets
from jqsp_jax.nn.shard import Shard
from jqsp_jax.storage import Tree
from jqsp_jax.training.schedule import cosine


class JqspData(NamedTuple):
    """The graph of all training pairs, and its validation edges, padded with an index past the end."""

    graph: jraph.GraphsTuple
    validation: Int[Array | np.ndarray, " pair"]


@dataclass(frozen=True)
class JqspTask:
    """Each round is one step: it hides a fresh share of the edges, and predicts them from the rest."""

    network: JqspNetwork
    l0: float
    rate: float
    gate_rate: float
    folds: int

    def initialise(self, key: PRNGKeyArray, data: JqspData) -> Tree:
        pair = jnp.zeros(1, int)
        return dict(self.network.init(_light(key), data.graph, pair, pair))

    def sample(self, key: PRNGKeyArray, data: JqspData) -> tuple[JqspData, Int[Array, "1 pair"]]:
        return data, draw_edges(_light(key), data.graph, self.folds)[None]

    def loss(
        self, variables: Tree, shared: JqspData, batch: Int[Array, " pair"], key: PRNGKeyArray, shard: Shard
    ) -> tuple[Float[Array, ""], Tree]:
        graph, targets = take_targets(shared.graph, batch, withheld=shared.validation)
        loss, terms = jqsp_objective(
            variables, self.network, graph, targets, _light(key), l0=self.l0, shard=shard
        )
        return loss, terms.mutable

    def validate(self, variables: Tree, data: JqspData) -> Float[Array, ""]:
        graph, targets = take_targets(data.graph, data.validation)
        return squared_error(jnp.asarray(self.network.apply(variables, graph, *targets[:2])), targets)

    def optimiser(self, steps: Int[Array, ""]) -> optax.GradientTransformation:
        weights = optax.adam(cosine(self.rate, steps, warm_up=0.05))
        gates = optax.chain(optax.adam(self.gate_rate), optax.stateless_with_tree_map(_within_limit))
        return optax.partition({False: weights, True: gates}, is_gate)


def _light(key: PRNGKeyArray) -> PRNGKeyArray:
    """The key for XLA's own generator. On the CPU, each Threefry draw takes four times as long to compile."""
    return jax.random.wrap_key_data(jnp.resize(jax.random.key_data(key), 4), impl="unsafe_rbg")


def _within_limit(update: Array, log_alpha: Array) -> Array:
    return jnp.clip(log_alpha + update, -LIMIT, LIMIT) - log_alpha
