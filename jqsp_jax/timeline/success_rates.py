"""How often each pair's calls succeed outside outages, as a distribution over a grid of rates.

One failure in ten calls is no proof of a rate of 90%. So each pair's calls are weighed against the rates that
the other pairs of its service, and of the whole log, have shown (empirical Bayes).
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from jqsp_jax.core.pair_keys import Keys, group_by_pair, look_up, pair_keys, split_keys

_LOG_ODDS = np.linspace(-5, 11, 41)
RATES = 1 / (1 + np.exp(-_LOG_ODDS))
"""The rates that a pair may have, from 0.7% to 99.998%."""

# These are tuned choices.
_FIRST_PRIOR = np.exp(-np.square((_LOG_ODDS - 5) / 4) / 2)  # most services work
_PAIRS_OF_THE_FIRST_PRIOR = 2
_PAIRS_OF_THE_LOG = 4  # how much the whole log counts in the prior of one service
_ITERATIONS = 50
_COUNT_STEP = 0.25  # rounding makes few distinct records, however many pairs there are

PerRate = Float[np.ndarray, " rate"]
Nodes = Int[np.ndarray, " query"]


@dataclass(frozen=True, eq=False)
class SuccessRates:
    """The distribution of every pair's rate of successes.

    Attributes:
        keys: The pairs that have outcomes, sorted.
        record: Each of those pairs' row in `likelihood`.
        likelihood: That of each distinct record of successes and failures, under each rate.
        prior: For each service, the distribution of a pair that has no call. The last row is for new ones.
    """

    keys: Keys
    record: Int[np.ndarray, " pair"]
    likelihood: Float[np.ndarray, "record rate"]
    prior: Float[np.ndarray, "service rate"]

    @classmethod
    def of(
        cls, keys: Keys, success: Float[np.ndarray, " row"], count: Float[np.ndarray, " row"]
    ) -> "SuccessRates":
        """Learns from rows that each give a pair, a fraction of successes and a number of calls."""
        keys, pair = group_by_pair(keys)
        successes, failures = (
            np.round(np.bincount(pair, share * count, len(keys)) / _COUNT_STEP).astype(np.int64)
            for share in (success, 1 - success)
        )
        span = failures.max(initial=0) + 1
        records, record = np.unique(successes * span + failures, return_inverse=True)
        log_likelihood = _COUNT_STEP * np.column_stack(np.divmod(records, span)) @ np.log([RATES, 1 - RATES])
        likelihood = np.exp(log_likelihood - log_likelihood.max(axis=1, keepdims=True))

        first_prior = of_log = _normalised(_FIRST_PRIOR)
        pairs = np.bincount(record, minlength=len(records))
        for _ in range(_ITERATIONS):  # expectation maximisation
            expected_pairs = pairs @ _normalised(likelihood * of_log)
            of_log = _normalised(expected_pairs + _PAIRS_OF_THE_FIRST_PRIOR * first_prior)
        service = split_keys(keys)[1]
        services = service.max(initial=-1) + 2
        posterior = _normalised(likelihood * of_log)
        sums = np.column_stack([np.bincount(service, column[record], services) for column in posterior.T])
        return cls(keys, record, likelihood, _normalised(sums + _PAIRS_OF_THE_LOG * of_log))

    def mean(self, user: Nodes, service: Nodes) -> Float[np.ndarray, " query"]:
        """The rate to expect of each pair."""
        return self._expectation(RATES, user, service)

    def chance_above(self, limit: float, user: Nodes, service: Nodes) -> Float[np.ndarray, " query"]:
        """The chance that each pair's rate is above `limit`. Each rate stands for its part of the grid."""
        with np.errstate(divide="ignore"):
            log_odds = np.log(np.clip(limit, 0, 1)) - np.log1p(-np.clip(limit, 0, 1))
        part_above = (_LOG_ODDS - log_odds) / (_LOG_ODDS[1] - _LOG_ODDS[0]) + 0.5
        return self._expectation(part_above.clip(0, 1), user, service)

    def _expectation(self, values: PerRate, user: Nodes, service: Nodes) -> Float[np.ndarray, " query"]:
        row = np.minimum(service, len(self.prior) - 1)
        result = (self.prior @ values)[row]
        record = look_up(self.keys, self.record[:, None], pair_keys(user, service))[:, 0]
        is_called = ~np.isnan(record)
        joint = self.prior[row[is_called]] * self.likelihood[record[is_called].astype(int)]
        result[is_called] = _normalised(joint) @ values
        return np.asarray(result)


def _normalised(weights: np.ndarray) -> np.ndarray:
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))
