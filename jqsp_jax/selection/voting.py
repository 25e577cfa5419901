"""Recommendations by plurality vote: each user in a group votes for the service that is best for them."""

from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Float

from jqsp_jax.core.column_names import deduplicate_names
from jqsp_jax.core.mesh import is_same_node
from jqsp_jax.errors import InputError, check_count
from jqsp_jax.models.interface import Rows
from jqsp_jax.models.model import Model
from jqsp_jax.selection.failures import Severity
from jqsp_jax.selection.query import (
    Candidates,
    NodeRef,
    label_columns,
    locate_one,
    read_candidates,
)
from jqsp_jax.selection.ranking import Estimates, GoodEnd, Ranker, best_first, excludes_measured
from jqsp_jax.selection.similarity import nearest_neighbours


def also_liked(
    model: Model,
    service: NodeRef,
    k: int = 5,
    *,
    voters: int = 20,
    by: str | None = None,
    best: GoodEnd | None = None,
    among: Candidates = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Lists what the users who like a service also like.

    The users for whom `service` is best each vote for their best other service.

    Args:
        model: A fitted model.
        service: An id, or the context of a new service, such as `{"country": "Japan"}`.
        k: How many services to list.
        voters: How many users vote.
        by: The attribute to rank by; by default the first whose direction is known.
        best: "lowest" or "highest", if the attribute's name does not tell which end is good.
        among: The services to choose from: ids, or a table with a column of them. By default, all.
        encoding: The text encoding of the table `among`, if it is detected wrongly.

    Returns:
        A row per service: `rank`, `service`, `votes`, the voters' mean of the attribute, `mostly_fails` if
        the data records failures, and `cold`. Rows are ordered by votes, and then by that mean. A service
        that fails for most voters comes last.

    Raises:
        InputError: If an id or the attribute is unknown, or the attribute's direction is.

    Examples:
        >>> import jqsp_jax as jq
        >>> model = jq.fit(jq.read("data/probes.csv"), "imean")
        >>> jq.also_liked(model, "api-00", k=1, voters=10)[["service", "votes"]]
          service  votes
        0  api-46      1
    """
    check_count("k", k)
    check_count("voters", voters)
    model, row = locate_one(model, "service", service)
    ranker = _vote_ranker(model, by, best)
    grids = [grid for _, grid in ranker.grids(np.arange(len(model.data.users)), np.array([row]))]
    cost = np.concatenate([grid.cost[:, 0] for grid in grids])
    severity = np.concatenate([grid.severity[:, 0] for grid in grids])
    best_served_users = best_first(severity, cost)[:voters]
    services, _ = read_candidates(model, among, encoding)
    return _vote(ranker, best_served_users, services[services != row], k)


def liked_by_similar(
    model: Model,
    user: NodeRef,
    k: int = 5,
    *,
    voters: int = 20,
    by: str | None = None,
    best: GoodEnd | None = None,
    among: Candidates = None,
    include_measured: bool | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Lists what similar users like.

    The nearest neighbours of `user` each vote for their best service.

    Args:
        model: A fitted model that has embeddings, such as `jqsp-plus`, `two-tower` or `pmf`.
        user: An id, or the context of a new user, such as `{"country": "Japan"}`.
        k: How many services to list.
        voters: How many users vote.
        by: The attribute to rank by; by default the first whose direction is known.
        best: "lowest" or "highest", if the attribute's name does not tell which end is good.
        among: The services to choose from: ids, or a table with a column of them. By default, all.
        include_measured: Whether to list services that `user` has measured. By default they are listed,
            except for ratings.
        encoding: The text encoding of the table `among`, if it is detected wrongly.

    Returns:
        A row per service, with the columns and the order that `also_liked` gives.

    Raises:
        InputError: If an id or the attribute is unknown, or the model has no embeddings or no other user.

    Examples:
        >>> import jqsp_jax as jq
        >>> model = jq.fit(jq.read("data/probes.csv"), "pmf")
        >>> liked = jq.liked_by_similar(model, "probe-00", voters=10, among=["api-00", "api-04"])
        >>> len(liked), int(liked["votes"].sum())
        (2, 10)
    """
    check_count("k", k)
    check_count("voters", voters)
    model, row = locate_one(model, "user", user)
    ranker = _vote_ranker(model, by, best)
    neighbours, _ = nearest_neighbours(model, "user", row, np.arange(len(model.data.users)), voters)
    if not len(neighbours):
        raise InputError("the model knows no other user who could vote")
    services, _ = read_candidates(model, among, encoding)
    services = services[~is_same_node(model.data, np.full_like(services, row), services)]
    if excludes_measured(ranker.attribute, include_measured):
        own_measurements = model.data.lookup(np.full_like(services, row), services)
        services = services[np.isnan(own_measurements[:, ranker.position])]
    return _vote(ranker, neighbours, services, k)


def _vote_ranker(model: Model, by: str | None, best: GoodEnd | None) -> Ranker:
    """The ranker that voters use. It ignores measured ratings, which come in few steps and would tie."""
    ranker = Ranker(model, by, best)
    return replace(ranker, trust_measurements=ranker.attribute.kind != "rating")


def _vote(ranker: Ranker, voters: Rows, services: Rows, k: int) -> pd.DataFrame:
    """Counts the votes, and returns the table of the best `k` services."""
    votes = np.zeros(len(services), int)
    mean_cost = np.zeros(len(services))
    failure_levels = [level for level in Severity if level > Severity.WORKS]
    voters_at_level_or_worse = np.zeros((len(failure_levels), len(services)))
    for _, grid in ranker.grids(voters, services):
        first_choices = grid.order(grid.is_itself)[:, :1].ravel()
        votes += np.bincount(first_choices, minlength=len(services))
        mean_cost += grid.cost.sum(axis=0) / len(voters)
        voters_at_level_or_worse += [(grid.severity >= level).sum(axis=0) for level in failure_levels]
    # The severity of a service is the worst level that more than half of the voters reach.
    severity = (voters_at_level_or_worse > len(voters) / 2).sum(axis=0)
    top = best_first(severity, -votes, mean_cost)[:k]

    columns = [
        ("rank", np.arange(1, len(top) + 1)),
        *label_columns(ranker.model, "service", services[top]),
        ("votes", votes[top]),
        (ranker.attribute.name, _mean_over_voters(ranker, voters, services[top])),
    ]
    if ranker.failures.are_known:
        columns.append(("mostly_fails", severity[top] > Severity.WORKS))
    columns.append(("cold", np.where(ranker.model.cold("service")[services[top]], "service", "")))
    return pd.DataFrame(deduplicate_names(columns))


def _mean_over_voters(ranker: Ranker, voters: Rows, services: Rows) -> Float[np.ndarray, " service"]:
    """The mean value to show for each service. Unlike the order, it comes from clipped predictions."""
    estimates = Estimates.of(ranker.beliefs, np.repeat(voters, len(services)), np.tile(services, len(voters)))
    values = estimates.expected(ranker.position, trust_measurements=ranker.trust_measurements)
    return np.asarray(values.reshape(len(voters), len(services)).mean(axis=0))
