"""Probabilistic matrix factorisation, as the official WS-DREAM benchmark trains it.

    loss = 1/2 sum (value - U[user] . S[service])^2 + penalty/2 (|U|^2 + |S|^2)

by full-batch gradient descent with a halving line search. Along the gradient each residual is a
quadratic in the step, so the loss is a quartic and trying a step costs nothing.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.sparse import csr_array

from jqsp_jax.data.measurements import Measurements
from jqsp_jax.models.interface import Rows, Scorer, Values
from jqsp_jax.models.means import with_cold_fallback
from jqsp_jax.settings import require
from jqsp_jax.storage import Tree
from jqsp_jax.training.run import Fit, History, Run

Factors = Float[np.ndarray, "_node _rank"]
Column = Float[np.ndarray, " pair"]

# Up to this many multiplications, BLAS stays on one thread. Waking more would cost more than they save.
_BLOCK_WORK = 2**18
_SPARSE = 0.03
# The official search gives up after 20 halvings and steps uphill, which diverges on large values.
_HALVINGS = 0.5 ** np.arange(128)
_CHECKS = 20


class Iterate(NamedTuple):
    """The factors after one iteration, their loss, and the step that led to them."""

    users: Factors
    services: Factors
    loss: float
    step: float


class _Cells:
    """The measured cells of one attribute, sorted by service."""

    def __init__(self, user: Rows, service: Rows, n_users: int, n_services: int, rank: int) -> None:
        starts = np.searchsorted(service, np.arange(n_services + 1))
        self.matrix = csr_array((np.zeros(len(user)), user, starts), shape=(n_services, n_users))
        self.blocks = []
        height = max(1, _BLOCK_WORK // (n_users * rank))
        for first in range(0, n_services, height):
            cells = slice(starts[first], starts[min(first + height, n_services)])
            places = (service[cells].astype(np.intp) - first) * n_users + user[cells]
            self.blocks.append((slice(first, first + height), cells, places))

    def products(self, users: Factors, services: Factors) -> Column:
        """`users[u] . services[s]` per cell. Unless few are measured, dense blocks beat gathering rows."""
        if self.matrix.nnz < _SPARSE * len(users) * len(services):
            own = services.repeat(np.diff(self.matrix.indptr), axis=0)
            return np.asarray(np.einsum("pr,pr->p", users.take(self.matrix.indices, axis=0), own))
        columns, products = np.ascontiguousarray(users.T), np.empty(self.matrix.nnz)
        for rows, cells, places in self.blocks:
            (services[rows] @ columns).take(places, out=products[cells], mode="clip")
        return products


def descend(
    user: Rows, service: Rows, value: Column, users: Factors, services: Factors, penalty: float, rate: float
) -> Iterator[Iterate]:
    """Yields the start and then every iteration. The pairs are sorted by service."""
    cells = _Cells(user, service, len(users), len(services), users.shape[1])
    residual, step, steps = cells.products(users, services) - value, 0.0, rate * _HALVINGS
    while True:
        size = _dot(users, users) + _dot(services, services)
        yield Iterate(users, services, (_dot(residual, residual) + penalty * size) / 2, step)

        cells.matrix.data = residual
        user_slope = cells.matrix.T @ services + penalty * users
        service_slope = cells.matrix @ users + penalty * services
        slope = _dot(user_slope, user_slope) + _dot(service_slope, service_slope)

        # After a step t, the residual is residual - t * linear + t^2 * square. One trial step gives
        # `linear` at half the cost of its formula. A trial longer than the factors would lose digits.
        trial = steps.max(where=steps**2 * slope <= size, initial=steps[-1])
        reached = cells.products(users - trial * user_slope, services - trial * service_slope) - value
        square = cells.products(user_slope, service_slope)
        linear = (residual - reached) / trial + trial * square
        curvature = (_dot(linear, linear) + penalty * slope) / 2 + _dot(residual, square)
        change = np.polyval([_dot(square, square) / 2, -_dot(linear, square), curvature, -slope, 0], steps)
        step = float(steps.max(where=change <= 0, initial=0))

        users, services = users - step * user_slope, services - step * service_slope
        residual += step * (step * square - linear)


def _dot(a: Float[np.ndarray, "*shape"], b: Float[np.ndarray, "*shape"]) -> float:
    return float(np.einsum("i,i", a.ravel(), b.ravel()))  # `vdot` would wake BLAS's threads


@dataclass(frozen=True)
class Pmf:
    """PMF: one low-rank factorisation per attribute, with no biases, scaling or clipping.

    The official penalty and rate suit WS-DREAM's size and its units, seconds and kbps.

    Attributes:
        rank: The length of each factor.
        penalty: The weight of the squared norms. By default 800 for throughput, and otherwise 40.
        rate: The first step that each line search tries. By default 0.001 for throughput, otherwise 0.01.
        iterations: How many steps to take.
    """

    rank: int = 10
    penalty: float | None = None
    rate: float | None = None
    iterations: int = 300
    joint = False

    def __post_init__(self) -> None:
        require(self, positive="rank rate iterations", non_negative="penalty")

    def fit(self, data: Measurements, run: Run) -> Fit:
        descents = [self._descent(data, column, run.seed) for column in range(len(data.attributes))]
        history = History()
        for number, iterates in enumerate(islice(zip(*descents, strict=True), self.iterations + 1)):
            if number and (number % max(1, self.iterations // _CHECKS) == 0 or number == self.iterations):
                history.append({"step": number, "loss": sum(iterate.loss for iterate in iterates)})
                run.progress(number / self.iterations, history[-1])
        users, services, _, _ = zip(*iterates, strict=True)
        return Fit({"users": np.stack(users, axis=1), "services": np.stack(services, axis=1)}, history)

    def scorer(self, state: Tree, data: Measurements) -> Scorer:
        users, services = _with_newcomers(state, data)

        def score(user: Rows, service: Rows) -> Values:
            products: Values = np.vecdot(users[user], services[service])
            return products

        return with_cold_fallback(score, data)

    def vectors(self, state: Tree, data: Measurements) -> tuple[Factors, Factors]:
        users, services = _with_newcomers(state, data)
        return users.reshape(len(users), -1), services.reshape(len(services), -1)

    def _descent(self, data: Measurements, column: int, seed: int) -> Iterator[Iterate]:
        penalty, rate = (800.0, 0.001) if data.attributes[column].kind == "rate" else (40.0, 0.01)
        random, measured = np.random.default_rng(seed), ~np.isnan(data.values[:, column])
        return descend(
            data.user[measured],
            data.service[measured],
            data.values[measured, column],
            random.random((len(data.users), self.rank)),
            random.random((len(data.services), self.rank)),
            penalty if self.penalty is None else self.penalty,
            rate if self.rate is None else self.rate,
        )


def _with_newcomers(state: Tree, data: Measurements) -> list[Float[np.ndarray, "_node attribute rank"]]:
    sides = (state["users"], data.users), (state["services"], data.services)
    return [np.pad(factors, [(0, len(nodes) - len(factors)), (0, 0), (0, 0)]) for factors, nodes in sides]
