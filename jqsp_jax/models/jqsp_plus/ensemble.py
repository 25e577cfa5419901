"""Running the trained networks: from pairs to mixtures."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float

from jqsp_jax.core.column_names import SIDES
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.errors import InputError
from jqsp_jax.graph.neighbourhoods import (
    LocatedPairs,
    NeighbourhoodGraph,
    NeighbourhoodIndex,
    with_blank_nodes,
)
from jqsp_jax.graph.padding import in_chunks, padded, room_for_nodes
from jqsp_jax.memory import free_memory, require_memory
from jqsp_jax.models.interface import Rows
from jqsp_jax.models.pool.forecasting import PAIRS_PER_CHUNK, THREADS
from jqsp_jax.nn.jqsp_plus.cell_features import pool_cells
from jqsp_jax.nn.jqsp_plus.network import PlusNetwork
from jqsp_jax.nn.jqsp_plus.node_features import EdgeSummary, GraphStatistics, summarise_edges, summarise_nodes
from jqsp_jax.nn.mixture import Mixture, average_mixtures
from jqsp_jax.storage import Tree
from jqsp_jax.training.cluster import min_over_processes

_MAX_COMPONENTS = 512  # each is compiled on its own, and the best effort has 64
_BYTES_PER_SLOT = 512  # of a pair's window: 290 with two attributes, and more with more

_summarise_edges = jax.jit(summarise_edges, static_argnames="constants")
_summarise_nodes = jax.jit(summarise_nodes, static_argnames="constants")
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
    graph: NeighbourhoodGraph
    statistics: GraphStatistics


@dataclass(frozen=True, eq=False)
class FittedEnsemble:
    """Trained networks together with a graph. It summarises the graph once, and then predicts any pairs.

    Attributes:
        network: The architecture and the constants of every member.
        weights: The Flax variables, with the members along the first axis.
        index: The graph to predict from. It may have grown since training.
        chunk: How many pairs to predict at once.
        room: The number of nodes that each side is padded to, so that a newcomer changes no shape.
        edges: The summary of the edges.
        cell_tables: For each kind, the features of all its cells.
    """

    network: PlusNetwork
    weights: Tree
    index: NeighbourhoodIndex
    chunk: int
    room: dict[str, int]
    edges: EdgeSummary
    cell_tables: list[Float[np.ndarray, "cell feature"]]

    @classmethod
    def of(
        cls, network: PlusNetwork, members: list[Tree], index: NeighbourhoodIndex, chunk: int
    ) -> "FittedEnsemble":
        """Summarises the edges for these members, each of which is given by its Flax variables."""
        room = {side: room_for_nodes(len(nodes["degree"])) for side, nodes in index.graph.sides.items()}
        edges = _summarise_edges(with_blank_nodes(index.graph, room), constants=network.constants)
        cell_tables = [_cell_table(network, edges, cell) for cell in np.asarray(index.graph.cell).T]
        weights = jax.device_put(jax.tree.map(lambda *leaves: np.stack(leaves), *members))
        return cls(network, weights, index, chunk, room, edges, cell_tables)

    def has_room_for(self, data: Measurements) -> bool:
        """Whether the nodes of `data` fit into the padded tables."""
        return all(len(data.nodes(side)) <= self.room[side] for side in SIDES)

    def __call__(self, user: Rows, service: Rows) -> Mixture:
        """Predicts the distribution of each pair's standardised values."""
        shared = self._shared
        cell_width = math.prod(self.edges.edge_features.shape[1:])

        def on_chunk(user: Rows, service: Rows) -> Any:
            pairs = self.index.locate(user, service)
            cells = np.empty((len(user), len(self.cell_tables), cell_width), np.float32)
            for kind, table in enumerate(self.cell_tables):
                cells[:, kind] = table[pairs.cell[:, kind]]
            return _ensemble_mixture(self.network, shared, pairs, cells)

        mixture: Mixture = in_chunks(on_chunk, user, service, size=self.chunk, threads=THREADS)
        return mixture

    @cached_property
    def _shared(self) -> _SharedInputs:
        graph = jax.device_put(with_blank_nodes(self.index.graph, self.room))
        statistics = _summarise_nodes(graph.sides, self.edges, constants=self.network.constants)
        # The compiled function returns a copy of the edge features, which need not be held twice.
        return _SharedInputs(self.weights, graph, statistics._replace(edge_features=self.edges.edge_features))


def _cell_table(
    network: PlusNetwork, edges: EdgeSummary, cell: np.ndarray
) -> Float[np.ndarray, "cell feature"]:
    """The features of all cells of one kind. A last row of zeros serves the empty cell, number -1."""
    pooled = np.asarray(_pool_cells(edges.edge_features, cell, constants=network.constants))
    n_cells = cell.max() + 1  # these tables are the bulk of the memory, so they are cut to size
    return padded(pooled[:n_cells], n_cells + 1)


@partial(jax.jit, static_argnums=0)
def _ensemble_mixture(
    network: PlusNetwork, shared: _SharedInputs, pairs: LocatedPairs, cells: Array
) -> Mixture:
    def of_member(variables: Tree) -> Any:
        return network.apply(variables, shared.graph, shared.statistics, pairs, cells)

    return average_mixtures(jax.lax.map(of_member, shared.weights))
