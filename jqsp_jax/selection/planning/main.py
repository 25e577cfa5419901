"""`plan`: the pairs that are most worth measuring next."""

import logging
from collections.abc import Iterable
from typing import get_args

import numpy as np
import pandas as pd

from jqsp_jax.core.column_names import deduplicate_names
from jqsp_jax.core.pair_keys import pair_keys, split_keys
from jqsp_jax.errors import InputError, argument, check_count, unknown
from jqsp_jax.models.interface import Rows
from jqsp_jax.models.model import Model
from jqsp_jax.selection.planning.batch import pick_probes
from jqsp_jax.selection.planning.candidates import Pairs, describe_pairs
from jqsp_jax.selection.planning.doubts import Doubts
from jqsp_jax.selection.planning.goals import BetterChoices, Goal, GoalName, LowerError, with_tempered_doubt
from jqsp_jax.selection.planning.profiles import cluster_nodes
from jqsp_jax.selection.planning.reasons import give_reasons
from jqsp_jax.selection.planning.scope import Scope, read_listed_pairs
from jqsp_jax.selection.planning.shortlist import shortlist
from jqsp_jax.selection.query import (
    Candidates,
    NodeRef,
    ResultColumns,
    group_services,
    locate,
    read_candidates,
)
from jqsp_jax.selection.ranking import GoodEnd, Ranker

logger = logging.getLogger(__name__)

_PROBES_PER_CHECK = 10  # at most one probe in so many asks whether a service is back


def plan(
    model: Model,
    budget: int,
    *,
    per: str | None = None,
    among: Candidates = None,
    goal: GoalName = "choice",
    user: NodeRef | Iterable[str | int] | None = None,
    by: str | None = None,
    best: GoodEnd | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Lists the pairs that are most worth measuring next. It calls nothing.

    Each pair is picked for what it adds to the pairs before it, so that the probes do not all answer one
    question. Old measurements come up again, and a service that is down gets at most one probe.

    Args:
        model: A fitted model.
        budget: How many pairs to list.
        per: A column that describes the services. Each user then chooses once for each of its values.
        among: The services to choose from: ids, or a table with a column of them. If the table also has a
            column of users, only its pairs are listed. By default, all pairs may be.
        goal: "choice" aims at a better first choice for each user, and "accuracy" at a lower error over
            all pairs.
        user: An id, several ids, the context of a new user such as `{"country": "Japan"}`, or None for all.
        by: The attribute that counts; by default the first whose direction is known.
        best: "lowest" or "highest", if the attribute's name does not tell which end is good.
        encoding: The text encoding of the table `among`, if it is detected wrongly.

    Returns:
        A row per pair, the most useful first: `user`, `service`, the column `per`, the value to expect as
        `expected_rt` or the like, `calls` and `last_call` if the log has repeats or times, and a `reason`.
        No pair is listed twice, so there are fewer rows than `budget` if there are too few pairs.

    Raises:
        InputError: If the budget is below 1, or if an id, a column, the attribute or the goal is unknown.
            Also if the goal is "choice" and the attribute's direction is unknown.

    Examples:
        >>> import jqsp_jax as jq
        >>> model = jq.fit(jq.read("data/probes.csv"), "imean")
        >>> probes = jq.plan(model, budget=10)
        >>> len(probes), probes.columns.tolist()
        (10, ['user', 'service', 'expected_rt', 'calls', 'last_call', 'reason'])
    """
    check_count("budget", budget)
    budget = int(budget)
    if goal not in get_args(GoalName):
        raise unknown("goal", str(goal), get_args(GoalName))
    users = np.arange(len(model.data.users))
    if user is not None:
        model, users = locate(model, "user", user)
    # An error has no direction, so any will do for the goal of accuracy.
    ranker = Ranker(model, by, best or ("lowest" if goal == "accuracy" else None))
    services, other_columns = read_candidates(model, among, encoding, [per])
    services, labels = group_services(model, per, services, other_columns)
    group = np.zeros(len(model.data.services), int)
    if labels is not None:
        group[services] = labels.code
    listed = read_listed_pairs(model, among, encoding)
    users = np.unique(users) if listed is None else np.intersect1d(users, split_keys(listed)[0])
    if not len(users):
        raise InputError(f"there is no user to plan for; check {argument('user')} and {argument('among')}")

    scope = Scope(model, users, services, group, listed)
    pairs, picked, leader = _pick(ranker, scope, goal, budget)
    if len(picked) < budget:
        logger.warning(f"The budget is {budget:,}, but the number of pairs to probe is only {len(picked):,}.")
    pair_user, pair_service = pairs.user[picked], pairs.service[picked]
    columns: ResultColumns = [
        ("user", model.data.users.ids[pair_user]),
        ("service", model.data.services.ids[pair_service]),
        *([] if labels is None else [(labels.name, labels.of(np.searchsorted(services, pair_service)))]),
        (f"expected_{ranker.attribute.name}", pairs.value[picked]),
        *([] if model.next_period is None else model.next_period.evidence(pair_user, pair_service)),
        ("reason", pd.array(give_reasons(model, pairs, picked, leader), dtype="str")),
    ]
    return pd.DataFrame(deduplicate_names(columns))


def _pick(ranker: Ranker, scope: Scope, name: GoalName, budget: int) -> tuple[Pairs, Rows, Rows | None]:
    """The pairs that were scored, the rows of the picked ones, and for choices each pair's first choice."""
    users, services = cluster_nodes(ranker, scope, "user"), cluster_nodes(ranker, scope, "service")
    pairs = describe_pairs(ranker, scope, *shortlist(ranker, scope, users, name, budget))
    if name == "accuracy":
        pairs = with_tempered_doubt(pairs)
    doubts = Doubts(ranker.model.data, pairs, users, services)
    goal = BetterChoices(pairs, doubts) if name == "choice" else LowerError(pairs, doubts)
    # Among pairs of equal worth, the one with more doubt comes first.
    rows = np.argsort(-pairs.doubt, kind="stable")
    if scope.listed is not None:
        rows = rows[np.isin(pair_keys(pairs.user, pairs.service)[rows], scope.listed)]
    picked = pick_probes(goal, _with_few_checks(pairs, rows, goal, budget), budget)
    return pairs, picked, goal.leader if isinstance(goal, BetterChoices) else None


def _with_few_checks(pairs: Pairs, rows: Rows, goal: Goal, budget: int) -> Rows:
    """Drops the pairs that are down, except the most useful one of each of a few services."""
    down = rows[pairs.is_down[rows]]
    down = down[np.argsort(-goal.gain(down), kind="stable")]
    checks = down[~pd.Index(pairs.service[down]).duplicated()][: max(1, budget // _PROBES_PER_CHECK)]
    return np.concatenate([checks, rows[~pairs.is_down[rows]]])
