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

from jqsp_jax.core.column_names import SIDES
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.memory import require_memory
from jqsp_jax.models.fallback import node_means, with_cold_fallback
from jqsp_jax.models.interface import Rows, Scorer, Values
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
_COPIES = 8  # of the factors, that an iteration holds at once
# The share of the noise's largest singular value that a small table's penalty comes to. Validation error is
# flat from 0.1 to 0.4 on networks of 40 to 15,000 pairs.
_NOISE_SHARE = 0.2


class _Recipe(NamedTuple):
    """A penalty and a first step for values that were divided by `unit`."""

    penalty: float
    rate: float
    unit: float


# The official settings, each with the mean of the values that it was tuned on.
_OFFICIAL_FOR_RATES = _Recipe(penalty=800.0, rate=0.001, unit=47.5)
_OFFICIAL_FOR_OTHERS = _Recipe(penalty=40.0, rate=0.01, unit=0.907)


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
    """PMF: one low-rank factorisation per attribute, with no biases.

    With the default penalty, the fit does not depend on the unit of the values. It takes the official
    settings where there is enough data for them, and a smaller penalty elsewhere. Predictions then stay
    inside the measured range.

    Attributes:
        rank: The length of each factor.
        penalty: The weight of the squared norms. If it is given, the values are fitted as they are and
            nothing is clipped, as in the official code.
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
        count = len(data.attributes)
        numbers = (len(data.users) + len(data.services)) * self.rank * (_COPIES + count)
        require_memory(
            8 * (numbers + len(data) * self.rank), f"pmf of rank {self.rank:,}", "set a lower rank"
        )
        fits = [
            self._fit_one(data.select(name), run.part(at, count))
            for at, name in enumerate(data.attribute_names)
        ]
        state = {side: np.stack([fit.state[side] for fit in fits], axis=1) for side in ("users", "services")}
        if self.penalty is None:
            state["range"] = np.stack([np.nanmin(data.values, axis=0), np.nanmax(data.values, axis=0)])
        history = [
            {"step": entries[0]["step"], "loss": sum(entry["loss"] for entry in entries)}
            for entries in zip(*(fit.history for fit in fits), strict=True)
        ]
        return Fit(state, history)

    def scorer(self, state: Tree, data: Measurements) -> Scorer:
        unclipped = self.unclipped_scorer(state, data)
        least, most = state.get("range", (-np.inf, np.inf))
        return lambda user, service: np.clip(unclipped(user, service), least, most)

    def unclipped_scorer(self, state: Tree, data: Measurements) -> Scorer:
        users, services = _with_newcomers(state, data)

        def score(user: Rows, service: Rows) -> Values:
            products: Values = np.vecdot(users[user], services[service])
            return products

        return with_cold_fallback(score, data)

    def vectors(self, state: Tree, data: Measurements) -> tuple[Factors, Factors]:
        users, services = _with_newcomers(state, data)
        return users.reshape(len(users), -1), services.reshape(len(services), -1)

    def _fit_one(self, data: Measurements, run: Run) -> Fit:
        """The factors of the one attribute in `data`."""
        official = _OFFICIAL_FOR_RATES if data.attributes[0].kind == "rate" else _OFFICIAL_FOR_OTHERS
        if self.penalty is not None:
            return self._descend(data, official._replace(penalty=self.penalty, unit=1.0), run)
        unit = float(data.values.mean()) / official.unit or 1.0
        fit = self._descend(data, official._replace(unit=unit), run)
        if _beats_the_service_means(fit.state, data):
            return fit
        penalty = min(official.penalty, _noise_penalty(data) / unit)
        # A longer first step lets the smaller penalty wear off the random start just as fast.
        rate = official.rate * official.penalty / (penalty or official.penalty)
        return self._descend(data, _Recipe(penalty, rate, unit), run)

    def _descend(self, data: Measurements, recipe: _Recipe, run: Run) -> Fit:
        random = np.random.default_rng(run.seed)
        iterates = descend(
            data.user,
            data.service,
            data.values[:, 0] / recipe.unit,
            random.random((len(data.users), self.rank)),
            random.random((len(data.services), self.rank)),
            recipe.penalty,
            recipe.rate if self.rate is None else self.rate,
        )
        history = History()
        for number, iterate in enumerate(islice(iterates, self.iterations + 1)):
            if number and (number % max(1, self.iterations // _CHECKS) == 0 or number == self.iterations):
                history.append({"step": number, "loss": iterate.loss})
                run.progress(number / self.iterations, history[-1])
        stretch = np.sqrt(recipe.unit)
        return Fit({"users": stretch * iterate.users, "services": stretch * iterate.services}, history)


def _beats_the_service_means(factors: Tree, data: Measurements) -> bool:
    """A penalty that is too large for the data shows even on the training pairs."""
    products = np.vecdot(factors["users"][data.user], factors["services"][data.service])
    means = node_means(data.service, data.values, len(data.services))[data.service]
    return bool(np.abs(products - data.values[:, 0]).mean() < np.abs(means - data.values).mean())


def _noise_penalty(data: Measurements) -> float:
    """The penalty is subtracted from each singular value, so it follows the largest that noise would have."""
    deviation = np.abs(data.values - data.values.mean()).mean()
    degrees = [len(data) / np.count_nonzero(~data.cold(side)) for side in SIDES]
    return float(_NOISE_SHARE * deviation * np.sqrt(degrees).sum())


def _with_newcomers(state: Tree, data: Measurements) -> list[Float[np.ndarray, "_node attribute rank"]]:
    sides = (state["users"], data.users), (state["services"], data.services)
    return [np.pad(factors, [(0, len(nodes) - len(factors)), (0, 0), (0, 0)]) for factors, nodes in sides]
