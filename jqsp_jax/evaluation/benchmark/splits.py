"""The splits of a benchmark. Every model gets the same training pairs and is scored on the same rows."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.splits import split
from jqsp_jax.errors import InputError
from jqsp_jax.evaluation.benchmark.digests import context_digest, digest, values_digest
from jqsp_jax.evaluation.metrics import Column, errors, interval_quality, mean, ndcg
from jqsp_jax.evaluation.scoring import values_like
from jqsp_jax.models.fallback import node_means
from jqsp_jax.models.interface import Forecast, Rows, Values

logger = logging.getLogger(__name__)
# Raise this with every change to how a run is fitted or scored (here, in `trials` or in `metrics`) that can
# alter a stored figure. It makes the stored runs of every model stale.
PROTOCOL_REVISION = 1
Scores = dict[str, dict[str, float]]
"""By attribute, then by measure."""


class Pairs(NamedTuple):
    """Pairs to score, numbered as the training data numbers its nodes and attributes."""

    user: Rows
    service: Rows
    values: Values
    weight: Column

    @classmethod
    def of(cls, test: Measurements, like: Measurements) -> "Pairs":
        """Matches ids and attribute names. An id that `like` lacks gets the row -1."""
        return cls(
            like.users.rows(test.users.ids)[test.user],
            like.services.rows(test.services.ids)[test.service],
            values_like(like, test),
            np.ones(len(test)) if test.weight is None else test.weight,
        )

    def take(self, rows: np.ndarray) -> "Pairs":
        return Pairs(*(column[rows] for column in self))


@dataclass(frozen=True, eq=False)
class Split:
    """One round of a benchmark. `seed` drew the split, if it was drawn, and seeds every fit on it."""

    name: str
    density: float
    seed: int
    train: Measurements
    test: Pairs

    @cached_property
    def warm(self) -> Bool[np.ndarray, "pair attribute"]:
        """The test values that count: both the user and the service were trained on that attribute."""
        train, test = self.train, self.test
        by_user = node_means(train.user, train.values, len(train.users))[test.user]
        by_service = node_means(train.service, train.values, len(train.services))[test.service]
        return np.asarray(~np.isnan(test.values + by_user + by_service))

    @cached_property
    def digest(self) -> str:
        """Stands for the training and test pairs."""
        return digest(values_digest(self.train), self.test)

    @cached_property
    def context_digest(self) -> str:
        """Stands for the context. It is apart, so that a model which reads none does not depend on it."""
        return context_digest(self.train)

    def test_frame(self) -> pd.DataFrame:
        """The test pairs as a table of ids and values."""
        ids = {
            "user": self.train.users.ids[self.test.user],
            "service": self.train.services.ids[self.test.service],
        }
        return pd.DataFrame(ids | dict(zip(self.train.attribute_names, self.test.values.T, strict=True)))

    def scores(self, predicted: Values, forecast: Forecast | None = None) -> Scores:
        """Every measure on the warm rows, and MAE and RMSE on the cold ones."""
        scores = {}
        for column, attribute in enumerate(self.train.attributes):
            warm = self.warm[:, column]
            if not warm.any():
                continue
            truth, guess, weight = self.test.values[:, column], predicted[:, column], self.test.weight
            found = {"pairs": int(warm.sum()), **errors(truth[warm], guess[warm], weight[warm])}
            if (lower := attribute.lower_is_better) is not None:
                found["ndcg"] = ndcg(self.test.user[warm], truth[warm], guess[warm], lower_is_better=lower)
            if forecast is not None:
                low, high = forecast.low[warm, column], forecast.high[warm, column]
                found |= interval_quality(truth[warm], low, high, weight[warm])
            cold = ~warm & ~np.isnan(truth)
            apart = errors(truth[cold], guess[cold], weight[cold])
            found |= {"cold_pairs": int(cold.sum()), "cold_mae": apart["mae"], "cold_rmse": apart["rmse"]}
            scores[attribute.name] = {name: value for name, value in found.items() if not np.isnan(value)}
        return scores

    def could_give(self, scores: Scores) -> bool:
        """Whether `scores` are for test values of this number and mean, which is their MAE over NMAE."""
        columns = zip(self.train.attribute_names, self.test.values.T, self.warm.T, strict=True)
        scored = {name: (truth[warm], self.test.weight[warm]) for name, truth, warm in columns if warm.any()}
        return scores.keys() == scored.keys() and all(
            scores[name]["pairs"] == len(truth)
            and math.isclose(scores[name]["mae"], scores[name].get("nmae", 0) * mean(truth, weight))
            for name, (truth, weight) in scored.items()
        )


def drawn_split(data: Measurements, density: float, seed: int) -> Split:
    """A split by the official protocol, with the cold test pairs kept so that they can be reported."""
    train, _ = split(data, density=density, seed=seed)
    test = Pairs.of(data, train)
    return _usable(
        Split(f"density-{density}-seed-{seed}", density, seed, train, test.take(~_among(train, test)))
    )


def given_split(train: Measurements, test: Pairs, seed: int) -> Split:
    """The user's own split, on which only the seed of the fit varies."""
    return _usable(Split(f"given-seed-{seed}", density_of(train), seed, train, test))


def given_pairs(train: Measurements, tests: Sequence[Measurements]) -> Pairs:
    """The pairs of all test tables, less those with an unknown id and those that were trained on."""
    test = Pairs(*map(np.concatenate, zip(*(Pairs.of(test, train) for test in tests), strict=True)))
    unknown = (test.user < 0) | (test.service < 0)
    test = test.take(~unknown)
    trained = _among(train, test)
    for skipped, reason in (unknown, "have an id found nowhere else"), (trained, "are also training pairs"):
        if skipped.any():
            logger.warning(f"Skipping {skipped.sum():,} test pairs that {reason}.")
    return test.take(~trained)


def density_of(data: Measurements) -> float:
    """The measured share of all users times all services."""
    return len(data) / (len(data.users) * len(data.services))


def _among(train: Measurements, pairs: Pairs) -> Bool[np.ndarray, " pair"]:
    return np.asarray(~np.isnan(train.lookup(pairs.user, pairs.service)).all(axis=1))


def _usable(split: Split) -> Split:
    if not split.warm.any():
        raise InputError(
            f"the split {split.name} has no test pair whose user and service were both trained on; "
            "use a higher density, or a test table with other pairs of the same ids"
        )
    return split
