"""What the model believes of the pairs of a plan."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jqsp_jax.models.interface import Rows
from jqsp_jax.selection.failures import Severity
from jqsp_jax.selection.planning.scope import Scope
from jqsp_jax.selection.ranking import Estimates, Ranker

PerPair = Float[np.ndarray, " pair"]


class Pairs(NamedTuple):
    """Some pairs. For a time or a rate, the cost and the deviations are those of the logarithm.

    Attributes:
        user: The user's row.
        service: The service's row.
        decision: The number of the choice in which the pair competes.
        value: The value to expect.
        cost: The same after failures, on a scale where lower is better.
        doubt: The standard deviation of the true value.
        noise: The standard deviation of one call around the true value.
        is_measured: Whether the pair has a measurement of the attribute.
        is_down: Whether the service is taken to be down for the user.
    """

    user: Int[np.ndarray, " pair"]
    service: Int[np.ndarray, " pair"]
    decision: Int[np.ndarray, " pair"]
    value: PerPair
    cost: PerPair
    doubt: PerPair
    noise: PerPair
    is_measured: Bool[np.ndarray, " pair"]
    is_down: Bool[np.ndarray, " pair"]


def describe_pairs(ranker: Ranker, scope: Scope, user: Rows, service: Rows) -> Pairs:
    """Asks the model about these pairs."""
    model = ranker.model
    value, doubt, noise = ranker.beliefs.doubt(ranker.position, user, service)
    availability, is_down = np.ones(len(user)), np.zeros(len(user), bool)
    if ranker.failures.are_known:
        estimates = Estimates.of(ranker.beliefs, user, service)
        known = user, service, estimates.predictions, estimates.measurements
        is_down = ranker.failures.severity(*known) >= Severity.IS_DOWN
        # A probe of a service that is down is worth what the service would be worth if it were back.
        availability = np.where(is_down, 1, ranker.failures.availability(*known))
    cost = ranker.scaled_cost(ranker.after_failures(value, availability))
    is_measured = ~np.isnan(model.data.lookup(user, service)[:, ranker.position])
    return Pairs(
        user, service, scope.decisions(user, service), value, cost, doubt, noise, is_measured, is_down
    )
