"""The optimiser of PMF: full-batch gradient descent with a backtracking line search, as in the official code.

    loss = 1/2 sum (value - U[user] . S[service])^2 + penalty/2 (|U|^2 + |S|^2)

Along the gradient, each residual is a quadratic in the step length. So the loss is a polynomial of degree
four, and once its coefficients are known, trying a step costs almost nothing.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.sparse import csr_array

from jqsp_jax.models.interface import Rows

Factors = Float[np.ndarray, "_node _rank"]
_PerPair = Float[np.ndarray, " pair"]

# Up to this many multiplications, BLAS stays on one thread. Waking more would cost more than they save.
_MULTIPLICATIONS_PER_BLOCK = 2**18
# Below this density, gathering rows is faster than dense products. A tuned choice.
_SPARSE_DENSITY = 0.03
# The official search gives up after 20 halvings and steps uphill, which diverges on large values.
_HALVINGS = 0.5 ** np.arange(128)


class Iterate(NamedTuple):
    """The factors after one iteration, their loss, and the step length that led to them."""

    users: Factors
    services: Factors
    loss: float
    step: float


def descend(
    user: Rows,
    service: Rows,
    value: _PerPair,
    users: Factors,
    services: Factors,
    penalty: float,
    first_step: float,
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

    Yields:
        The start, and then the result of every iteration.
    """
    pairs = _MeasuredPairs(user, service, len(users), len(services), rank=users.shape[1])
    candidate_steps = first_step * _HALVINGS
    residual = pairs.products(users, services) - value
    step = 0.0
    while True:
        factor_squares = _dot(users, users) + _dot(services, services)
        yield Iterate(users, services, (_dot(residual, residual) + penalty * factor_squares) / 2, step)

        residuals = pairs.as_matrix(residual)
        user_gradient = residuals.T @ services + penalty * users
        service_gradient = residuals @ users + penalty * services
        gradient_squares = _dot(user_gradient, user_gradient) + _dot(service_gradient, service_gradient)

        # After a step t, the residual is `residual - t * linear + t^2 * quadratic`. One trial step gives
        # `linear` at half the cost of its formula. A trial longer than the factors would lose digits.
        is_short = candidate_steps**2 * gradient_squares <= factor_squares
        trial = candidate_steps.max(where=is_short, initial=candidate_steps[-1])
        trial_products = pairs.products(users - trial * user_gradient, services - trial * service_gradient)
        quadratic = pairs.products(user_gradient, service_gradient)
        linear = (residual - (trial_products - value)) / trial + trial * quadratic

        # The change in the loss as a polynomial in t, from the highest power down.
        coefficients = [
            _dot(quadratic, quadratic) / 2,
            -_dot(linear, quadratic),
            (_dot(linear, linear) + penalty * gradient_squares) / 2 + _dot(residual, quadratic),
            -gradient_squares,
            0,
        ]
        loss_change = np.polyval(coefficients, candidate_steps)
        step = float(candidate_steps.max(where=loss_change <= 0, initial=0))

        users = users - step * user_gradient
        services = services - step * service_gradient
        residual += step * (step * quadratic - linear)


class _Block(NamedTuple):
    """A range of services, their pairs, and where those lie in the flattened (service, user) matrix."""

    services: slice
    pairs: slice
    positions: Rows


class _MeasuredPairs:
    """The measured pairs of one attribute, as a sparse (service, user) matrix."""

    def __init__(self, user: Rows, service: Rows, user_count: int, service_count: int, rank: int) -> None:
        starts = np.searchsorted(service, np.arange(service_count + 1))
        self._matrix = csr_array((np.zeros(len(user)), user, starts), shape=(service_count, user_count))
        self._blocks = []
        height = max(1, _MULTIPLICATIONS_PER_BLOCK // (user_count * rank))
        for first in range(0, service_count, height):
            end = min(first + height, service_count)
            pairs = slice(starts[first], starts[end])
            positions = (service[pairs].astype(np.intp) - first) * user_count + user[pairs]
            self._blocks.append(_Block(slice(first, end), pairs, positions))

    def as_matrix(self, values: _PerPair) -> csr_array:
        """Returns the matrix with these values. Every call reuses the same object."""
        self._matrix.data = values
        return self._matrix

    def products(self, users: Factors, services: Factors) -> _PerPair:
        """Returns `users[user] . services[service]` for each pair."""
        if self._matrix.nnz < _SPARSE_DENSITY * len(users) * len(services):
            service_rows = services.repeat(np.diff(self._matrix.indptr), axis=0)
            return np.asarray(np.einsum("pr,pr->p", users.take(self._matrix.indices, axis=0), service_rows))
        user_columns = np.ascontiguousarray(users.T)
        products = np.empty(self._matrix.nnz)
        for block in self._blocks:
            dense = services[block.services] @ user_columns
            dense.take(block.positions, out=products[block.pairs], mode="clip")  # "raise" would copy `out`
        return products


def _dot(a: Float[np.ndarray, "*shape"], b: Float[np.ndarray, "*shape"]) -> float:
    return float(np.einsum("i,i", a.ravel(), b.ravel()))  # `vdot` would wake BLAS's threads
