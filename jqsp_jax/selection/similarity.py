"""Similar users and services, and what a group of users votes for."""

from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Float

from jqsp_jax.core.column_names import Side, deduplicate_names
from jqsp_jax.errors import InputError
from jqsp_jax.models.interface import Rows
from jqsp_jax.models.model import Model
from jqsp_jax.selection.failures import Severity
from jqsp_jax.selection.query import Among, Subject, candidates, check_count, locate_one, naming
from jqsp_jax.selection.ranking import Best, Judge, leaves_out_measured


def similar(
    model: Model,
    *,
    service: Subject | None = None,
    user: Subject | None = None,
    k: int = 5,
    among: Among = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """The `k` services, or users, whose vectors have the highest cosine with this one's.

    Args:
        service, user: One of the two: an id, or a newcomer's context such as `{"country": "Japan"}`.
        among: The services to choose from: ids, or a table with a column of them.
        encoding: Of that table, if it is not detected.
    """
    check_count("k", k)
    side: Side = "user" if service is None else "service"
    subject = user if service is None else service
    if subject is None or (service is not None and user is not None):
        raise InputError("give either a service or a user to compare with")
    if side == "user" and among is not None:
        raise InputError("--among lists services, so it cannot narrow similar users")
    model, row = locate_one(model, side, subject)
    pool = candidates(model, among, encoding)[0] if side == "service" else np.arange(len(model.data.users))
    rows, cosine = _nearest(model, side, row, pool, k)
    columns = [("rank", np.arange(1, len(rows) + 1)), *naming(model, side, rows), ("cosine", cosine)]
    return pd.DataFrame(deduplicate_names([*columns, ("cold", np.where(model.cold(side)[rows], side, ""))]))


def also_liked(
    model: Model,
    service: Subject,
    k: int = 5,
    *,
    voters: int = 20,
    by: str | None = None,
    best: Best | None = None,
    among: Among = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Those who like this also like: what else is best for the `voters` users whom `service` suits best.

    Each of them votes for their best other service. Services are ordered by votes, then by the voters' mean.
    The other arguments are those of `recommend`.
    """
    check_count("k", k)
    check_count("voters", voters)
    model, row = locate_one(model, "service", service)
    judge = _ballot_judge(model, by, best)
    parts = [standing for _, standing in judge.standings(np.arange(len(model.data.users)), np.array([row]))]
    cost = np.concatenate([part.cost[:, 0] for part in parts])
    severity = np.concatenate([part.severity[:, 0] for part in parts])
    services = candidates(model, among, encoding)[0]
    return _vote(judge, np.lexsort((cost, severity))[:voters], services[services != row], k)


def liked_by_similar(
    model: Model,
    user: Subject,
    k: int = 5,
    *,
    voters: int = 20,
    by: str | None = None,
    best: Best | None = None,
    among: Among = None,
    include_measured: bool | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """What the `voters` users most similar to `user` vote for, as in `also_liked`."""
    check_count("k", k)
    check_count("voters", voters)
    model, row = locate_one(model, "user", user)
    judge = _ballot_judge(model, by, best)
    neighbours, _ = _nearest(model, "user", row, np.arange(len(model.data.users)), voters)
    if not len(neighbours):
        raise InputError("the model knows no other user who could vote")
    services = candidates(model, among, encoding)[0]
    if leaves_out_measured(model.data.attributes[judge.attribute], include_measured):
        own = model.data.lookup(np.full_like(services, row), services)
        services = services[np.isnan(own[:, judge.attribute])]
    return _vote(judge, neighbours, services, k)


def _nearest(
    model: Model, side: Side, row: int, pool: Rows, k: int
) -> tuple[Rows, Float[np.ndarray, " pair"]]:
    vectors = np.asarray(model.vectors()[side == "service"], float)
    length = np.linalg.norm(vectors, axis=1, keepdims=True)
    directions = np.divide(vectors, length, out=np.zeros_like(vectors), where=length > 0)
    others = pool[pool != row]
    # Not a matrix product, whose rounding depends on the row: equal vectors must tie.
    cosine = (directions[others] * directions[row]).sum(axis=1).clip(-1, 1)
    top = np.argsort(-cosine, kind="stable")[:k]
    return others[top], cosine[top]


def _ballot_judge(model: Model, by: str | None, best: Best | None) -> Judge:
    """Ratings come in a few steps, so measured ones would tie; predictions tell favourites apart."""
    judge = Judge(model, by, best)
    return replace(judge, trust_measurements=not judge.is_rating)


def _vote(judge: Judge, voters: Rows, services: Rows, k: int) -> pd.DataFrame:
    model = judge.model
    votes, cost = np.zeros((2, len(services)))
    reached = np.zeros((len(Severity), len(services)))  # how many voters see at least each severity
    for _, standing in judge.standings(voters, services):
        votes += np.bincount(standing.order()[:, :1].ravel(), minlength=len(services))
        cost += standing.cost.sum(axis=0) / len(voters)
        reached += [(standing.severity >= level).sum(axis=0) for level in Severity]
    severity = (2 * reached[1:] > len(voters)).sum(axis=0)  # the worst that most voters see
    top = np.lexsort((cost, -votes, severity))[:k]

    # What is shown stays inside the training range, though the order comes from unclipped scores.
    pairs = np.repeat(voters, len(top)), np.tile(services[top], len(voters))
    values, measurements = model.score(*pairs), model.data.lookup(*pairs)
    if judge.trust_measurements:
        values = np.where(np.isnan(measurements), values, measurements)
    columns = [
        ("rank", np.arange(1, len(top) + 1)),
        *naming(model, "service", services[top]),
        ("votes", votes[top].astype(int)),
        (judge.name, values[:, judge.attribute].reshape(len(voters), len(top)).mean(axis=0)),
        *([("mostly_fails", severity[top] > Severity.WORKS)] if judge.failures.are_known else []),
        ("cold", np.where(model.cold("service")[services[top]], "service", "")),
    ]
    return pd.DataFrame(deduplicate_names(columns))
