"""The section on incidents: what `changes` found, each with the course of its user or service."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.explanation.changes import changes
from jqsp_jax.models.model import Model
from jqsp_jax.selection.page.charts import draw_course
from jqsp_jax.selection.page.wording import moment
from jqsp_jax.timeline.levels import residuals_of
from jqsp_jax.timeline.timeline import Timeline, has_timeline

MOST_INCIDENTS = 24
_LEAST_CONTEXT = 24  # periods to either side of an incident
_MOST_POINTS = 300


class Incident(NamedTuple):
    """One incident in words. `chart` is the address of an image, and `caption` says what that shows."""

    side: str
    id: str
    kind: str
    over: bool
    since: str
    until: str
    evidence: str
    chart: str
    caption: str


class Incidents(NamedTuple):
    """The first incidents, and how many there are in all. A log without times is not `searched`."""

    shown: list[Incident]
    total: int
    ongoing: int
    searched: bool


def find_incidents(model: Model) -> pd.DataFrame:
    """The table of `changes`, which is empty for a log that cannot show any."""
    if has_timeline(model.data):
        return changes(model)
    return pd.DataFrame(columns=["side", "id", "over"]).astype({"over": bool})


def describe_incidents(data: Measurements, found: pd.DataFrame) -> Incidents:
    """Words and draws the first incidents of `found`."""
    courses = _Courses(Timeline(data))
    shown = [_describe(courses, row) for row in found.head(MOST_INCIDENTS).to_dict("records")]
    return Incidents(shown, len(found), int((~found["over"]).sum()), has_timeline(data))


class _Courses:
    """The course of any node over the periods. What all nodes share is worked out once."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self._cells: dict[str | None, pd.DataFrame] = {}

    def of(self, side: str, node: int, attribute: str | None) -> "pd.Series[float]":
        """By time: the share of calls that succeeded, or else an attribute as a multiple of the usual."""
        if attribute not in self._cells:
            self._cells[attribute] = self._find_cells(attribute)
        cells = self._cells[attribute]
        cells = cells[cells[side] == node]
        if attribute is None:
            succeeded = (cells["value"] * cells["count"]).groupby(cells["time"]).sum()
            return succeeded / cells.groupby("time")["count"].sum()
        return cells.groupby("time")["value"].median().map(np.exp)

    def _find_cells(self, attribute: str | None) -> pd.DataFrame:
        timeline, data = self.timeline, self.timeline.data
        if attribute is None:
            cells = timeline.fractions()
        else:
            logarithms = timeline.logarithms(data.attributes[data.attribute(attribute)])[0]
            cells = residuals_of(logarithms, len(timeline.ends["user"]))[1]
        clock = timeline.calls.period if data.schema.time is None else timeline.calls.time
        time_of_period = pd.Series(clock, dtype=float).groupby(timeline.period).mean()
        ends: dict[str, np.ndarray] = {side: nodes[cells.owner] for side, nodes in timeline.ends.items()}
        time = time_of_period[cells.period].to_numpy()
        return pd.DataFrame({**ends, "time": time, "value": cells.value, "count": cells.count}).dropna()


def _describe(courses: _Courses, found: dict[Any, Any]) -> Incident:
    data = courses.timeline.data
    side, is_outage = found["side"], found["kind"] == "outage"
    node = int(data.nodes(side).rows([found["id"]])[0])
    course = courses.of(side, node, None if is_outage else found["attribute"])
    unit = "update" if data.schema.time is None else "slice"
    return Incident(
        side,
        found["id"],
        found["kind"],
        found["over"],
        since=moment(found["since"], unit),
        until=moment(found["until"], unit),
        evidence=found["evidence"],
        chart="" if course.empty else _chart(course, found["since"], found["until"], is_outage),
        caption="Calls that succeeded" if is_outage else f"{found['attribute']}, against the usual value",
    )


def _chart(course: "pd.Series[float]", since: Any, until: Any, is_outage: bool) -> str:
    """Draws the incident with some time before and after it, so that a short one can be seen."""
    times = course.index.to_numpy(float)
    dated = isinstance(since, pd.Timestamp) or since is pd.NaT
    start, end = (
        default if pd.isna(time) else time.timestamp() if dated else time
        for time, default in ((since, times[0]), (until, times[-1]))
    )
    first, last = np.searchsorted(times, [start, end])
    context = max(_LEAST_CONTEXT, last - first)
    near = course.iloc[max(0, first - context) : last + context]
    bins = np.arange(len(near)) * min(_MOST_POINTS, len(near)) // len(near)
    merged = near.rename("value").reset_index().groupby(bins).mean().set_index("time")["value"]
    return draw_course(merged, start, max(start, end), is_share=is_outage, dated=dated)
