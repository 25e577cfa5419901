"""The measurements that lie closest to a pair, by what their users and services have in common with it."""

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jqsp_jax.core.column_names import deduplicate_names
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.explanation.side_view import SideView, sides_of


def closest_measurements(data: Measurements, user: int, service: int, count: int = 8) -> pd.DataFrame:
    """Up to `count` measurements, the closest first, each with its `relation` to the pair.

    A measurement is as close as the smallest block of the matrix that holds both it and the pair: this user
    on a provider's five services is a block of 5, and this service from a country's twenty users one of 20.
    Ties go to the nearer place, and then to the user or service whose values are most alike. The user's own
    measurements fill at most half of the list, and so do the service's, so that both are heard.
    """
    sides = sides_of(data, np.array([user]), np.array([service]))
    (user_circle, user_tie), (service_circle, service_tie) = map(_circles, sides)
    block = user_circle[data.user] * service_circle[data.service]
    ranks = pd.DataFrame(data.values).rank(pct=True).mean(axis=1).to_numpy()
    unlikeness = np.add(*(_unlikeness(side, ranks) for side in sides))
    order = np.lexsort([unlikeness, np.add(*map(_distance, sides)), block])

    kind = 2 * (data.user == user) + (data.service == service)
    order = order[(kind[order] > 0) | (block[order] < len(data.users) * len(data.services))]
    rows = pd.Series(order).groupby(kind[order]).head(-(-count // 2)).to_numpy()[:count]
    users, services = data.user[rows], data.service[rows]
    pairs = {
        "user": data.users.ids[users],
        "service": data.services.ids[services],
        "relation": [f"{user_tie[u]}, {service_tie[s]}" for u, s in zip(users, services, strict=True)],
    }
    values = zip(data.attribute_names, data.values[rows].T, strict=True)
    return pd.DataFrame(deduplicate_names([*pairs.items(), *values]))


def _circles(side: SideView) -> tuple[Int[np.ndarray, " node"], np.ndarray]:
    """For each node, the size of the smallest group that it shares with the pair's, and that tie in words."""
    node, count = side.asked[0], len(side.nodes)
    size, tie = np.full(count, count, np.int64), np.full(count, f"another {side.name}", object)
    for category, group in side.groups.items():
        members = (group == group[node]) & (group >= 0)
        closer = members & (members.sum() < size)
        size[closer], tie[closer] = members.sum(), f"a {side.name} of the same {category}"
    size[node], tie[node] = 1, f"this {side.name}"
    return size, tie


def _distance(side: SideView) -> Float[np.ndarray, " measurement"]:
    places = side.nodes.unit_vectors()
    here = places[side.asked[0]]
    return np.asarray(np.linalg.norm(places - here, axis=1)[side.measured] * here.any())


def _unlikeness(
    side: SideView, ranks: Float[np.ndarray, " measurement"]
) -> Float[np.ndarray, " measurement"]:
    """How far each measurement's node lies from the pair's in mean rank. A cold node counts as middling."""
    level = pd.Series(ranks).groupby(side.measured).mean().reindex(range(len(side.nodes)), fill_value=0.5)
    return np.asarray(np.abs(level.to_numpy()[side.measured] - level[side.asked[0]]))
