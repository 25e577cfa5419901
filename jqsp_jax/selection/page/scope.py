"""Which users and services the page has room for."""

import numpy as np
import pandas as pd

from jqsp_jax.core.column_names import Side
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.models.interface import Rows

MOST_USERS = 100
MOST_SERVICES = 60
# A user's choice needs a prediction for every candidate, so many candidates leave time for fewer users.
_PAIRS_RANKED = 1_000_000
_LEAST_USERS = 10


def users_to_show(data: Measurements, users: Rows, candidates: int, incidents: pd.DataFrame) -> Rows:
    """Those of `users` that matter most, in the model's order."""
    room = int(np.clip(_PAIRS_RANKED // candidates, _LEAST_USERS, MOST_USERS))
    return _foremost(data, "user", users, room, incidents, np.zeros(len(data.users)))


def services_to_show(data: Measurements, candidates: Rows, chosen: Rows, incidents: pd.DataFrame) -> Rows:
    """Those of `candidates` that matter most. `chosen` has a service once for each time it was chosen."""
    times_chosen = np.bincount(chosen, minlength=len(data.services))
    return _foremost(data, "service", candidates, MOST_SERVICES, incidents, times_chosen)


def _foremost(
    data: Measurements, side: Side, rows: Rows, room: int, incidents: pd.DataFrame, times_chosen: np.ndarray
) -> Rows:
    """The most chosen nodes come first, then those in an incident, and then the most measured."""
    nodes = data.nodes(side)
    in_incident = nodes.ids.isin(incidents.loc[(incidents["side"] == side) & ~incidents["over"], "id"])
    measured = np.bincount(getattr(data, side), minlength=len(nodes))
    order = np.lexsort((-measured[rows], ~in_incident[rows], -times_chosen[rows]))
    return np.sort(rows[order[:room]])
