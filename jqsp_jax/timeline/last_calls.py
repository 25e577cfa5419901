"""Outages that began within a period. Its cells also hold earlier successes, so only the calls show them."""

import numpy as np
from jaxtyping import Bool, Int

from jqsp_jax.core.pair_keys import pair_keys
from jqsp_jax.timeline.cells import Cells
from jqsp_jax.timeline.chances import Record
from jqsp_jax.timeline.outages import FAILED
from jqsp_jax.timeline.timeline import Timeline

SURE_OUTAGE = 5
"""So many failed calls in a row are an outage in any log."""

_OWN_FAULT = 2  # failures in a row of one pair, while its service still answered others


def with_last_calls(record: Record, timeline: Timeline, cells: Cells) -> Record:
    """Adds the streaks of failed calls that are sure outages. `cells` are those outside users' outages."""
    calls, pair = timeline.calls, timeline.pair
    failed = np.flatnonzero(calls.success <= FAILED)
    if not len(failed):
        return record
    failed = failed[
        np.isin(pair_keys(pair[failed], timeline.period[failed]), pair_keys(cells.owner, cells.period))
    ]
    user, service = timeline.ends["user"], timeline.ends["service"]
    own, since_any_answer = (
        np.bincount(pair[failed], calls.count[failed] * _follow_successes(timeline, owner, failed), len(user))
        for owner in (pair, calls.service)
    )
    # A user who now reaches none of several services may be at the start of an outage of its own.
    is_cut_off = ((np.bincount(user, own == 0) == 0) & (np.bincount(user) > 1))[user]
    is_witness = ~is_cut_off & (own - since_any_answer < _OWN_FAULT)
    of_services = np.bincount(service, since_any_answer * is_witness)
    of_pairs = np.maximum(own * ~is_cut_off, of_services[service])
    failures = np.maximum(record.failures, of_pairs * (of_pairs >= SURE_OUTAGE))
    return record._replace(
        failures=failures,
        service_failures=np.maximum(record.service_failures, of_services * (of_services >= SURE_OUTAGE)),
    )


def _follow_successes(
    timeline: Timeline, owner: Int[np.ndarray, " call"], rows: Int[np.ndarray, " row"]
) -> Bool[np.ndarray, " row"]:
    """Marks those of these calls that are later than every success of their owner."""
    period, time = timeline.period, timeline.calls.time
    good = np.flatnonzero(timeline.calls.success > FAILED)
    last_period = np.full(owner.max() + 1, -1)
    np.maximum.at(last_period, owner[good], period[good])
    good = good[period[good] == last_period[owner[good]]]
    last_time = np.full(len(last_period), np.nan)
    np.fmax.at(last_time, owner[good], time[good])
    periods_later = period[rows] - last_period[owner[rows]]
    return np.asarray((periods_later > 0) | ((periods_later == 0) & (time[rows] > last_time[owner[rows]])))
