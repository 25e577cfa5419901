"""Whether an id that stands on both sides of a log names one node.

Equal ids prove nothing, since many logs number their users and their services from 0. So each sign in the
data gives a log Bayes factor for a mesh against unrelated sides, and the factors are added up.
"""

import math

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jqsp_jax.core.measurements import Measurements

# The evidence that is needed. Two unrelated lists rarely share names, but they often share numbers.
_NEEDED_FOR_NAMES = 1.0
_NEEDED_FOR_NUMBERS = 4.0
_LEAST_SHARED_IDS = 3

# The mean and the deviation of a rank correlation after Fisher's transformation. These are prior beliefs.
_UNRELATED = (0.0, 0.2)
_TWO_DIRECTIONS = (1.5, 0.8)
_TWO_SIDES_OF_A_NODE = (0.5, 0.4)

_MESHES_WITH_SELF_CALLS = 0.3
_SELF_CALL_RANK = 0.05  # in a mesh, the mean fraction of pairs that are better than a node's call to itself
_ODD_SELF_CALLS = 0.1  # the fraction of those calls that are like any other
_SAME_PLACE = 0.01  # in radii of the Earth
_EVIDENCE_OF_PLACES = 10.0


def is_mesh(data: Measurements) -> bool:
    """Decides from the values and the positions whether equal ids are the same nodes."""
    as_user = data.users.ids.get_indexer(data.services.ids)
    shared = data.services.ids[as_user >= 0]
    columns = [at for at, attribute in enumerate(data.attributes) if attribute.is_positive]
    if len(shared) < _LEAST_SHARED_IDS or not columns:
        return False

    column = columns[0]
    values = data.values[:, column] * (1 if data.attributes[column].lower_is_better else -1)
    is_among_shared = ~np.isnan(values) & np.isin(data.user, as_user) & (as_user[data.service] >= 0)
    caller = data.user[is_among_shared]
    callee = as_user[data.service[is_among_shared]]
    rank = pd.Series(values[is_among_shared]).rank().to_numpy() / (len(caller) + 1)

    evidence = _of_self_calls(caller, callee, rank) + _of_positions(data, as_user)
    pairs = pd.DataFrame({"caller": caller, "callee": callee, "rank": rank})[caller != callee]
    evidence += _of_directions(pairs) + _of_sides(pairs)
    are_numbers = shared.str.fullmatch(r"[0-9]+").all()
    return evidence > (_NEEDED_FOR_NUMBERS if are_numbers else _NEEDED_FOR_NAMES)


def _of_directions(pairs: pd.DataFrame) -> float:
    """In a mesh, a call from A to B takes about as long as one from B to A."""
    is_outward = pairs["caller"] < pairs["callee"]
    links = pairs[is_outward].merge(
        pairs[~is_outward], left_on=["caller", "callee"], right_on=["callee", "caller"]
    )
    return _of_correlation(links[["rank_x", "rank_y"]], _TWO_DIRECTIONS)


def _of_sides(pairs: pd.DataFrame) -> float:
    """In a mesh, a remote node is slow both as a user and as a service."""
    means = [pairs.groupby(side)["rank"].mean() for side in ("caller", "callee")]
    return _of_correlation(pd.concat(means, axis=1).dropna(), _TWO_SIDES_OF_A_NODE)


def _of_correlation(two_columns: pd.DataFrame, in_a_mesh: tuple[float, float]) -> float:
    freedom = len(two_columns) - 3
    if freedom < 1 or two_columns.nunique().min() < 2:
        return 0.0
    correlation = np.corrcoef(two_columns.rank().to_numpy().T)[0, 1]
    fisher = math.atanh(np.clip(correlation, -0.99, 0.99))

    def log_density(mean: float, deviation: float) -> float:
        variance = deviation**2 + 1 / freedom
        return -((fisher - mean) ** 2 / variance + math.log(variance)) / 2

    return log_density(*in_a_mesh) - log_density(*_UNRELATED)


def _of_self_calls(
    caller: Int[np.ndarray, " pair"], callee: Int[np.ndarray, " pair"], rank: Float[np.ndarray, " pair"]
) -> float:
    """In a mesh, a node never calls itself, or such calls are the fastest of all."""
    own_ranks = rank[caller == callee]
    if len(own_ranks):
        fast = np.exp(-own_ranks / _SELF_CALL_RANK) / _SELF_CALL_RANK
        densities = _ODD_SELF_CALLS + (1 - _ODD_SELF_CALLS) * fast
        return math.log(_MESHES_WITH_SELF_CALLS) + float(np.log(densities).sum())
    size = max(caller.max(initial=0), callee.max(initial=0)) + 1
    by_chance = np.bincount(caller, minlength=size) @ np.bincount(callee, minlength=size) / max(len(rank), 1)
    return math.log(1 - _MESHES_WITH_SELF_CALLS) + float(by_chance)


def _of_positions(data: Measurements, as_user: Int[np.ndarray, " service"]) -> float:
    """One node has one position."""
    of_users = data.users.unit_vectors()[as_user[as_user >= 0]]
    of_services = data.services.unit_vectors()[as_user >= 0]
    are_known = of_users.any(axis=1) & of_services.any(axis=1)
    if len(np.unique(of_users[are_known], axis=0)) < _LEAST_SHARED_IDS:
        return 0.0
    distance = np.linalg.norm(of_users - of_services, axis=1)[are_known]
    return _EVIDENCE_OF_PLACES if np.median(distance) < _SAME_PLACE else -_EVIDENCE_OF_PLACES
