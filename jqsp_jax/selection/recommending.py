"""The best services for a user, from any model: by one attribute, or by a preference net."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from jaxtyping import Int

from jqsp_jax.core.column_names import deduplicate_names, normalise, unused_name
from jqsp_jax.core.mesh import is_same_node
from jqsp_jax.errors import check_count
from jqsp_jax.files import PathLike
from jqsp_jax.models.interface import HasDistribution, Rows
from jqsp_jax.models.model import Model
from jqsp_jax.selection.failures import Failures, Severity
from jqsp_jax.selection.query import (
    Candidates,
    NodeRef,
    ResultColumns,
    label_columns,
    locate,
    locate_one,
    read_candidates,
)
from jqsp_jax.selection.ranking import Estimates, GoodEnd, Ranker, best_first, excludes_measured

if TYPE_CHECKING:
    from jqsp_jax.selection.preferences import Net


def recommend(
    model: Model,
    user: NodeRef | Iterable[str | int] | None = None,
    k: int = 5,
    *,
    by: str | None = None,
    best: GoodEnd | None = None,
    among: Candidates = None,
    pessimistic: bool = False,
    level: float = 0.9,
    include_measured: bool | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Lists the best services for one user, for several, or for all.

    A service is ranked by the value to expect in the next period, as `predict` gives it. If the log has no
    times and no repeats, the user's own measurement takes the place of the prediction.
    Services that mostly fail come last, however fast they are. A node of a mesh is never offered itself.

    Args:
        model: A fitted model.
        user: An id, several ids, the context of a new user such as `{"country": "Japan"}`, or None for all.
        k: How many services to list for each user.
        by: The attribute to rank by; by default the first whose direction is known.
        best: "lowest" or "highest", if the attribute's name does not tell which end is good.
        among: The services to choose from: ids, or a table with a column of them. By default, all.
        pessimistic: Rank by the bad end of the prediction interval, and not by the prediction.
        level: The level of the prediction intervals.
        include_measured: Whether to list services that the user has measured. By default they are listed,
            except for ratings.
        encoding: The text encoding of the table `among`, if it is detected wrongly.

    Returns:
        A row per recommendation: `user`, `rank`, `service`, the attribute's value, and its `source`, which is
        "measured" or "predicted". Then come the prediction interval, if the model gives one; the user's own
        measured `availability` and `mostly_fails`, if the data records failures; `calls` and `last_call`,
        if the log has repeats or times; and `cold`, which says whether the user or the service has no
        measurements.

    Raises:
        InputError: If an id or the attribute is unknown, or the attribute's direction is. Also if
            `pessimistic` is set and the model gives no intervals.

    Examples:
        >>> import jqsp_jax as jq
        >>> model = jq.fit(jq.read("data/probes.csv"), "imean")
        >>> jq.recommend(model, "probe-00", k=2)[["rank", "service", "rt", "source"]].round(2)
           rank service    rt    source
        0     1  api-35  0.24  measured
        1     2  api-29  0.25  measured
    """
    tables = stream_recommendations(
        model,
        user,
        k,
        by=by,
        best=best,
        among=among,
        pessimistic=pessimistic,
        level=level,
        include_measured=include_measured,
        encoding=encoding,
    )
    return pd.concat(tables, ignore_index=True)


def stream_recommendations(
    model: Model,
    user: NodeRef | Iterable[str | int] | None = None,
    k: int = 5,
    *,
    by: str | None = None,
    best: GoodEnd | None = None,
    among: Candidates = None,
    pessimistic: bool = False,
    level: float = 0.9,
    include_measured: bool | None = None,
    encoding: str | None = None,
) -> Iterator[pd.DataFrame]:
    """Yields the best services for a few users at a time, so that memory does not grow with their number.

    Args:
        model: A fitted model.
        user: An id, several ids, the context of a new user such as `{"country": "Japan"}`, or None for all.
        k: How many services to list for each user.
        by: The attribute to rank by; by default the first whose direction is known.
        best: "lowest" or "highest", if the attribute's name does not tell which end is good.
        among: The services to choose from: ids, or a table with a column of them. By default, all.
        pessimistic: Rank by the bad end of the prediction interval, and not by the prediction.
        level: The level of the prediction intervals.
        include_measured: Whether to list services that the user has measured. By default they are listed,
            except for ratings.
        encoding: The text encoding of the table `among`, if it is detected wrongly.

    Yields:
        Consecutive parts of the table that `recommend` returns.

    Raises:
        InputError: In the same cases as `recommend`, when the first table is asked for.

    Examples:
        >>> import jqsp_jax as jq
        >>> model = jq.fit(jq.read("data/probes.csv"), "imean")
        >>> sum(len(table) for table in jq.stream_recommendations(model, k=2)) / len(model.data.users)
        2.0
    """
    check_count("k", k)
    if user is None:
        users = np.arange(len(model.data.users))
    else:
        model, users = locate(model, "user", user)
    services, _ = read_candidates(model, among, encoding)
    ranker = Ranker(model, by, best, pessimistic, level)
    exclude_measured = excludes_measured(ranker.attribute, include_measured)
    for some_users, grid in ranker.grids(users, services):
        is_excluded = (grid.is_measured & exclude_measured) | grid.is_itself
        top = grid.order(is_excluded)[:, :k]
        row, place = np.nonzero(~np.take_along_axis(is_excluded, top, axis=1))
        column = top[row, place]
        pair_user = some_users[row]
        pair_service = services[column]
        columns = [
            ("user", model.data.users.ids[pair_user]),
            ("rank", place + 1),
            *label_columns(model, "service", pair_service),
            *_value_columns(ranker, pair_user, pair_service),
            *_failure_columns(ranker, pair_user, pair_service, grid.severity[row, column]),
            *([] if model.next_period is None else model.next_period.evidence(pair_user, pair_service)),
            ("cold", model.data.cold_sides(pair_user, pair_service)),
        ]
        yield pd.DataFrame(deduplicate_names(columns))


def _value_columns(ranker: Ranker, user: Rows, service: Rows) -> ResultColumns:
    """The attribute's value, its source, and the interval of each value that is a prediction."""
    level = ranker.level if ranker.model.has(HasDistribution) else None
    estimates = Estimates.of(ranker.model, user, service, level)
    name = ranker.attribute.name
    is_measured = estimates.is_measured[:, ranker.position]
    columns: ResultColumns = [
        (name, estimates.expected(ranker.position)),
        ("source", pd.array(np.where(is_measured, "measured", "predicted"), dtype="str")),
    ]
    if estimates.forecast is not None:
        has_no_interval = is_measured & (ranker.position not in estimates.followed)
        for suffix, end in (("low", estimates.forecast.low), ("high", estimates.forecast.high)):
            columns.append((f"{name}_{suffix}", np.where(has_no_interval, np.nan, end[:, ranker.position])))
    return columns


def _failure_columns(
    ranker: Ranker, user: Rows, service: Rows, severity: Int[np.ndarray, " pair"]
) -> ResultColumns:
    """The columns `availability` and `mostly_fails`, as far as the data records failures."""
    columns: ResultColumns = []
    if ranker.model.data.outcomes is not None and ranker.attribute.name != "availability":
        columns.append(("availability", ranker.failures.availability(user, service)))
    if ranker.failures.are_known:
        columns.append(("mostly_fails", severity > Severity.WORKS))
    return columns


def recommend_preferred(
    model: Model,
    user: NodeRef,
    net: "Net | PathLike",
    k: int = 5,
    *,
    among: Candidates = None,
    pessimistic: bool = False,
    level: float = 0.9,
    include_measured: bool | None = None,
    brief: bool = False,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Lists the best services for a user by a preference net.

    The net may read every attribute of the model (the measurement, or else the prediction), the other
    columns of a table given as `among`, and the context of the services. Services that mostly fail come last.

    Args:
        model: A fitted model.
        user: An id, or the context of a new user, such as `{"country": "Japan"}`.
        net: A preference net, or the path of its file.
        k: How many services to list.
        among: The services to choose from: ids, or a table with a column of them. By default, all.
        pessimistic: Give the net the bad end of each prediction interval in place of the prediction.
        level: The level of those intervals.
        include_measured: Whether to list services that the user has measured. By default they are listed,
            except for ratings.
        brief: Leave out the context columns that the net does not read.
        encoding: The text encoding of the table `among`, if it is detected wrongly.

    Returns:
        A row per service: `user`, `rank`, `service`, every attribute, `measured` (the names of the measured
        attributes), `mostly_fails` if the data records failures, `cold`, the columns of `among` and of the
        context, and the net's `score` and `reasons`.

    Raises:
        InputError: If an id is unknown, the net has a mistake, or it reads a column that does not exist.

    Examples:
        >>> import jqsp_jax as jq
        >>> model = jq.fit(jq.read("data/probes.csv", services="data/services.csv"), "imean")
        >>> best = jq.recommend_preferred(model, "probe-00", "data/preferences.toml", k=1)
        >>> best[["service", "country", "score"]]
          service         country  score
        0  api-34  United Kingdom    0.0
    """
    from jqsp_jax.selection import preferences  # it imports pydantic, which `recommend` does not need

    check_count("k", k)
    if not isinstance(net, preferences.Net):
        net = preferences.load_net(net)
    model, row = locate_one(model, "user", user)
    data = model.data
    services, candidate_columns = read_candidates(model, among, encoding)
    services = _without_excluded(model, row, services, include_measured)
    users = np.full(len(services), row)
    estimates = Estimates.of(model, users, services, level if pessimistic else None)
    context = data.services.context.iloc[services].set_axis(services)
    if brief:
        read_by_net = [normalise(name) for name in net.columns]
        context = context.loc[:, context.columns.map(normalise).isin(read_by_net)]

    # The table that the net ranks. It finds the caller's columns by name, so the added ones give way.
    table = _expected_values(model, estimates, pessimistic).set_axis(services)
    table.insert(0, "service", data.services.ids[services])
    taken = {*table, *candidate_columns, *context}
    attribute_names = np.array(data.attribute_names)
    table[unused_name("measured", taken)] = [
        ", ".join(attribute_names[mask]) for mask in estimates.is_measured
    ]
    failures = Failures(model)
    fails_column = unused_name("mostly_fails", taken)
    if failures.are_known:
        severity = failures.severity(users, services, estimates.predictions, estimates.measurements)
        table[fails_column] = severity
    table[unused_name("cold", taken)] = data.cold_sides(users, services)
    for more_columns in (candidate_columns, context):
        table = table.join(more_columns.drop(columns=table.columns, errors="ignore"))

    ranked = preferences.select(net, table) if len(table) else table.assign(rank=0, score=0.0, reasons="")
    if failures.are_known:
        ranked = ranked.iloc[best_first(ranked[fails_column].to_numpy())].astype({fails_column: bool})
    ranked = ranked.head(k).drop(columns="rank").reset_index(drop=True)
    ranked.insert(0, "rank", np.arange(1, len(ranked) + 1))
    ranked.insert(0, unused_name("user", taken), data.users.ids[row])
    return ranked


def _without_excluded(model: Model, user: int, services: Rows, include_measured: bool | None) -> Rows:
    """Drops the user itself, and the services that are excluded because the user has measured them."""
    services = services[~is_same_node(model.data, np.full_like(services, user), services)]
    excluding = [excludes_measured(attribute, include_measured) for attribute in model.data.attributes]
    measurements = model.data.lookup(np.full_like(services, user), services)
    return np.asarray(services[np.isnan(measurements[:, excluding]).all(axis=1)])


def _expected_values(model: Model, estimates: Estimates, pessimistic: bool) -> pd.DataFrame:
    """The value to expect of each pair, with a column per attribute."""
    columns = {
        attribute.name: estimates.expected(
            position, pessimistic=pessimistic, lower_is_better=attribute.lower_is_better
        )
        for position, attribute in enumerate(model.data.attributes)
    }
    return pd.DataFrame(columns)
