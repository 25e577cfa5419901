"""The best services for a user, from any model."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from jqsp_jax.core.column_names import deduplicate_names, normalise, unused_name
from jqsp_jax.files import PathLike
from jqsp_jax.models.interface import HasDistribution, Rows, Values
from jqsp_jax.models.model import Model
from jqsp_jax.selection import preferences
from jqsp_jax.selection.failures import Failures, Severity
from jqsp_jax.selection.query import (
    Among,
    Columns,
    Subject,
    candidates,
    check_count,
    locate,
    locate_one,
    naming,
)
from jqsp_jax.selection.ranking import Best, Judge, leaves_out_measured


def recommend(
    model: Model, user: Subject | Iterable[str | int] | None = None, k: int = 5, **options: Any
) -> pd.DataFrame:
    """The best `k` services for one user, several or all. See `stream_recommendations` for the `options`.

    Returns:
        A row per recommendation: `user`, `rank`, `service`, the attribute's value, and its `source`, which is
        "measured" or "predicted". Then come the interval of a prediction, if the model gives one;
        the user's own measured `availability` and `mostly_fails`, if the data tells; and `cold`.
    """
    return pd.concat(stream_recommendations(model, user, k, **options), ignore_index=True)


def stream_recommendations(
    model: Model,
    user: Subject | Iterable[str | int] | None = None,
    k: int = 5,
    *,
    by: str | None = None,
    best: Best | None = None,
    among: Among = None,
    pessimistic: bool = False,
    level: float = 0.9,
    include_measured: bool | None = None,
    encoding: str | None = None,
) -> Iterator[pd.DataFrame]:
    """As `recommend`, in tables for a few users at a time. Memory does not grow with the number of users.

    Args:
        user: An id, several ids, a newcomer's context such as `{"country": "Japan"}`, or None for every user.
        by: The attribute to rank by; by default the first whose direction is known.
        best: "lowest" or "highest", where the attribute's name does not tell.
        among: The candidates: service ids, or a table with a column of them.
        pessimistic: Rank by the bad end of the interval of this `level`.
        include_measured: Whether services that the user has measured compete, by their measurement. By
            default they do, except for ratings.
        encoding: Of the table `among`, if it is not detected.
    """
    check_count("k", k)
    model, users = (model, np.arange(len(model.data.users))) if user is None else locate(model, "user", user)
    services, _ = candidates(model, among, encoding)
    judge = Judge(model, by, best, pessimistic, level)
    leave_out = leaves_out_measured(model.data.attributes[judge.attribute], include_measured)
    for rows, standing in judge.standings(users, services):
        barred = standing.measured & leave_out
        top = standing.order(barred)[:, :k]
        row, place = np.nonzero(~np.take_along_axis(barred, top, axis=1))
        chosen = top[row, place]
        columns = [
            ("user", model.data.users.ids[rows[row]]),
            ("rank", place + 1),
            *naming(model, "service", services[chosen]),
            *_values(judge, rows[row], services[chosen]),
            *_failure_columns(judge, rows[row], services[chosen], standing.severity[row, chosen]),
            ("cold", model.data.cold_sides(rows[row], services[chosen])),
        ]
        yield pd.DataFrame(deduplicate_names(columns))


def recommend_preferred(
    model: Model,
    user: Subject,
    net: preferences.Net | PathLike,
    k: int = 5,
    *,
    among: Among = None,
    pessimistic: bool = False,
    level: float = 0.9,
    include_measured: bool | None = None,
    brief: bool = False,
    encoding: str | None = None,
) -> pd.DataFrame:
    """The best `k` services by a preference net. The other arguments are those of `stream_recommendations`.

    The net may read every attribute of the model, measured or else predicted, every context column of the
    services, and the other columns of a table given as `among`. `measured` lists the measured values.
    `brief` leaves out the context columns that the net does not read.
    """
    check_count("k", k)
    net = net if isinstance(net, preferences.Net) else preferences.load_net(net)
    model, row = locate_one(model, "user", user)
    data, (services, extra) = model.data, candidates(model, among, encoding)
    barring = [leaves_out_measured(attribute, include_measured) for attribute in data.attributes]
    fresh = np.isnan(data.lookup(np.full_like(services, row), services)[:, barring]).all(axis=1)
    services, users = services[fresh], np.full(fresh.sum(), row)

    context = data.services.context.iloc[services].set_axis(services)
    if brief:
        context = context.loc[
            :, context.columns.map(normalise).isin([normalise(name) for name in net.columns])
        ]
    values, measured, severity = _expected(model, users, services, pessimistic, level)
    table = pd.DataFrame(values, services, data.attribute_names)
    table.insert(0, "service", data.services.ids[services])
    # The net finds the user's columns by name, so ours give way.
    taken = {*table, *extra, *context}
    fails, whose = unused_name("mostly_fails", taken), unused_name("user", taken)
    names = np.array(data.attribute_names)
    table[unused_name("measured", taken)] = [", ".join(names[which]) for which in measured]
    if severity is not None:
        table[fails] = severity
    table[unused_name("cold", taken)] = data.cold_sides(users, services)
    for described in (extra, context):
        table = table.join(described.drop(columns=table.columns, errors="ignore"))

    ranked = preferences.select(net, table) if len(table) else table.assign(rank=0, score=0.0, reasons="")
    if severity is not None:
        ranked = ranked.sort_values(fails, kind="stable").astype({fails: bool})
    ranked = ranked.head(k)
    ranked = ranked.assign(**{whose: data.users.ids[row]}, rank=np.arange(1, len(ranked) + 1))
    return ranked[[whose, "rank", *ranked.columns.drop([whose, "rank"])]].reset_index(drop=True)


def _expected(
    model: Model, user: Rows, service: Rows, pessimistic: bool, level: float
) -> tuple[Values, Bool[np.ndarray, "pair attribute"], Int[np.ndarray, " pair"] | None]:
    """The values to expect, which of them were measured, and how badly each pair fails, if that is known."""
    data, failures = model.data, Failures(model.data)
    measurements, predictions = data.lookup(user, service), np.array(model.score(user, service))
    severity = failures.severity(user, service, predictions, measurements) if failures.are_known else None
    if pessimistic:
        forecast = model.forecast(user, service, level)
        for a, attribute in enumerate(data.attributes):
            if attribute.lower_is_better is not None:
                predictions[:, a] = (forecast.high if attribute.lower_is_better else forecast.low)[:, a]
    measured = ~np.isnan(measurements)
    return np.where(measured, measurements, predictions), measured, severity


def _failure_columns(judge: Judge, user: Rows, service: Rows, severity: Int[np.ndarray, " pair"]) -> Columns:
    columns: Columns = []
    if judge.model.data.outcomes is not None and judge.name != "availability":
        columns.append(("availability", judge.failures.availability(user, service)))
    if judge.failures.are_known:
        columns.append(("mostly_fails", severity > Severity.WORKS))
    return columns


def _values(judge: Judge, user: Rows, service: Rows) -> Columns:
    model, a, name = judge.model, judge.attribute, judge.name
    measurement = model.data.lookup(user, service)[:, a]
    measured, interval = ~np.isnan(measurement), {}
    if model.has(HasDistribution):
        predicted, _, low, high = model.forecast(user, service, judge.level)
        ends = {f"{name}_low": low, f"{name}_high": high}
        interval = {column: np.where(measured, np.nan, end[:, a]) for column, end in ends.items()}
    else:
        predicted = model.score(user, service)
    source = pd.array(np.where(measured, "measured", "predicted"), dtype="str")
    return [(name, np.where(measured, measurement, predicted[:, a])), ("source", source), *interval.items()]
