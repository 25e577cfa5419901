"""The best services for a user, from any model, as a table."""

import logging
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from jqsp_jax.core.column_names import deduplicate_names
from jqsp_jax.errors import InputError, argument, check_count
from jqsp_jax.io.formats import Source
from jqsp_jax.models.interface import HasDistribution, Rows
from jqsp_jax.models.model import Model
from jqsp_jax.models.next_period import NextPeriod
from jqsp_jax.selection.beliefs import PerPair
from jqsp_jax.selection.choosing import Choices, Chooser
from jqsp_jax.selection.current import group_column, read_current
from jqsp_jax.selection.failures import Severity
from jqsp_jax.selection.query import (
    Candidates,
    Labels,
    NodeRef,
    ResultColumns,
    group_services,
    label_columns,
    label_services,
    locate,
    read_candidates,
)
from jqsp_jax.selection.ranking import FAILURE_COST, Estimates, GoodEnd, Ranker, ScoreGrid, excludes_measured
from jqsp_jax.selection.requirements import Requirements
from jqsp_jax.selection.shortfalls import Shortfalls

logger = logging.getLogger(__name__)

Users = NodeRef | Iterable[str | int] | None
"""An id, several ids, the context of a new user, or None for all."""

_LISTED = 5


def recommend(
    model: Model,
    user: Users = None,
    k: int | None = None,
    *,
    by: str | None = None,
    best: GoodEnd | None = None,
    among: Candidates = None,
    require: str | Iterable[str] = (),
    min_chance: float = 0.5,
    per: str | None = None,
    fallback_across: str | None = None,
    current: Source | None = None,
    min_gain: float = 0.1,
    failure_cost: float = FAILURE_COST,
    pessimistic: bool = False,
    level: float = 0.9,
    include_measured: bool | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Lists the best services for one user, for several, or for all.

    A service is ranked by the value to expect in the next period, as `predict` gives it. If the log has no
    times and no repeats, the user's own measurement takes the place of the prediction. Failures make that
    value worse, and services that mostly fail come last. A node of a mesh is never offered itself.

    Args:
        model: A fitted model.
        user: An id, several ids, the context of a new user such as `{"country": "Japan"}`, or None for all.
        k: How many services to list for each user; by default 5, or 1 for each group of `per`.
        by: The attribute to rank by; by default the first whose direction is known.
        best: "lowest" or "highest", if the attribute's name does not tell which end is good.
        among: The services to choose from: ids, or a table with a column of them. By default, all.
        require: Limits such as "rt_p95<300" and "availability>0.99". Only services that probably meet all
            of them are listed, so the result may be empty.
        min_chance: The least chance of meeting them all that a listed service has.
        per: A column of the services' context, or of `among`. There is one choice for each of its values.
        fallback_across: Such a column too. It adds the best service that differs from the choice in it.
        current: An earlier result. Its choices and fallbacks stay unless another service is clearly better.
        min_gain: By what fraction a time or a rate must probably be better, to replace a current one.
        failure_cost: By about how many percent each 1% of failed calls makes a service worse.
        pessimistic: Rank by the bad end of the prediction interval, and not by the prediction.
        level: The level of the prediction intervals.
        include_measured: Whether to list services that the user has measured. By default they are listed,
            except for ratings.
        encoding: That of the tables `among` and `current`, if it is detected wrongly.

    Returns:
        A row per recommendation: `user`, `rank`, `service`, the attribute's value, and its `source`, which is
        "measured" or "predicted". Then come the prediction interval, if the model gives one; `availability`,
        the value after failures (such as `rt_effective`) and `mostly_fails`, if the data records failures;
        `calls`, `last_call` and `age_hours`, if the log has repeats or times; and `cold`, which says whether
        the user or the service has no measurements. `per` adds its column, and `fallback_across` adds its
        column and `role`. `require` adds `chance`, and `current` adds `previous`, `changed` and `reason`.

    Raises:
        InputError: If an id, the attribute or a column is unknown, or the attribute's direction is. Also if
            a requirement cannot be read, or the log says nothing about it.

    Examples:
        >>> import jqsp_jax as jq
        >>> model = jq.fit(jq.read("data/probes.csv", services="data/services.csv"), "imean")
        >>> jq.recommend(model, "probe-00", k=2)[["rank", "service", "rt", "source"]].round(2)
           rank service    rt    source
        0     1  api-35  0.24  measured
        1     2  api-29  0.25  measured
        >>> choice = jq.recommend(model, "probe-00", k=1, require="rt<1", fallback_across="provider")
        >>> choice["role"].tolist(), choice["provider"].nunique()
        (['choice', 'fallback'], 2)
    """
    tables = stream_recommendations(
        model,
        user,
        k,
        by=by,
        best=best,
        among=among,
        require=require,
        min_chance=min_chance,
        per=per,
        fallback_across=fallback_across,
        current=current,
        min_gain=min_gain,
        failure_cost=failure_cost,
        pessimistic=pessimistic,
        level=level,
        include_measured=include_measured,
        encoding=encoding,
    )
    return pd.concat(tables, ignore_index=True)


def stream_recommendations(
    model: Model,
    user: Users = None,
    k: int | None = None,
    *,
    by: str | None = None,
    best: GoodEnd | None = None,
    among: Candidates = None,
    require: str | Iterable[str] = (),
    min_chance: float = 0.5,
    per: str | None = None,
    fallback_across: str | None = None,
    current: Source | None = None,
    min_gain: float = 0.1,
    failure_cost: float = FAILURE_COST,
    pessimistic: bool = False,
    level: float = 0.9,
    include_measured: bool | None = None,
    encoding: str | None = None,
) -> Iterator[pd.DataFrame]:
    """Yields the best services for a few users at a time, so that memory does not grow with their number.

    Args:
        model: A fitted model.
        user: An id, several ids, the context of a new user such as `{"country": "Japan"}`, or None for all.
        k: How many services to list for each user; by default 5, or 1 for each group of `per`.
        by: The attribute to rank by; by default the first whose direction is known.
        best: "lowest" or "highest", if the attribute's name does not tell which end is good.
        among: The services to choose from: ids, or a table with a column of them. By default, all.
        require: Limits such as "rt_p95<300" and "availability>0.99". Only services that probably meet all
            of them are listed, so the result may be empty.
        min_chance: The least chance of meeting them all that a listed service has.
        per: A column of the services' context, or of `among`. There is one choice for each of its values.
        fallback_across: Such a column too. It adds the best service that differs from the choice in it.
        current: An earlier result. Its choices and fallbacks stay unless another service is clearly better.
        min_gain: By what fraction a time or a rate must probably be better, to replace a current one.
        failure_cost: By about how many percent each 1% of failed calls makes a service worse.
        pessimistic: Rank by the bad end of the prediction interval, and not by the prediction.
        level: The level of the prediction intervals.
        include_measured: Whether to list services that the user has measured. By default they are listed,
            except for ratings.
        encoding: That of the tables `among` and `current`, if it is detected wrongly.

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
    if k is None:
        k = _LISTED if per is None else 1
    check_count("k", k)
    if not min_gain >= 0:
        raise InputError(f"{argument('min_gain')} must be 0 or more, such as 0.1 for 10%, not {min_gain}")
    if user is None:
        users = np.arange(len(model.data.users))
    else:
        model, users = locate(model, "user", user)
    ranker = Ranker(model, by, best, pessimistic, level, failure_cost=failure_cost)
    services, groups, across = _candidates(model, among, per, fallback_across, encoding)
    chooser = Chooser(
        ranker,
        services,
        k,
        excludes_measured(ranker.attribute, include_measured),
        Requirements.parse(ranker.beliefs, ranker.failures, require, min_chance),
        groups,
        across,
        None if current is None else read_current(ranker, current, services, groups, encoding),
        min_gain,
    )
    shortfalls = Shortfalls(chooser)
    for some_users, grid in ranker.grids(users, services):
        choices = chooser.choose(some_users, grid)
        shortfalls = shortfalls.added(some_users, choices)
        yield _table(chooser, some_users, grid, choices)
        del grid, choices  # or they would stay in memory beside the next ones
    for note in shortfalls.notes():
        logger.warning(note)


def _candidates(
    model: Model, among: Candidates, per: str | None, fallback_across: str | None, encoding: str | None
) -> tuple[Rows, Labels | None, Labels | None]:
    """The services to choose from, and their labels in the two columns."""
    services, other_columns = read_candidates(model, among, encoding, [per, fallback_across])
    services, groups = group_services(model, per, services, other_columns)
    across = None
    if fallback_across is not None:
        across = label_services(model, fallback_across, services, other_columns)
        if groups is not None and across.name == groups.name:
            raise InputError(
                f"the services of one {groups.name} all share it, so no fallback can differ in it"
            )
    return services, groups, across


def _table(chooser: Chooser, users: Rows, grid: ScoreGrid, choices: Choices) -> pd.DataFrame:
    ranker, rows = chooser.ranker, choices.rows
    model = ranker.model
    at = row, candidate = rows["row"].to_numpy(), rows["candidate"].to_numpy()
    user, service = users[row], chooser.services[candidate]

    columns: ResultColumns = [("user", model.data.users.ids[user])]
    if chooser.groups is not None:
        columns.append((group_column(chooser.groups), chooser.groups.of(candidate)))
    columns += [("rank", rows["rank"]), *label_columns(model, "service", service)]
    if chooser.across is not None:
        columns += [("role", rows["role"]), (chooser.across.name, chooser.across.of(candidate))]
    if chooser.requirements:
        columns.append(("chance", choices.chance[at]))
    estimates = grid.estimates.take(row * len(chooser.services) + candidate)
    if estimates.forecast is None:  # the result shows intervals, and clipped values
        level = ranker.level if model.has(HasDistribution) else None
        estimates = Estimates.of(ranker.beliefs, user, service, level)
    columns += _value_columns(ranker, estimates)
    if ranker.failures.are_known:
        own = ranker.failures.own_availability(user, service)
        columns += _failure_columns(ranker, estimates, own, grid.availability[at])
        columns.append(("mostly_fails", grid.severity[at] > Severity.WORKS))
    if model.next_period is not None:
        columns += _evidence(model.next_period, user, service)
    columns.append(("cold", model.data.cold_sides(user, service)))
    if chooser.current is not None:
        columns += [(name, rows[name]) for name in ("previous", "changed", "reason")]
    return pd.DataFrame(deduplicate_names(columns))


def _value_columns(ranker: Ranker, estimates: Estimates) -> ResultColumns:
    """The attribute's value, its source and its interval."""
    name, position = ranker.attribute.name, ranker.position
    value = estimates.expected(position)
    source = np.where(estimates.is_measured[:, position], "measured", "predicted")
    columns: ResultColumns = [(name, value), ("source", pd.array(source, dtype="str"))]
    if (forecast := estimates.forecast) is not None:
        columns += [(f"{name}_low", forecast.low[:, position]), (f"{name}_high", forecast.high[:, position])]
    return columns


def _failure_columns(ranker: Ranker, estimates: Estimates, own: PerPair, expected: PerPair) -> ResultColumns:
    """The user's own availability, or else the expected one, and the value after failures."""
    name = ranker.attribute.name
    columns: ResultColumns = []
    if name != "availability":
        columns.append(("availability", np.where(np.isnan(own), expected, own)))
    if ranker.attribute.kind != "share":
        value = estimates.expected(ranker.position)
        columns.append((f"{name}_effective", ranker.after_failures(value, expected)))
    return columns


def _evidence(next_period: NextPeriod, user: Rows, service: Rows) -> ResultColumns:
    """The columns `calls` and `last_call`, and `age_hours`: how long before the log's end that call was."""
    columns = dict(next_period.evidence(user, service))
    if "last_call" in columns and columns["last_call"].dtype.kind == "M":
        end = pd.Timestamp(np.nanmax(next_period.timeline.calls.time), unit="s", tz="UTC")
        columns["age_hours"] = np.round(np.asarray((end - columns["last_call"]) / pd.Timedelta(hours=1)), 2)
    return list(columns.items())
