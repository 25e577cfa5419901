"""The section on how far to trust the model: its error, and how much and how recent its data is."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from jqsp_jax.core.column_names import SIDES
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.mesh import is_same_node, user_rows_of_services
from jqsp_jax.core.times import as_moments
from jqsp_jax.models.model import Model
from jqsp_jax.selection.page.wording import duration, moment, percent
from jqsp_jax.text import counted


class Fact(NamedTuple):
    """A figure, what it is a figure of, and a sentence or two on how to read it."""

    label: str
    figure: str
    note: str


class Trust(NamedTuple):
    """The model's own `error` line, which may be empty, and the facts about its data."""

    error: str
    latest_call: str
    coverage: Fact
    age: Fact
    others: list[Fact]


def describe_trust(model: Model, now: pd.Timestamp) -> Trust:
    """Gathers what says how far the page's figures can be trusted at the time `now`."""
    data = model.data
    latest, clock = np.fmax.reduce(data.calls.time, initial=np.nan), data.schema.time
    latest_call = ""
    if clock is not None and not np.isnan(latest):
        latest_call = moment(as_moments(np.array([latest]), clock)[0], "slice")
    age, *silences = _ages(data, latest, latest_call, now)
    return Trust(model.trust(), latest_call, _coverage(data), age, [_calls(data), *silences, _cold(data)])


def _coverage(data: Measurements) -> Fact:
    pairs = len(data.users) * len(data.services) - int((user_rows_of_services(data) >= 0).sum())
    measured = int((~is_same_node(data, data.user, data.service)).sum())
    return Fact(
        "Pairs measured", percent(measured / max(1, pairs)), f"{measured:,} of {counted(pairs, 'pair')}."
    )


def _calls(data: Measurements) -> Fact:
    calls = data.calls
    note = "The log records no failures."
    if data.outcomes is not None:
        note = f"{percent(calls.failures / calls.count.sum()).capitalize()} of them failed."
    return Fact("Calls", f"{calls.count.sum():,.0f}", note)


def _ages(data: Measurements, latest: float, latest_call: str, now: pd.Timestamp) -> Iterator[Fact]:
    label = "Age of the data"
    if not latest_call:
        yield Fact(label, "Unknown", "The log has no times.")
        return
    if data.schema.time is not None and data.schema.time.format == "slice":
        yield Fact(label, "Unknown", f"The log has no dates. Its latest call is in {latest_call}.")
        return
    if (age := now.timestamp() - latest) < 0:
        yield Fact(label, "Unknown", f"The latest call is dated {latest_call}, after this page was written.")
    else:
        yield Fact(label, duration(age), "When this page was written.")
    waits = latest - pd.Series(data.calls.time).groupby(data.calls.keys).max()
    yield Fact(
        "Longest silence",
        duration(waits.max()),
        f"From a pair's last call to the end of the log. The median is {duration(waits.median())}.",
    )


def _cold(data: Measurements) -> Fact:
    counts = {side: int(data.cold(side).sum()) for side in SIDES}
    if not any(counts.values()):
        return Fact("Never measured", "None", "Every user and every service has a measurement.")
    figure = ", ".join(counted(count, side) for side, count in counts.items() if count)
    return Fact("Never measured", figure, "Predictions for these are the least certain.")
