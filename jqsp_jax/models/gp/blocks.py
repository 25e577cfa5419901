"""Cutting many pairs into blocks, because exact inference costs the cube of their number.

Each block is a Gaussian process of its own (a local expert), and all share the kernel's parameters. The pairs
are ordered by the nodes of the larger side, with similar nodes next to each other. So a block holds all
measurements of some nodes, and most of those that are like them.
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from jqsp_jax.core.column_names import Side
from jqsp_jax.core.pair_keys import Keys, pair_keys
from jqsp_jax.models.gp.inputs import KernelInputs
from jqsp_jax.models.interface import Rows
from jqsp_jax.models.pool.node_table import NodeTable

_LONGITUDE_BANDS = 12


class Blocks(NamedTuple):
    """Gives every pair, measured or not, its block.

    Attributes:
        nodes: The numbering of the nodes.
        rank: Each node's place in the order. A pair belongs to the one of its nodes that comes first.
        starts: The key at which each block but the first begins.
    """

    nodes: NodeTable
    rank: Int[np.ndarray, " node"]
    starts: Keys

    @classmethod
    def of(cls, inputs: KernelInputs, user: Rows, service: Rows, size: int) -> "Blocks":
        """Cuts the given pairs into blocks of about equal size, which is about `size` at the most."""
        nodes = inputs.nodes
        other = nodes.of_service[service]
        by_users = nodes.data.schema.mesh or len(np.unique(user)) >= len(np.unique(other))
        side: Side = "user" if by_users else "service"
        context = inputs.sides[side]
        comes_later = ~nodes.are_on(side)
        x, y, _ = nodes.position.T
        band = np.floor(np.arctan2(y, x) * _LONGITUDE_BANDS / (2 * np.pi))
        # A label's number depends on no later node, so newcomers do not move the others.
        finest_first = reversed(np.asarray(context.group).T)  # the last key of `lexsort` counts most
        rank = np.argsort(np.lexsort([*finest_first, band, comes_later]))

        keys = np.sort(cls(nodes, rank, np.empty(0, int)).keys(user, service))
        count = math.ceil(len(keys) / size)
        return cls(nodes, rank, np.unique(keys[np.arange(1, count) * len(keys) // count]))

    def keys(self, user: Rows, service: Rows) -> Keys:
        """Each pair's place in the order. Both directions of a link have the same."""
        ends = self.rank[user], self.rank[self.nodes.of_service[service]]
        return pair_keys(np.maximum(*ends), np.minimum(*ends))

    def members(self, user: Rows, service: Rows) -> list[Rows]:
        """For each block, the numbers of those of the given pairs that belong to it."""
        block = np.searchsorted(self.starts, self.keys(user, service), side="right")
        order = np.argsort(block, kind="stable")
        return np.split(order, np.searchsorted(block[order], np.arange(1, len(self.starts) + 1)))
