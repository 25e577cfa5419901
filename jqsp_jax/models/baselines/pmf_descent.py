"""The optimiser of PMF and biased MF: full-batch gradient descent with a backtracking line search.

    loss = 1/2 sum (value - U[user] . S[service])^2 + penalty/2 (|U|^2 + |S|^2)

Along the gradient, each residual is a quadratic in the step length. So the loss is a polynomial of degree
four, and once its coefficients are known, trying a step costs almost nothing.
"""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Bool

from jqsp_jax.models.baselines.measured_pairs import Factors, Iterate, MeasuredPairs, PerPair, inner
from jqsp_jax.models.interface import Rows

_Learned = Bool[np.ndarray, " _rank"] | bool

# The official search gives up after 20 halvings and steps uphill, which diverges on large values.
_HALVINGS = 0.5 ** np.arange(128)


def descend(
    user: Rows,
    service: Rows,
    value: PerPair,
    users: Factors,
    services: Factors,
    penalty: float,
    first_step: float,
    learned: tuple[_Learned, _Learned] = (True, True),
) -> Iterator[Iterate]:
    """Minimises the loss, without end.

    Args:
        user: The user of each measured pair.
        service: The service of each pair. The pairs must be sorted by it.
        value: The value of each pair.
        users: The users' factors at the start.
        services: The services' factors at the start.
        penalty: The weight of the L2 penalty.
        first_step: The step length that each line search starts from, and then halves.
        learned: Which columns of `users` and of `services` are learned. The others are constants, which
            have no penalty.

    Yields:
        The start, and then the result of every iteration.
    """
    pairs = MeasuredPairs(user, service, len(users), len(services), rank=users.shape[1])
    candidate_steps = first_step * _HALVINGS
    residual = pairs.products(users, services) - value
    step = 0.0
    while True:
        user_weights, service_weights = users * learned[0], services * learned[1]
        factor_squares = inner(user_weights, user_weights) + inner(service_weights, service_weights)
        yield Iterate(users, services, (inner(residual, residual) + penalty * factor_squares) / 2, step)

        residuals = pairs.as_matrix(residual)
        user_gradient = (residuals.T @ services + penalty * users) * learned[0]
        service_gradient = (residuals @ users + penalty * services) * learned[1]
        gradient_squares = inner(user_gradient, user_gradient) + inner(service_gradient, service_gradient)

        # After a step t, the residual is `residual - t * linear + t^2 * quadratic`. One trial step gives
        # `linear` at half the cost of its formula. A trial longer than the factors would lose digits.
        is_short = candidate_steps**2 * gradient_squares <= factor_squares
        trial = candidate_steps.max(where=is_short, initial=candidate_steps[-1])
        trial_products = pairs.products(users - trial * user_gradient, services - trial * service_gradient)
        quadratic = pairs.products(user_gradient, service_gradient)
        linear = (residual - (trial_products - value)) / trial + trial * quadratic

        # The change in the loss as a polynomial in t, from the highest power down.
        coefficients = [
            inner(quadratic, quadratic) / 2,
            -inner(linear, quadratic),
            (inner(linear, linear) + penalty * gradient_squares) / 2 + inner(residual, quadratic),
            -gradient_squares,
            0,
        ]
        loss_change = np.polyval(coefficients, candidate_steps)
        step = float(candidate_steps.max(where=loss_change <= 0, initial=0))

        users = users - step * user_gradient
        services = services - step * service_gradient
        residual += step * (step * quadratic - linear)
