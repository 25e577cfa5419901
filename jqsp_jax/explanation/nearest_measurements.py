"""The measurements that are most closely related to a pair, by the groups that they share with it."""

from math import ceil

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jqsp_jax.core.column_names import deduplicate_names
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.explanation.side_view import SideView, sides_of

_MIDDLE_RANK = 0.5  # stands in for the mean percentile rank of a node with no measurement


def nearest_measurements(data: Measurements, user: int, service: int, count: int = 8) -> pd.DataFrame:
    """Lists up to `count` measurements, the nearest first, each with its `relation` to the pair.

    Take the smallest group of users that contains the measurement's user and the pair's user, and the same
    for the services. The smaller the product of the two sizes, the nearer the measurement is. For example,
    this user on one of a provider's five services has 1 * 5, and this service from one of a country's twenty
    users has 20 * 1. Ties are broken by geographic distance, and then by how similar the values are.

    The user's own measurements fill at most half of the list, and so do the service's, so that both appear.
    """
    user_view, service_view = sides_of(data, np.array([user]), np.array([service]))
    user_group_size, user_relation = _smallest_shared_group(user_view)
    service_group_size, service_relation = _smallest_shared_group(service_view)
    block_size = user_group_size[data.user] * service_group_size[data.service]
    distance = _geographic_distance(user_view) + _geographic_distance(service_view)
    ranks = pd.DataFrame(data.values).rank(pct=True).mean(axis=1).to_numpy()
    rank_distance = _rank_distance(user_view, ranks) + _rank_distance(service_view, ranks)
    order = np.lexsort([rank_distance, distance, block_size])  # the last key sorts first

    same_user = data.user == user
    same_service = data.service == service
    is_related = same_user | same_service | (block_size < len(data.users) * len(data.services))
    order = order[is_related[order]]
    by_kind = pd.Series(order).groupby([same_user[order], same_service[order]])
    rows = by_kind.head(ceil(count / 2)).to_numpy()[:count]

    users = data.user[rows]
    services = data.service[rows]
    pairs = {
        "user": data.users.ids[users],
        "service": data.services.ids[services],
        "relation": (user_relation[users] + ", " + service_relation[services]).tolist(),
    }
    values = zip(data.attribute_names, data.values[rows].T, strict=True)
    return pd.DataFrame(deduplicate_names([*pairs.items(), *values]))


def _smallest_shared_group(side: SideView) -> tuple[Int[np.ndarray, " node"], np.ndarray]:
    """Finds the smallest group that each node shares with the pair's node: its size, and a phrase for it."""
    node = side.asked[0]
    count = len(side.nodes)
    size = np.full(count, count, np.int64)
    relation = np.full(count, f"another {side.name}", object)
    for category, group in side.groups.items():
        members = (group == group[node]) & (group >= 0)
        is_smaller = members & (members.sum() < size)
        size[is_smaller] = members.sum()
        relation[is_smaller] = f"a {side.name} of the same {side.category_label(category)}"
    size[node] = 1
    relation[node] = f"this {side.name}"
    return size, relation


def _geographic_distance(side: SideView) -> Float[np.ndarray, " measurement"]:
    """Measures how far each measurement's node is from the pair's; 0 if the pair's has no position."""
    places = side.nodes.unit_vectors()
    here = places[side.asked[0]]
    if not here.any():
        return np.zeros(len(side.measured), places.dtype)
    return np.asarray(np.linalg.norm(places - here, axis=1)[side.measured])


def _rank_distance(
    side: SideView, ranks: Float[np.ndarray, " measurement"]
) -> Float[np.ndarray, " measurement"]:
    """Measures how much each measurement's node differs from the pair's in its mean percentile rank."""
    by_node = pd.Series(ranks).groupby(side.measured).mean()
    mean_rank = by_node.reindex(range(len(side.nodes)), fill_value=_MIDDLE_RANK).to_numpy()
    return np.asarray(np.abs(mean_rank[side.measured] - mean_rank[side.asked[0]]))
