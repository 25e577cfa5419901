"""Running the trained networks: from pairs to mixtures."""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jraph
import numpy as np
from jaxtyping import Array, Float

from jqsp_jax.errors import InputError
from jqsp_jax.graph.neighbourhoods import LocatedPairs, NeighbourhoodIndex
from jqsp_jax.graph.padding import in_chunks, padded
from jqsp_jax.memory import free_memory, require_memory
from jqsp_jax.models.interface import Rows
from jqsp_jax.models.pool.forecasting import PAIRS_PER_CHUNK, THREADS
from jqsp_jax.nn.jqsp_plus.cell_features import pool_cells
from jqsp_jax.nn.jqsp_plus.network import PlusNetwork
from jqsp_jax.nn.jqsp_plus.node_features import GraphStatistics, summarise
from jqsp_jax.nn.mixture import Mixture, average_mixtures
from jqsp_jax.storage import Tree
from jqsp_jax.training.cluster import min_over_processes

_MAX_COMPONENTS = 512  # each is compiled on its own, and the best effort has 64
_BYTES_PER_SLOT = 512  # of a pair's window: 290 with two attributes, and more with more

_summarise = jax.jit(summarise, static_argnames="constants")
_pool_cells = jax.jit(pool_cells, static_argnames="constants")


def require_forecastable(network: PlusNetwork, members: int) -> None:
    """Refuses, before training, an ensemble that could be trained but is too large to predict with."""
    components = members * network.mixture
    if components > _MAX_COMPONENTS:
        raise InputError(
            f"{members:,} members with a mixture of {network.mixture:,} pool {components:,} distributions, "
            f"and the most is {_MAX_COMPONENTS}; set a lower `members` or `mixture`"
        )
    slots = network.raters + network.siblings
    require_memory(
        THREADS * PAIRS_PER_CHUNK * slots * _BYTES_PER_SLOT,
        f"predicting from {slots:,} raters and siblings",
        "set a lower `raters` or `siblings`",
        free_bytes=min_over_processes(free_memory()),
    )


class _SharedInputs(NamedTuple):
    """What every chunk of pairs needs on the device. `weights` has the members along its first axis."""

    weights: Tree
    graph: jraph.GraphsTuple
    statistics: GraphStatistics


class FittedEnsemble:
    """Trained networks together with a graph. It summarises the graph once, and then predicts any pairs.

    Args:
        network: The architecture and the constants of every member.
        members: The Flax variables of each member.
        index: The graph to predict from. It may have grown since training.
    """

    def __init__(self, network: PlusNetwork, members: list[Tree], index: NeighbourhoodIndex):
        self._network = network
        self._index = index

        statistics = _summarise(index.graph, constants=network.constants)
        weights = jax.tree.map(lambda *leaves: np.stack(leaves), *members)
        self._shared = jax.device_put(_SharedInputs(weights, index.graph, statistics))
        self._cell_width = math.prod(statistics.edge_features.shape[1:])
        self._cell_tables = [
            self._cell_table(statistics, cell) for cell in np.asarray(index.graph.edges["cell"]).T
        ]

    def __call__(self, user: Rows, service: Rows) -> Mixture:
        """Predicts the distribution of each pair's standardised values."""

        def on_chunk(user: Rows, service: Rows) -> Any:
            pairs = self._index.locate(user, service)
            cells = np.empty((len(user), len(self._cell_tables), self._cell_width), np.float32)
            for kind, table in enumerate(self._cell_tables):
                cells[:, kind] = table[pairs.cell[:, kind]]
            return _ensemble_mixture(self._network, self._shared, pairs, cells)

        mixture: Mixture = in_chunks(on_chunk, user, service, size=PAIRS_PER_CHUNK, threads=THREADS)
        return mixture

    def _cell_table(self, statistics: GraphStatistics, cell: np.ndarray) -> Float[np.ndarray, "cell feature"]:
        """The features of all cells of one kind. A last row of zeros serves the empty cell, number -1."""
        pooled = np.asarray(_pool_cells(statistics.edge_features, cell, constants=self._network.constants))
        n_cells = cell.max() + 1  # these tables are the bulk of the memory, so they are cut to size
        return padded(pooled[:n_cells], n_cells + 1)


@partial(jax.jit, static_argnums=0)
def _ensemble_mixture(
    network: PlusNetwork, shared: _SharedInputs, pairs: LocatedPairs, cells: Array
) -> Mixture:
    def of_member(variables: Tree) -> Any:
        return network.apply(variables, shared.graph, shared.statistics, pairs, cells)

    return average_mixtures(jax.lax.map(of_member, shared.weights))
