"""Says in a sentence why a pair is worth a probe."""

import numpy as np
import pandas as pd
from jaxtyping import Float

from jqsp_jax.models.interface import Rows
from jqsp_jax.models.model import Model
from jqsp_jax.selection.planning.candidates import Pairs
from jqsp_jax.timeline.cells import gather

_FEW_CALLS = 5
_OLD = 3  # periods without a call
_FEW_PAIRS = 3


def give_reasons(model: Model, pairs: Pairs, picked: Rows, leader: Rows | None) -> list[str]:
    """A reason for each of the `picked` pairs. `leader` is each pair's first choice, if choices count."""
    user, service = pairs.user[picked], pairs.service[picked]
    calls, ages = _calls_and_ages(model, user, service)
    calls = np.maximum(calls, pairs.is_measured[picked])
    data = model.data
    of_user = np.bincount(data.user, minlength=len(data.users))[user]
    of_service = np.bincount(data.service, minlength=len(data.services))[service]
    reasons = []
    for at, row in enumerate(picked):
        if pairs.is_down[row]:
            reasons.append("The service seems to be down for this user. One probe shows whether it is back.")
            continue
        evidence = _evidence(calls[at], ages[at], of_user[at], of_service[at])
        if pairs.doubt[row] == 0:
            purpose = "Another call would show how much it varies"
        elif leader is None:
            purpose = "Its value is unsure"
        elif leader[row] == row:
            purpose = "It looks like the best choice"
        else:
            purpose = f"It could be better than {data.services.ids[pairs.service[leader[row]]]}"
        reasons.append(f"{purpose}, and {evidence}.")
    return reasons


def _evidence(calls: float, age: float, of_user: int, of_service: int) -> str:
    """What is lacking: new calls, more calls, or any measurement of the pair or of one of its ends."""
    if age >= _OLD:
        return "its last call is old"
    if calls >= _FEW_CALLS:
        return "it may have changed since its last call"
    if calls:
        return "it was called only " + ("once" if calls <= 1 else f"{calls:.0f} times")
    for side, measured in sorted([("service", of_service), ("user", of_user)], key=lambda end: end[1]):
        if measured < _FEW_PAIRS:
            return f"the {side} has {'few measurements' if measured else 'no measurement yet'}"
    return "this pair was never measured"


def _calls_and_ages(model: Model, user: Rows, service: Rows) -> Float[np.ndarray, "2 pair"]:
    """How many calls each pair has, and how many periods have passed without one; 0 if it has none."""
    if model.next_period is None:
        return np.zeros((2, len(user)))
    timeline = model.next_period.timeline
    pair = timeline.find(user, service)
    last = pd.Series(timeline.period).groupby(timeline.pair).max().to_numpy(float)
    calls = np.bincount(timeline.pair, timeline.calls.count)
    return np.stack([gather(calls, pair, fill=0), gather(timeline.periods - 1 - last, pair, fill=0)])
