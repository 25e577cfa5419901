"""Probabilistic matrix factorisation (PMF), as the official WS-DREAM benchmark trains it.

A prediction is the dot product of a user's and a service's factors. `pmf_descent` has the loss.

The state holds the factors under "users" and "services", each of shape (node, attribute, rank). If
predictions are clipped, "range" holds the smallest and the largest value of each attribute.
"""

from dataclasses import dataclass
from itertools import islice
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from annotated_types import Gt
from jaxtyping import Float

from jqsp_jax.core.column_names import SIDES
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.memory import require_memory
from jqsp_jax.models.baselines.pmf_descent import Factors, descend
from jqsp_jax.models.fallback import node_means, with_cold_fallback
from jqsp_jax.models.interface import Rows, Scorer, Values
from jqsp_jax.settings import NonNegative, Positive, Settings
from jqsp_jax.storage import Tree
from jqsp_jax.training.run import Fit, History, Run

_HISTORY_ENTRIES = 20
_WORKING_COPIES = 8  # of the factors, which one iteration holds at once
_BYTES_PER_NUMBER = 8
# The penalty for a small table, as a fraction of the largest singular value of noise. Validation error is
# flat from 0.1 to 0.4 on networks of 40 to 15,000 pairs.
_NOISE_FRACTION = 0.2


class _DescentSettings(NamedTuple):
    """A penalty and a first step length, for values that are divided by `unit`."""

    penalty: float
    first_step: float
    unit: float


class _OfficialSettings(NamedTuple):
    """The official penalty and first step length, and the mean of the values that they were tuned on."""

    penalty: float
    first_step: float
    mean: float


_OFFICIAL_FOR_THROUGHPUT = _OfficialSettings(penalty=800.0, first_step=0.001, mean=47.5)  # kbps
_OFFICIAL_FOR_OTHERS = _OfficialSettings(penalty=40.0, first_step=0.01, mean=0.907)  # response time, in s


@dataclass(frozen=True)
class Pmf(Settings):
    """PMF: one low-rank factorisation for each attribute, with no biases.

    With the default penalty, the fit does not depend on the unit of the values. It takes the official
    settings where there is enough data for them, and a smaller penalty elsewhere. Predictions then stay
    inside the measured range.

    Attributes:
        rank: The number of factors of each user and each service.
        penalty: The weight of the L2 penalty on the factors. If it is given, the values are fitted as they
            are and nothing is clipped, as in the official code.
        rate: The learning rate that each line search tries first. By default it is 0.001 for a throughput,
            and 0.01 for other attributes.
        iterations: The number of gradient steps.
    """

    rank: Annotated[int, Gt(0)] = 10
    penalty: NonNegative | None = None
    rate: Positive | None = None
    iterations: Annotated[int, Gt(0)] = 300

    joint: ClassVar[bool] = False

    def fit(self, data: Measurements, run: Run) -> Fit:
        """Factorises each attribute in turn. The history holds the sum of their losses."""
        self._require_memory(data)
        fits = [
            self._fit_attribute(data.select(name), run.part(number, len(data.attributes)))
            for number, name in enumerate(data.attribute_names)
        ]
        state = {key: np.stack([fit.state[key] for fit in fits], axis=1) for key in ("users", "services")}
        if self.penalty is None:
            state["range"] = np.stack([np.nanmin(data.values, axis=0), np.nanmax(data.values, axis=0)])
        history = [
            {"step": entries[0]["step"], "loss": sum(entry["loss"] for entry in entries)}
            for entries in zip(*(fit.history for fit in fits), strict=True)
        ]
        return Fit(state, history)

    def scorer(self, state: Tree, data: Measurements) -> Scorer:
        """Returns the function that predicts pairs."""
        unclipped = self.unclipped_scorer(state, data)
        least, most = state.get("range", (-np.inf, np.inf))
        return lambda user, service: np.clip(unclipped(user, service), least, most)

    def unclipped_scorer(self, state: Tree, data: Measurements) -> Scorer:
        """Returns the function that predicts pairs without clipping, so that the best services do not tie."""
        users = _with_new_nodes(state["users"], len(data.users))
        services = _with_new_nodes(state["services"], len(data.services))

        def score(user: Rows, service: Rows) -> Values:
            products: Values = np.vecdot(users[user], services[service])
            return products

        return with_cold_fallback(score, data)

    def vectors(self, state: Tree, data: Measurements) -> tuple[Factors, Factors]:
        """Returns the factors of the users and of the services, with all attributes side by side."""
        users = _with_new_nodes(state["users"], len(data.users))
        services = _with_new_nodes(state["services"], len(data.services))
        return users.reshape(len(users), -1), services.reshape(len(services), -1)

    def _require_memory(self, data: Measurements) -> None:
        factors = (len(data.users) + len(data.services)) * self.rank
        numbers = factors * (_WORKING_COPIES + len(data.attributes)) + len(data) * self.rank
        require_memory(_BYTES_PER_NUMBER * numbers, f"pmf of rank {self.rank:,}", "set a lower rank")

    def _fit_attribute(self, data: Measurements, run: Run) -> Fit:
        """Chooses the penalty for the one attribute in `data`, and fits its factors."""
        official = _OFFICIAL_FOR_THROUGHPUT if data.attributes[0].kind == "rate" else _OFFICIAL_FOR_OTHERS
        if self.penalty is not None:
            return self._factorise(data, _DescentSettings(self.penalty, official.first_step, unit=1.0), run)

        unit = float(data.values.mean()) / official.mean or 1.0
        fit = self._factorise(data, _DescentSettings(official.penalty, official.first_step, unit), run)
        if _beats_the_service_means(fit.state, data):
            return fit

        penalty = min(official.penalty, _noise_penalty(data) / unit)
        # With a longer first step, the smaller penalty shrinks the random start just as fast.
        first_step = official.first_step * official.penalty / (penalty or official.penalty)
        return self._factorise(data, _DescentSettings(penalty, first_step, unit), run)

    def _factorise(self, data: Measurements, settings: _DescentSettings, run: Run) -> Fit:
        """Runs the descent from a random start, and returns factors in the caller's units."""
        random = np.random.default_rng(run.seed)
        iterates = descend(
            data.user,
            data.service,
            data.values[:, 0] / settings.unit,
            users=random.random((len(data.users), self.rank)),
            services=random.random((len(data.services), self.rank)),
            penalty=settings.penalty,
            first_step=settings.first_step if self.rate is None else self.rate,
        )
        after_the_start = islice(iterates, 1, self.iterations + 1)
        report_every = max(1, self.iterations // _HISTORY_ENTRIES)
        history = History()
        for number, iterate in enumerate(after_the_start, start=1):
            if number % report_every == 0 or number == self.iterations:
                history.append({"step": number, "loss": iterate.loss})
                run.progress(number / self.iterations, history[-1])
        root_of_unit = np.sqrt(settings.unit)
        factors = {"users": root_of_unit * iterate.users, "services": root_of_unit * iterate.services}
        return Fit(factors, history)


def _beats_the_service_means(factors: Tree, data: Measurements) -> bool:
    """Compares the two by their MAE on the training pairs, where too large a penalty already shows."""
    products = np.vecdot(factors["users"][data.user], factors["services"][data.service])
    means = node_means(data.service, data.values, len(data.services))[data.service]
    return bool(np.abs(products - data.values[:, 0]).mean() < np.abs(means - data.values).mean())


def _noise_penalty(data: Measurements) -> float:
    """Returns a penalty in proportion to the largest singular value that noise of this size would have.

    The effect of the penalty is to subtract its value from each singular value of the fitted matrix.
    """
    deviation = np.abs(data.values - data.values.mean()).mean()
    pairs_per_node = [len(data) / np.count_nonzero(~data.cold(side)) for side in SIDES]
    return float(_NOISE_FRACTION * deviation * np.sqrt(pairs_per_node).sum())


def _with_new_nodes(
    factors: Float[np.ndarray, "fitted attribute rank"], node_count: int
) -> Float[np.ndarray, "node attribute rank"]:
    """Appends factors of 0 for the nodes that were added after the fit."""
    return np.pad(factors, [(0, node_count - len(factors)), (0, 0), (0, 0)])
