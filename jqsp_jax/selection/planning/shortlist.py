"""The pairs that are worth scoring. A large network has too many to ask the model about each."""

import numpy as np
import pandas as pd
from jaxtyping import Int

from jqsp_jax.core.pair_keys import Keys, pair_keys, split_keys
from jqsp_jax.models.interface import Rows
from jqsp_jax.selection.planning.candidates import PerPair
from jqsp_jax.selection.planning.goals import GoalName
from jqsp_jax.selection.planning.profiles import Clusters
from jqsp_jax.selection.planning.scope import Scope
from jqsp_jax.selection.ranking import Ranker, excludes_measured

MOST_PAIRS = 60_000
"""Up to so many pairs, a plan scores them all."""

_PAIRS_PER_PROBE = 10
_LEAST_PER_USER = 4
_OPTIMISM = 1.5  # standard deviations


def shortlist(
    ranker: Ranker, scope: Scope, users: Clusters, goal: GoalName, budget: int
) -> tuple[Rows, Rows]:
    """The pairs to score: those that may be probed, and the measured ones that they compete with."""
    data = ranker.model.data
    limit = max(MOST_PAIRS, _PAIRS_PER_PROBE * budget, _LEAST_PER_USER * len(scope.users))
    is_measured = scope.holds(data.user, data.service) & ~np.isnan(data.values[:, ranker.position])
    measured = pair_keys(data.user, data.service)[is_measured]
    if scope.listed is not None:
        keys = np.union1d(scope.listed, measured)
    elif len(scope.users) * len(scope.services) <= limit:
        keys = pair_keys(scope.users, scope.services[:, None]).ravel()
    elif goal == "choice":
        user, service = split_keys(measured)
        cost = ranker.scaled_cost(data.values[is_measured, ranker.position])
        best_measured = measured[_best_of_each_choice(scope.decisions(user, service), cost)[: limit // 2]]
        keys = np.union1d(_promising_pairs(ranker, scope, users, limit), best_measured)
    else:
        keys = _evenly_spread_pairs(scope, limit)
    if excludes_measured(ranker.attribute, None):
        keys = np.setdiff1d(keys, measured)
    user, service = split_keys(keys)
    is_held = scope.holds(user, service)
    return user[is_held], service[is_held]


def _promising_pairs(ranker: Ranker, scope: Scope, users: Clusters, limit: int) -> Keys:
    """Gives each user the services that could be best for the typical user of its cluster."""
    services = scope.services
    keys = []
    for cluster, typical in enumerate(users.typical):
        value, doubt, _ = ranker.beliefs.doubt(ranker.position, np.full(len(services), typical), services)
        # The typical user's own calls remove no doubt for the others.
        hope = ranker.scaled_cost(value) - _OPTIMISM * np.maximum(doubt, np.median(doubt))
        best = services[_best_of_each_choice(scope.group[services], hope)[: limit // len(scope.users)]]
        keys.append(pair_keys(scope.users[users.of_node[scope.users] == cluster], best[:, None]).ravel())
    return np.concatenate(keys)


def _best_of_each_choice(choice: Int[np.ndarray, " pair"], cost: PerPair) -> Rows:
    """Orders pairs: the best two of each choice, then all third ones, and so on. A lone pair comes last."""
    by_choice = pd.Series(cost).groupby(choice)
    place = by_choice.rank(method="first").clip(lower=2).where(by_choice.transform("size") > 1, np.inf)
    return np.lexsort((choice, place))


def _evenly_spread_pairs(scope: Scope, limit: int) -> Keys:
    """About `limit` pairs, in which each user, and each service, appears about equally often."""
    random = np.random.default_rng(len(scope.model.data))  # another sample after each update
    user, service = (
        np.concatenate([random.permutation(nodes) for _ in range(-(-limit // len(nodes)))])[:limit]
        for nodes in (scope.users, scope.services)
    )
    return np.unique(pair_keys(user, service))
