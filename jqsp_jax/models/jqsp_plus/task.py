"""What the training loop runs for jqsp-plus: hide some pairs, and predict them from the rest."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jqsp_jax.graph.build import edge_count, edge_ends, hide, hide_edges, node_counts
from jqsp_jax.graph.neighbourhoods import NeighbourhoodGraph, drop_context, locate_edges
from jqsp_jax.graph.padding import padded, padded_size
from jqsp_jax.nn.jqsp_plus.cell_features import cell_evidence
from jqsp_jax.nn.jqsp_plus.network import PlusNetwork
from jqsp_jax.nn.jqsp_plus.node_features import GraphStatistics, summarise
from jqsp_jax.nn.shard import ONE_DEVICE, Shard
from jqsp_jax.storage import Tree
from jqsp_jax.training.schedule import cosine

TARGET_FRACTION = 0.2
"""The fraction of the pairs that one round hides and predicts (the mask ratio)."""
_CONTEXT_DROPOUT = 0.05  # the fraction of the nodes that lose their context in one round

# The optimiser's numbers are tuned choices.
_WARM_UP_FRACTION = 0.03
_FINAL_RATE_FRACTION = 0.05
_ADAM_RATE_FRACTION = 0.4  # of Muon's learning rate
_NEWTON_SCHULZ_STEPS = 3
_MUON_MOMENTUM = 0.9
_ADAM_B2 = 0.95
_MAX_GRADIENT_NORM = 1.0

# A uniform float32 takes 2**23 values. Scaled to this many edges, it favours none by more than 1 part in 32.
_MAX_EDGES_FOR_FLOATS = 2**18


class PlusData(NamedTuple):
    """The graph, and which of its edges to train and to validate on.

    Attributes:
        graph: The graph of a `NeighbourhoodIndex`.
        training: The numbers of the training edges, padded with a number past the graph's last edge.
        validation: The numbers of the validation edges, padded in the same way.
        bounds: The least and the greatest standardised value.
    """

    graph: NeighbourhoodGraph
    training: Int[Array | np.ndarray, " edge"]
    validation: Int[Array | np.ndarray, " held_out"]
    bounds: Float[Array | np.ndarray, "2 attribute"]

    @classmethod
    def of(
        cls, graph: NeighbourhoodGraph, held_out: Bool[np.ndarray, " pair"], bounds: np.ndarray
    ) -> "PlusData":
        """Splits the edges of `graph`. `held_out` marks the validation pairs."""
        n_edges = edge_count(graph)
        training = padded(np.flatnonzero(~held_out), n_edges, fill=n_edges)
        validation = padded(np.flatnonzero(held_out), padded_size(held_out.sum()), fill=n_edges)
        return cls(graph, training.astype(np.int32), validation.astype(np.int32), bounds)


class PlusBatch(NamedTuple):
    """The edges that one step predicts, and the features of their cells."""

    edges: Int[Array, "*step pair"]
    cells: Float[Array, "*step pair kind feature"]


class PlusRound(NamedTuple):
    """What all steps of a round share. `data` has the true values; `statistics` lack the hidden edges."""

    data: PlusData
    statistics: GraphStatistics


@dataclass(frozen=True)
class PlusTask:
    """Masked edge prediction, as a `Task` of the training loop.

    Each round hides its target pairs and computes the statistics of the remaining graph once. Each step
    then predicts one batch of the targets, so no prediction depends on a value of its own pair.

    Attributes:
        network: The network to train.
        rate: The peak learning rate.
        decay: The weight decay.
        hidden_users: The fraction of the users whose edges a round hides all together.
        hidden_services: The same for the services.
        batch: The number of pairs in a step.
    """

    network: PlusNetwork
    rate: float
    decay: float
    hidden_users: float
    hidden_services: float
    batch: int = 256

    def steps_per_round(self, graph: NeighbourhoodGraph) -> int:
        """How many batches make up the targets of one round."""
        return max(1, round(TARGET_FRACTION * edge_count(graph) / self.batch))

    def initialise(self, key: PRNGKeyArray, data: PlusData) -> Tree:
        """Draws the first weights."""
        # Only shapes matter here, so the compiler is spared the statistics.
        shapes = jax.eval_shape(self._features, data.graph, data.validation, data.validation[:1])
        statistics, batch = jax.tree.map(jnp.zeros_like, shapes)
        pairs = locate_edges(data.graph, batch.edges)
        return dict(self.network.init(key, data.graph, statistics, pairs, batch.cells))

    def sample(self, key: PRNGKeyArray, data: PlusData, shard: Shard) -> tuple[PlusRound, PlusBatch]:
        """Prepares one round: draws what to hide, and computes the features from the rest."""
        steps = self.steps_per_round(data.graph)
        n_targets = steps * self.batch
        n_users, n_services = node_counts(data.graph)

        # One uniform number per target and two per node, all from one call, which compiles faster.
        draws = jax.random.uniform(key, (n_targets + 2 * (n_users + n_services),))
        target_draws, node_draws = jnp.split(draws, [n_targets])
        user_draws, service_draws = jnp.split(node_draws.reshape(2, -1), [n_users], axis=1)
        user_cold_draw, user_context_draw = user_draws
        service_cold_draw, service_context_draw = service_draws

        # Dropping some context teaches the network to do without it, even if every node has some.
        graph = drop_context(
            data.graph, user_context_draw < _CONTEXT_DROPOUT, service_context_draw < _CONTEXT_DROPOUT
        )
        targets = data.training[_draw_training_rows(key, target_draws, data)]
        # Hiding all edges of some nodes teaches it cold start.
        cold_users = user_cold_draw < self.hidden_users
        cold_services = service_cold_draw < self.hidden_services
        user, service = edge_ends(graph)
        cold_edges = cold_users[user] | cold_services[service]

        hidden = jnp.concatenate([targets, data.validation])
        statistics, all_targets = self._features(hide(graph, cold_edges), hidden, targets, shard)
        batches = jax.tree.map(lambda x: x.reshape(steps, self.batch, *x.shape[1:]), all_targets)
        return PlusRound(data._replace(graph=graph), statistics), batches

    def loss(
        self, variables: Tree, shared: PlusRound, batch: PlusBatch, key: PRNGKeyArray, shard: Shard
    ) -> tuple[Float[Array, ""], Tree]:
        """The negative censored log-likelihood per measured value."""
        graph = shared.data.graph
        # A padding edge lies past the graph's end, and counts as not measured.
        measured = graph.edges["mask"].at[batch.edges].get(mode="fill", fill_value=False)
        batch, measured = shard.take((batch, measured))
        pairs = locate_edges(graph, batch.edges)
        mixture: Any = self.network.apply(variables, graph, shared.statistics, pairs, batch.cells)
        log_likelihood = mixture.log_likelihood(graph.edges["value"][batch.edges], *shared.data.bounds)
        total = shard.sum(jnp.sum(log_likelihood * measured))
        return -total / jnp.maximum(shard.sum(measured.sum()), 1), {}

    def validate(self, variables: Tree, data: PlusData) -> Float[Array, ""]:
        """The loss on the validation pairs, with all training pairs visible."""
        statistics, batch = self._features(data.graph, hidden=data.validation, targets=data.validation)
        unused_key = jax.random.PRNGKey(0)
        loss, _ = self.loss(variables, PlusRound(data, statistics), batch, unused_key, ONE_DEVICE)
        return loss

    def optimiser(self, steps: Int[Array, ""]) -> optax.GradientTransformation:
        """Muon for the hidden matrices, and Adam for the biases and the head.

        Muon needs about a third of Adam's steps here.
        """

        def learning_rate(peak: float) -> optax.Schedule:
            return cosine(peak, steps, warm_up=_WARM_UP_FRACTION, floor=_FINAL_RATE_FRACTION)

        muon = optax.contrib.muon(
            learning_rate(self.rate),
            ns_steps=_NEWTON_SCHULZ_STEPS,
            beta=_MUON_MOMENTUM,
            weight_decay=self.decay,
            adam_b2=_ADAM_B2,
            adam_weight_decay=self.decay,
            adam_learning_rate=learning_rate(_ADAM_RATE_FRACTION * self.rate),
            muon_weight_dimension_numbers=_mark_hidden_matrices,
        )
        return optax.chain(optax.clip_by_global_norm(_MAX_GRADIENT_NORM), muon)

    def _features(
        self,
        graph: NeighbourhoodGraph,
        hidden: Int[Array | np.ndarray, " hidden"],
        targets: Int[Array | np.ndarray, " pair"],
        shard: Shard = ONE_DEVICE,
    ) -> tuple[GraphStatistics, PlusBatch]:
        """Computes the network's inputs for the `targets`, from the graph without the `hidden` edges."""
        constants = self.network.constants
        graph = hide_edges(graph, hidden)
        statistics = summarise(graph, shard, constants)
        cells = cell_evidence(graph, statistics, graph.cell[targets], shard, constants)
        return statistics, PlusBatch(jnp.asarray(targets), cells)


def _mark_hidden_matrices(params: Tree) -> Tree:
    """Marks the parameters that Muon updates. Those marked None are left to Adam."""

    def mark(path: Any, leaf: Array) -> Any:
        is_hidden_matrix = leaf.ndim == 2 and path[0].key != "head"
        return optax.contrib.MuonDimensionNumbers() if is_hidden_matrix else None

    marks: Tree = jax.tree.map_with_path(mark, params)
    return marks


def _draw_training_rows(
    key: PRNGKeyArray, uniform: Float[Array, " pair"], data: PlusData
) -> Int[Array, " pair"]:
    """Draws a row of `data.training` for each of the `uniform` numbers, evenly and with replacement."""
    n_edges = edge_count(data.graph)
    n_training = jnp.sum(data.training < n_edges)
    if n_edges <= _MAX_EDGES_FOR_FLOATS:  # which spares the compiler a second generator
        return (uniform * n_training).astype(int)
    return jax.random.randint(jax.random.fold_in(key, 1), uniform.shape, 0, n_training)
