"""Users and services whose calls all fail. The cells here hold the fraction of calls that succeeded."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jqsp_jax.timeline.cells import Cells, group_into_cells
from jqsp_jax.timeline.node_shifts import Ends

FAILED = 0.1  # a cell with at most this fraction of successes has failed
# Before a pair's own record counts, its calls are assumed to fail this often.
_PRIOR_FAILURE_RATE = 0.01
_PRIOR_CELLS = 5
# The evidence for an outage is the negative log of the chance that its calls all failed independently.
_EVIDENCE = {"user": 9.0, "service": 12.0}
_LEAST_SERVICES = 2  # that must fail together before the user is blamed


class Outages(NamedTuple):
    """The outages of one side.

    Attributes:
        node: The user or the service of each.
        first: Its first period.
        last: Its last period.
        is_over: Whether a call of the node has succeeded since.
        of_cell: For each cell of the pairs, the number of the outage that it belongs to, or -1.
    """

    node: Int[np.ndarray, " outage"]
    first: Int[np.ndarray, " outage"]
    last: Int[np.ndarray, " outage"]
    is_over: Bool[np.ndarray, " outage"]
    of_cell: Int[np.ndarray, " cell"]


def has_failed(cells: Cells) -> Bool[np.ndarray, " cell"]:
    """Marks the cells in which all calls, or nearly all, failed."""
    return cells.value <= FAILED


def find_user_outages(cells: Cells, ends: Ends) -> Outages:
    """Finds the times at which a user reached nothing, although its services were not seen to be down."""
    failed = has_failed(cells)
    _, _, of_user = group_into_cells(ends["user"][cells.owner], cells.period)
    _, _, of_service = group_into_cells(ends["service"][cells.owner], cells.period)
    reached_something = np.bincount(of_user, ~failed)[of_user] > 0
    fails_for_others = np.bincount(of_service, failed & reached_something)[of_service] > 0
    has_ever_worked = np.bincount(cells.owner, ~failed)[cells.owner] > 0
    is_witness = failed & has_ever_worked & ~fails_for_others
    has_witnesses = np.bincount(of_user, is_witness)[of_user] >= _LEAST_SERVICES
    # One period with enough witnesses vouches for the whole run of periods in which nothing was reached.
    return _runs(cells, ends["user"], ~reached_something, is_witness & has_witnesses, _EVIDENCE["user"])


def find_service_outages(cells: Cells, ends: Ends) -> Outages:
    """Finds the times at which a service answered nobody. Cells of users' outages must be left out."""
    failed = has_failed(cells)
    _, _, of_service = group_into_cells(ends["service"][cells.owner], cells.period)
    is_silent = np.bincount(of_service, ~failed)[of_service] == 0
    has_ever_worked = np.bincount(cells.owner, ~failed)[cells.owner] > 0
    never_answered = np.bincount(ends["service"][cells.owner], ~failed)[ends["service"][cells.owner]] == 0
    return _runs(
        cells,
        ends["service"],
        is_silent,
        is_silent & (has_ever_worked | never_answered),
        _EVIDENCE["service"],
    )


def _runs(
    cells: Cells,
    node_of_pair: Int[np.ndarray, " pair"],
    is_down: Bool[np.ndarray, " cell"],
    is_witness: Bool[np.ndarray, " cell"],
    least_evidence: float,
) -> Outages:
    """Joins the periods in which a node is down into runs, and keeps those that are unlikely to be chance."""
    node, period, of_node = group_into_cells(node_of_pair[cells.owner], cells.period)
    node_is_down = np.bincount(of_node, is_down) > 0
    goes_on = np.append(False, node_is_down[:-1] & node_is_down[1:] & (node[:-1] == node[1:]))
    starts = np.flatnonzero(node_is_down & ~goes_on)
    ends = np.flatnonzero(node_is_down & ~np.append(goes_on[1:], False))
    run = np.searchsorted(starts, of_node, side="right") - 1

    # The calls of one period tend to fail together, so they count by the root of their number.
    surprise = -np.log(_failure_rates(cells, is_down)) * np.sqrt(cells.count)
    is_outage = np.bincount(run[is_witness], surprise[is_witness], len(starts)) >= least_evidence
    number = np.append(np.where(is_outage, np.cumsum(is_outage) - 1, -1), -1)
    starts, ends = starts[is_outage], ends[is_outage]
    is_over = np.append(node, -1)[ends + 1] == node[ends]
    return Outages(node[starts], period[starts], period[ends], is_over, np.where(is_down, number[run], -1))


def _failure_rates(cells: Cells, is_down: Bool[np.ndarray, " cell"]) -> Float[np.ndarray, " cell"]:
    """How often each cell's pair fails at other times. Each other time that it was down counts once."""
    begins = is_down & (cells.is_first | ~np.roll(is_down, 1))
    other_runs = (np.bincount(cells.owner, begins) - 1).clip(min=0)
    failures = np.bincount(cells.owner, has_failed(cells) & ~is_down) + other_runs
    total = np.bincount(cells.owner, ~is_down) + other_runs
    return np.asarray(((failures + _PRIOR_FAILURE_RATE * _PRIOR_CELLS) / (total + _PRIOR_CELLS))[cells.owner])
