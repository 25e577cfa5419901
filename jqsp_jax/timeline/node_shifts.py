"""Lasting shifts of users and services: changes that most of a node's pairs show together."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jqsp_jax.core.column_names import SIDES, Side
from jqsp_jax.timeline.cells import Cells, PerCell, gather, group_into_cells, majority_values
from jqsp_jax.timeline.jumps import find_jumps

# One service that slows down for its only caller is the service's doing. A user needs several witnesses.
_LEAST_PAIRS = {"user": 3, "service": 1}

Ends = dict[Side, Int[np.ndarray, " pair"]]
"""Each pair's user and service."""


class NodeShifts(NamedTuple):
    """The course of all users, or of all services.

    Attributes:
        cells: For each node and period, how far most of its pairs were from their usual values.
        jump: For each of those cells, the size of a shift that began there, or 0.
        since: For each of them, the sum of the node's later shifts.
        of_pairs: That sum for each cell of the pairs.
    """

    cells: Cells
    jump: PerCell
    since: PerCell
    of_pairs: PerCell


def find_node_shifts(residuals: Cells, ends: Ends, length: int) -> dict[Side, NodeShifts]:
    """Finds the shifts of both sides, and gives each change to one side alone.

    Args:
        residuals: How far each cell of the pairs is from its pair's usual value.
        ends: The nodes of the pairs.
        length: How many of each node's latest periods to look at.
    """
    # The side whose nodes have more pairs goes first, since one odd partner sways it less.
    first, second = sorted(SIDES, key=lambda side: len(np.unique(ends[side])))
    shifts = {first: _shifts_of(first, residuals, ends, length)}
    shifts[second] = _shifts_of(second, _without(shifts[first], residuals), ends, length)
    if shifts[first].jump.any() and shifts[second].jump.any():
        shifts[first] = _shifts_of(first, _without(shifts[second], residuals), ends, length)
    return shifts


def _shifts_of(side: Side, residuals: Cells, ends: Ends, length: int) -> NodeShifts:
    node, period, cell = group_into_cells(ends[side][residuals.owner], residuals.period)
    pairs = np.bincount(cell, minlength=len(node))
    cells = Cells(node, period, majority_values(cell, len(node), residuals.value), pairs.astype(float))
    witnessed = np.flatnonzero(pairs >= _LEAST_PAIRS[side])

    nodes = ends[side].max(initial=0) + 1
    rows = gather(witnessed, cells.take(witnessed).latest(nodes, length), fill=-1)
    jump = np.zeros(len(node))
    jump[rows[rows >= 0]] = find_jumps(gather(cells.value, rows))[rows >= 0]
    running = np.cumsum(jump)
    since = gather(running, cells.latest(nodes, 1)[node, 0]) - running
    return NodeShifts(cells, jump, since, since[cell])


def _without(shifts: NodeShifts, residuals: Cells) -> Cells:
    """The residuals as they would be without these shifts, about each pair's new usual value."""
    if not shifts.jump.any():
        return residuals
    values = residuals.value + shifts.of_pairs
    usual = majority_values(residuals.owner, residuals.owner.max() + 1, values)
    return residuals._replace(value=values - usual[residuals.owner])


def present_shift(shifts: NodeShifts, nodes: int) -> Float[np.ndarray, " node"]:
    """How far the shifts have taken each node from where it was for most of the log."""
    return majority_values(shifts.cells.owner, nodes, shifts.since)
