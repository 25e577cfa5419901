"""How each pair's calls went, whether or not a model predicts availability."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jqsp_jax.core.aggregation import weighted_means
from jqsp_jax.core.calls import Calls
from jqsp_jax.core.pair_keys import Keys, group_by_pair


class PairOutcomes(NamedTuple):
    """A row for each pair that has a call with a known outcome.

    Attributes:
        keys: The pairs, sorted.
        availability: The fraction of the pair's calls that succeeded.
        latest_failures: How many of its calls failed after the last one that succeeded.
    """

    keys: Keys
    availability: Float[np.ndarray, " pair"]
    latest_failures: Float[np.ndarray, " pair"]

    @classmethod
    def of(cls, calls: Calls) -> "PairOutcomes":
        """Sums up the outcomes of a log."""
        calls = calls.take(~np.isnan(calls.success))
        keys, pair = group_by_pair(calls.keys)
        availability = weighted_means(pair, len(keys), calls.success, calls.count)
        has_failed = availability[pair] < 1
        return cls(keys, availability, _latest_failures(calls.take(has_failed), pair[has_failed], len(keys)))


def _latest_failures(calls: Calls, pair: Int[np.ndarray, " call"], pairs: int) -> Float[np.ndarray, " pair"]:
    answered = calls.success > 0
    # Among calls of one moment a success comes last, since no failure is known to be later than it.
    order = np.lexsort((answered, np.nan_to_num(calls.time, nan=-np.inf), calls.period))
    place = np.empty(len(calls), int)
    place[order] = np.arange(len(calls))
    last_success = np.full(pairs, -1)
    np.maximum.at(last_success, pair[answered], place[answered])
    return np.bincount(pair, calls.count * (place > last_success[pair]), pairs)
