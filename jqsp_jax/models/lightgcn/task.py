"""LightGCN's side of the training loop."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jqsp_jax.models.minibatch.task import PairData, PairTask
from jqsp_jax.nn.lightgcn.network import LightGcnNetwork
from jqsp_jax.nn.shard import Shard
from jqsp_jax.storage import Tree

_Rows = Int[Array | np.ndarray, " pair"]


class GraphInputs(NamedTuple):
    """The graph of the training pairs."""

    graph: jraph.GraphsTuple

    def arguments(self, user: _Rows, service: _Rows) -> tuple[jraph.GraphsTuple, _Rows, _Rows]:
        """Returns the graph, and the two nodes of each of these pairs."""
        return self.graph, user, service + self.graph.nodes["is_user"].sum()


@dataclass(frozen=True)
class LightGcnTask(PairTask[LightGcnNetwork]):
    """Trains on all pairs in every step, because a step's cost lies in the convolutions over the whole graph.

    Attributes:
        penalty: The weight of the L2 penalty on each pair's two embeddings, before any convolution.
    """

    penalty: float

    def sample(
        self, key: PRNGKeyArray, data: PairData, shard: Shard
    ) -> tuple[PairData, Int[Array, "step batch"]]:
        """Returns one batch of all rows."""
        return data, jnp.arange(self.batch_size)[None]

    def loss(
        self, variables: Tree, data: PairData, rows: Int[Array, " batch"], key: PRNGKeyArray, shard: Shard
    ) -> tuple[Float[Array, ""], Tree]:
        """Computes the mean error of the pairs in these rows, plus their mean penalty."""
        pairs = data.training.take(shard.take(rows))
        graph, user, service = data.inputs.arguments(pairs.user, pairs.service)
        predicted = jnp.asarray(replace(self.network, shard=shard).apply(variables, graph, user, service))
        is_real = shard.take(rows < data.pair_count)
        squares = jnp.square(variables["params"]["embedding"]).sum(axis=1)
        mean_square = shard.sum((squares[user] + squares[service]).sum(where=is_real)) / data.pair_count
        error = self._mean_error(predicted, jnp.where(is_real[:, None], pairs.target, jnp.nan), shard)
        return error + self.penalty * mean_square / 2, {}
