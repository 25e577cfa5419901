"""The incidents of a log: outages and lasting shifts of its users and services."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool

from jqsp_jax.core.attributes import Attribute
from jqsp_jax.core.column_names import SIDES, Side
from jqsp_jax.core.times import as_moments
from jqsp_jax.errors import InputError
from jqsp_jax.models.model import Model
from jqsp_jax.text import counted
from jqsp_jax.timeline.chances import without_user_outages
from jqsp_jax.timeline.levels import residuals_of
from jqsp_jax.timeline.node_shifts import NodeShifts, find_node_shifts
from jqsp_jax.timeline.outages import Outages, find_service_outages, find_user_outages, has_failed
from jqsp_jax.timeline.timeline import Timeline, has_timeline

_COLUMNS = ["side", "id", "kind", "attribute", "factor", "since", "until", "over", "calls", "evidence"]
_PERIODS_SEARCHED = 2000  # of each node
_LEAST_SHIFT = np.log(1.5)
_LEAST_CELLS = 4  # of pairs, behind a shift that is over; one that goes on may still be young

Incident = dict[str, Any]


def changes(model: Model) -> pd.DataFrame:
    """Lists the incidents in a model's log: which user or service failed, or became slower or faster.

    Args:
        model: Any model whose log has times, or that has been updated.

    Returns:
        A row per incident. Those that go on come first, and then the latest. The columns are `side` ("user"
        or "service"), its `id`, and the `kind`: "outage", "slowdown" or "speed-up". A shift has an
        `attribute`, and the `factor` by which that changed. `since` and `until` are the times of the
        incident's first and last call; `until` is empty unless it is `over`. `calls` counts its calls, and
        `evidence` describes them. If the log has no times, its updates are numbered in their place.

    Raises:
        InputError: If the log has neither times nor repeated calls.

    Examples:
        >>> import jqsp_jax as jq
        >>> log = jq.simulate_log(days=3, incidents=1)
        >>> found = jq.changes(jq.fit(log.data, "imean"))
        >>> found["id"].tolist() == log.incidents["id"].tolist(), found["kind"].tolist()
        (True, ['outage'])
    """
    if not has_timeline(model.data):
        raise InputError(
            "this model's log has no times and one call per pair, so it shows no change; "
            "fit a log with a column of times, or add later calls with an update"
        )
    timeline = Timeline(model.data)
    incidents = list(_outages(timeline))
    for attribute in filter(lambda one: one.is_positive, model.data.attributes):
        residuals = residuals_of(timeline.logarithms(attribute)[0], len(timeline.ends["user"]))[1]
        shifts = find_node_shifts(residuals, timeline.ends, _PERIODS_SEARCHED)
        for side in SIDES:
            incidents += _shifts(timeline, attribute, side, shifts[side])

    table = pd.DataFrame(incidents, columns=_COLUMNS)
    table = table.astype({"factor": float, "since": float, "until": float, "over": bool, "calls": int})
    table = table.astype(dict.fromkeys(["side", "id", "kind", "attribute", "evidence"], "str"))
    table = table.sort_values(["over", "since"], ascending=[True, False], ignore_index=True, kind="stable")
    if (clock := model.data.schema.time) is not None:
        table = table.assign(
            **{name: as_moments(table[name].to_numpy(), clock) for name in ("since", "until")}
        )
    return table


def _outages(timeline: Timeline) -> Iterator[Incident]:
    cells = timeline.fractions()
    if not has_failed(cells).any():
        return
    found: dict[Side, Outages] = {
        "user": find_user_outages(cells, timeline.ends),
        "service": find_service_outages(without_user_outages(cells, timeline.ends), timeline.ends),
    }
    for side, outages in found.items():
        for node, first, last, is_over in zip(*outages[:4], strict=True):
            incident = _incident(timeline, side, node, first, last, is_over)
            yield incident | {"kind": "outage", "evidence": f"{incident['evidence']} failed"}


def _shifts(timeline: Timeline, attribute: Attribute, side: Side, shifts: NodeShifts) -> Iterator[Incident]:
    """An incident lasts from a jump away from the node's normal level until the node is back there."""
    cells = shifts.cells
    for node in np.unique(cells.owner[shifts.jump != 0]):
        rows = np.flatnonzero(cells.owner == node)
        stretch = np.cumsum(shifts.jump[rows] != 0)
        levels = pd.Series(cells.value[rows]).groupby(stretch).transform("median").to_numpy()
        # The first level is the normal one, unless it soon gave way to a better one that lasted.
        normal = levels[0]
        worse = 1 if attribute.lower_is_better else -1
        is_brief = np.count_nonzero(stretch == 0) < len(rows) / 4
        if is_brief and worse * (normal - np.median(levels)) > _LEAST_SHIFT:
            normal = np.median(levels)
        direction = np.sign(worse * (levels - normal)) * (np.abs(levels - normal) > _LEAST_SHIFT)
        for run in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(direction)) + 1):
            is_over = run[-1] < len(rows) - 1
            if not direction[run[0]] or (is_over and cells.count[rows[run]].sum() < _LEAST_CELLS):
                continue
            first, last = cells.period[rows[run[[0, -1]]]]
            factor = float(np.exp(np.median(cells.value[rows[run]]) - normal))
            incident = _incident(timeline, side, node, first, last, is_over)
            yield incident | {
                "kind": "slowdown" if direction[run[0]] > 0 else "speed-up",
                "attribute": attribute.name,
                "factor": factor,
                "evidence": f"{incident['evidence']} had {factor:.2g} times the usual {attribute.name}",
            }


def _incident(timeline: Timeline, side: Side, node: int, first: int, last: int, is_over: bool) -> Incident:
    """What all kinds of incident have in common: the node's calls in those periods."""
    calls = timeline.calls
    is_inside: Bool[np.ndarray, " call"] = getattr(calls, side) == node
    rows = np.flatnonzero(is_inside)
    rows = rows[(first <= timeline.period[rows]) & (timeline.period[rows] <= last)]
    time = calls.period[rows] if timeline.data.schema.time is None else calls.time[rows]
    count = round(calls.count[rows].sum())
    pairs = len(np.unique(timeline.pair[rows]))
    partners = f"to {counted(pairs, 'service')}" if side == "user" else f"from {counted(pairs, 'user')}"
    periods = len(np.unique(timeline.period[rows]))
    return {
        "side": side,
        "id": timeline.data.nodes(side).ids[node],
        "since": np.fmin.reduce(time),
        "until": np.fmax.reduce(time) if is_over else np.nan,
        "over": is_over,
        "calls": count,
        "evidence": f"{counted(count, 'call')} {partners} in {counted(periods, 'period')}",
    }
