"""The arithmetic that every factorisation needs: products and sums over the measured pairs alone."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.sparse import csr_array

from jqsp_jax.models.interface import Rows

Factors = Float[np.ndarray, "_node _rank"]
PerPair = Float[np.ndarray, " pair"]

# Up to this many multiplications, BLAS stays on one thread. Waking more would cost more than they save.
_MULTIPLICATIONS_PER_BLOCK = 2**18
# Below this density, gathering rows is faster than dense products. A tuned choice.
_SPARSE_DENSITY = 0.03


class Iterate(NamedTuple):
    """The factors after one iteration, their loss, and the step length, if a search chose one."""

    users: Factors
    services: Factors
    loss: float
    step: float = 0.0


class _Block(NamedTuple):
    """A range of services, their pairs, and where those lie in the flattened (service, user) matrix."""

    services: slice
    pairs: slice
    positions: Rows


class MeasuredPairs:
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

    def as_matrix(self, values: PerPair) -> csr_array:
        """Returns the matrix with these values. Every call reuses the same object."""
        self._matrix.data = values
        return self._matrix

    def products(self, users: Factors, services: Factors) -> PerPair:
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


def inner(a: Float[np.ndarray, "*shape"], b: Float[np.ndarray, "*shape"]) -> float:
    """Returns the sum of the products of all elements."""
    return float(np.einsum("i,i", a.ravel(), b.ravel()))  # `vdot` would wake BLAS's threads
