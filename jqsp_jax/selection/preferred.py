"""The best services for a user by a preference net."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jqsp_jax.core.column_names import normalise, unused_name
from jqsp_jax.core.mesh import is_same_node
from jqsp_jax.errors import check_count
from jqsp_jax.files import PathLike
from jqsp_jax.models.interface import Rows
from jqsp_jax.models.model import Model
from jqsp_jax.selection.beliefs import Beliefs
from jqsp_jax.selection.failures import Failures
from jqsp_jax.selection.query import Candidates, NodeRef, locate_one, read_candidates
from jqsp_jax.selection.ranking import Estimates, best_first, excludes_measured
from jqsp_jax.selection.requirements import Requirements

if TYPE_CHECKING:
    from jqsp_jax.selection.preferences import Net


def recommend_preferred(
    model: Model,
    user: NodeRef,
    net: "Net | PathLike",
    k: int = 5,
    *,
    among: Candidates = None,
    require: str | Iterable[str] = (),
    min_chance: float = 0.5,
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
        require: Limits such as "rt_p95<300", as for `recommend`. They add the column `chance`.
        min_chance: The least chance of meeting them all that a listed service has.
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
    beliefs = Beliefs(model)
    estimates = Estimates.of(beliefs, users, services, level if pessimistic else None)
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
    severity = failures.severity(users, services, estimates.predictions, estimates.measurements)
    if failures.are_known:
        table[fails_column] = severity
    table[unused_name("cold", taken)] = data.cold_sides(users, services)
    for more_columns in (candidate_columns, context):
        table = table.join(more_columns.drop(columns=table.columns, errors="ignore"))
    if requirements := Requirements.parse(beliefs, failures, require, min_chance):
        chance = requirements.chance(users, services, severity)
        table.insert(1, unused_name("chance", taken), chance)
        table = table[chance >= min_chance]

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
