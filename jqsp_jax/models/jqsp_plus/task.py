"""How jqsp-plus trains: hide some pairs, and predict them from the rest."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jqsp_jax.graph.build import hide, node_counts, padded, padded_size
from jqsp_jax.graph.neighbourhoods import anonymise, pairs_of
from jqsp_jax.nn.jqsp_plus.network import PlusNetwork
from jqsp_jax.nn.jqsp_plus.node_features import Statistics, cell_evidence, summarise
from jqsp_jax.nn.shard import ONE_DEVICE, Shard
from jqsp_jax.storage import Tree
from jqsp_jax.training.schedule import cosine

HIDDEN_PAIRS = 0.2
_UNDESCRIBED = 0.05
# A uniform float32 takes 2**23 values. Scaled to this many edges, it favours none by more than 1 part in 32.
_MOST_EDGES_FOR_FLOATS = 2**18


Edges = Int[Array | np.ndarray, " edge"]


class PlusData(NamedTuple):
    """The graph, and which of its edges to train and to validate on.

    Attributes:
        training, validation: Edge numbers, padded with the number of a row past the graph's last.
        bounds: The least and the greatest standardised value.
    """

    graph: jraph.GraphsTuple
    training: Int[Array | np.ndarray, " edge"]
    validation: Int[Array | np.ndarray, " held_out"]
    bounds: Float[Array | np.ndarray, "2 attribute"]

    @classmethod
    def of(
        cls, graph: jraph.GraphsTuple, held_out: Bool[np.ndarray, " pair"], bounds: np.ndarray
    ) -> "PlusData":
        size, (training, validation) = len(graph.senders), (np.flatnonzero(m) for m in (~held_out, held_out))
        training, validation = (
            padded(training, size, size),
            padded(validation, padded_size(len(validation)), size),
        )
        return cls(graph, training.astype(np.int32), validation.astype(np.int32), bounds)


class Batch(NamedTuple):
    edges: Int[Array, "*step pair"]
    cells: Float[Array, "*step pair kind feature"]


Shared = tuple[PlusData, Statistics]


@dataclass(frozen=True)
class PlusTask:
    network: PlusNetwork
    batch: int
    rate: float
    decay: float
    hidden_users: float
    hidden_services: float

    def steps_per_round(self, graph: jraph.GraphsTuple) -> int:
        return max(1, round(HIDDEN_PAIRS * len(graph.senders) / self.batch))

    def initialise(self, key: PRNGKeyArray, data: PlusData) -> Tree:
        # Only shapes matter here, so the compiler is spared the statistics.
        shapes = jax.eval_shape(self._without, data, data.validation, data.validation[:1])
        statistics, batch = jax.tree.map(jnp.zeros_like, shapes)
        return dict(
            self.network.init(key, data.graph, statistics, pairs_of(data.graph, batch.edges), batch.cells)
        )

    def sample(self, key: PRNGKeyArray, data: PlusData, shard: Shard) -> tuple[Shared, Batch]:
        graph, steps = data.graph, self.steps_per_round(data.graph)
        (n_users, n_services), size = node_counts(graph), steps * self.batch
        draws = jax.random.uniform(key, (size + 2 * (n_users + n_services),))
        picks, nodes = jnp.split(draws, [size])
        (users, blank_users), (services, blank_services) = jnp.split(nodes.reshape(2, -1), [n_users], axis=1)
        # Blanking some descriptions teaches the network to do without, even where every node has one.
        graph = anonymise(graph, blank_users < _UNDESCRIBED, blank_services < _UNDESCRIBED)
        targets = data.training[_places(key, picks, data)]
        # Hiding whole nodes teaches the network to answer for newcomers.
        cold = (users < self.hidden_users)[graph.senders] | (services < self.hidden_services)[graph.receivers]
        hidden = jnp.concatenate([targets, data.validation])
        statistics, batches = self._without(data._replace(graph=hide(graph, cold)), hidden, targets, shard)
        return (data._replace(graph=graph), statistics), jax.tree.map(
            lambda x: x.reshape(steps, self.batch, *x.shape[1:]), batches
        )

    def loss(
        self, variables: Tree, shared: Shared, batch: Batch, key: PRNGKeyArray, shard: Shard
    ) -> tuple[Float[Array, ""], Tree]:
        """The negative log-likelihood per measured value."""
        data, statistics = shared
        (edges, cells), mask = shard.take((batch, _mask_of(data.graph, batch.edges)))
        mixture: Any = self.network.apply(
            variables, data.graph, statistics, pairs_of(data.graph, edges), cells
        )
        likelihood = mixture.log_likelihood(data.graph.edges["value"][edges], *data.bounds)
        return -shard.sum(jnp.sum(likelihood * mask)) / jnp.maximum(shard.sum(mask.sum()), 1), {}

    def validate(self, variables: Tree, data: PlusData) -> Float[Array, ""]:
        statistics, batch = self._without(data, data.validation, data.validation)
        return self.loss(variables, (data, statistics), batch, jax.random.PRNGKey(0), ONE_DEVICE)[0]

    def optimiser(self, steps: Int[Array, ""]) -> optax.GradientTransformation:
        """Muon, which needs about a third of Adam's steps here; Adam for the biases and the head."""

        def matrices(params: Tree) -> Tree:
            def label(path: Any, leaf: Array) -> Any:
                is_hidden = leaf.ndim == 2 and path[0].key != "head"
                return optax.contrib.MuonDimensionNumbers() if is_hidden else None

            return jax.tree.map_with_path(label, params)  # type: ignore[no-any-return]

        muon = optax.contrib.muon(
            cosine(self.rate, steps, warm_up=0.03, floor=0.05),
            ns_steps=3,
            beta=0.9,
            weight_decay=self.decay,
            adam_b2=0.95,
            adam_weight_decay=self.decay,
            adam_learning_rate=cosine(0.4 * self.rate, steps, warm_up=0.03, floor=0.05),
            muon_weight_dimension_numbers=matrices,
        )
        return optax.chain(optax.clip_by_global_norm(1.0), muon)

    def _without(
        self, data: PlusData, hidden: Edges, targets: Edges, shard: Shard = ONE_DEVICE
    ) -> tuple[Statistics, Batch]:
        graph = hide(data.graph, jnp.zeros(len(data.graph.senders), bool).at[hidden].set(True))
        statistics = summarise(graph, shard)
        return statistics, Batch(
            jnp.asarray(targets), cell_evidence(graph, statistics, graph.edges["cell"][targets], shard)
        )


def _places(key: PRNGKeyArray, picks: Float[Array, " pair"], data: PlusData) -> Int[Array, " pair"]:
    """A place among the training edges for each of `picks`, which are uniform in [0, 1)."""
    edges = len(data.graph.senders)
    count = jnp.sum(data.training < edges)
    if edges <= _MOST_EDGES_FOR_FLOATS:  # which spares the compiler a second generator
        return (picks * count).astype(int)
    return jax.random.randint(jax.random.fold_in(key, 1), picks.shape, 0, count)


def _mask_of(graph: jraph.GraphsTuple, edges: Array) -> Bool[Array, "pair attribute"]:
    return graph.edges["mask"].at[edges].get(mode="fill", fill_value=False)  # type: ignore[no-any-return]
