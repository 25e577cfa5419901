"""Picks the probes of a plan greedily: each is the best one, given those before it."""

import numpy as np

from jqsp_jax.models.interface import Rows
from jqsp_jax.selection.planning.goals import Goal

_CONTENDERS = 512


def pick_probes(goal: Goal, rows: Rows, budget: int) -> Rows:
    """Picks up to `budget` of `rows`, each at most once.

    Gains only fall, so an old gain is an upper bound. After a pick, only the rows with the highest bounds are
    valued again, until none of them beats the bounds of the rest. This is the lazy greedy algorithm.
    """
    picked: list[int] = []
    bound = goal.gain(rows)
    while len(picked) < budget and len(rows):
        bar = np.partition(bound, -_CONTENDERS)[-_CONTENDERS] if len(rows) > _CONTENDERS else -np.inf
        above = np.flatnonzero(bound > bar)
        contenders = np.append(above, np.flatnonzero(bound == bar)[: _CONTENDERS - len(above)])
        is_left = np.ones(len(rows), bool)
        while len(picked) < budget and len(contenders):
            bound[contenders] = goal.gain(rows[contenders])
            best = bound[contenders].argmax()
            if bound[contenders[best]] < bar:
                break
            picked.append(int(rows[contenders[best]]))
            goal.add_probe(picked[-1])
            is_left[contenders[best]] = False
            contenders = np.delete(contenders, best)
        rows, bound = rows[is_left], bound[is_left]
    return np.array(picked, int)
