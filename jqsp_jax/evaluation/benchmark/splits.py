"""The splits of a benchmark. Every model gets the same training pairs and is scored on the same rows."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Bool

from jqsp_jax.core.column_names import Side
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.pair_keys import look_up, pair_keys
from jqsp_jax.core.splits import split, split_cold
from jqsp_jax.core.times import Moment
from jqsp_jax.errors import InputError
from jqsp_jax.evaluation.benchmark.conditions import OFFICIAL, Conditions, with_false_values
from jqsp_jax.evaluation.benchmark.store.digests import calls_digest, context_digest, digest, values_digest
from jqsp_jax.evaluation.held_out import HeldOutPairs
from jqsp_jax.evaluation.protocol import MESH_REVISION, TIMELINE_REVISION, warm_values

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Split:
    """The training and test pairs of one round of a benchmark.

    Attributes:
        name: What files and messages call it, such as `density-0.05-seed-0`.
        density: The training pairs, as a fraction of all users times all services.
        seed: The seed of every fit on this split. It also drew the split, unless the user gave it.
        train: The training data.
        test: The test pairs, both warm and cold.
        by_time: Whether the test values come from later calls, so that models may follow the calls' course.
        conditions: How it departs from the official protocol.
        cold_start: Whether it tests cold start, so that every test value is cold.
    """

    name: str
    density: float
    seed: int
    train: Measurements
    test: HeldOutPairs
    by_time: bool = False
    conditions: Conditions = OFFICIAL
    cold_start: bool = False

    @cached_property
    def warm(self) -> Bool[np.ndarray, "pair attribute"]:
        """The test values whose user and service both have a training value."""
        return warm_values(self.train, self.test)

    @cached_property
    def scored(self) -> Bool[np.ndarray, "pair attribute"]:
        """The test values that the headline figures cover: the warm ones, unless it tests cold start."""
        return ~np.isnan(self.test.values) if self.cold_start else self.warm

    @cached_property
    def digest(self) -> str:
        """A digest of the training and test pairs, and of the single calls where they count."""
        timeline = [TIMELINE_REVISION, calls_digest(self.train)] if self.by_time else []
        mesh = ["mesh", MESH_REVISION] if self.train.schema.mesh else []
        return digest(values_digest(self.train), self.test, *timeline, *mesh)

    @cached_property
    def context_digest(self) -> str:
        """A digest of the context. It is separate, so that only models which read context depend on it."""
        return context_digest(self.train)


def drawn_split(data: Measurements, density: float, seed: int, conditions: Conditions = OFFICIAL) -> Split:
    """Draws a split by the WS-DREAM protocol, but keeps the cold test pairs so that they can be reported.

    For cold start, the held-out nodes lose their training pairs, and all their pairs are the test set.
    """
    train, _ = split(data, density=density, seed=seed)
    if cold_share := conditions.cold_users or conditions.cold_services:
        side: Side = "user" if conditions.cold_users else "service"
        others, cold = split_cold(data, side, cold_share, seed)
        train = train.take(_is_training_pair(HeldOutPairs.of(train, train), others))
        test = HeldOutPairs.of(cold, train)
    else:
        pairs = HeldOutPairs.of(data, train)
        test = pairs.take(~_is_training_pair(pairs, train))
    return _made(f"density-{density}", density, seed, train, test, conditions, cold_start=bool(cold_share))


def given_split(
    train: Measurements, test: HeldOutPairs, seed: int, conditions: Conditions = OFFICIAL
) -> Split:
    """Wraps the user's own split. If no test value is warm, as after `split_cold`, it tests cold start."""
    cold_start = not warm_values(train, test).any()
    kind = "given-cold" if cold_start else "given"
    return _made(kind, density_of(train), seed, train, test, conditions, cold_start=cold_start)


def later_split(
    train: Measurements, test: HeldOutPairs, seed: int, conditions: Conditions = OFFICIAL
) -> Split:
    """Wraps what `cut_by_time` gave."""
    return _made("later", density_of(train), seed, train, test, conditions, by_time=True)


def cut_by_time(data: Measurements, before: Moment) -> tuple[Measurements, HeldOutPairs]:
    """Gives the calls before a time, and every pair that was called later, whether trained on or not."""
    train, test = split(data, before=before)
    if data.weight is not None:
        keys = pair_keys(data.user, data.service)
        weight = look_up(keys, data.weight[:, None], pair_keys(test.user, test.service))
        test = replace(test, weight=weight[:, 0])
    return train, HeldOutPairs.of(test, train)


def given_test_pairs(train: Measurements, tests: Sequence[Measurements]) -> HeldOutPairs:
    """Joins the user's test tables, without the pairs that have an unknown id or were trained on."""
    pairs = HeldOutPairs.concatenate(HeldOutPairs.of(test, train) for test in tests)
    pairs = _skip(pairs, ~pairs.has_known_ids, "have an id found nowhere else")
    return _skip(pairs, _is_training_pair(pairs, train), "are also training pairs")


def density_of(data: Measurements) -> float:
    """Gives the measured pairs as a fraction of all users times all services."""
    return len(data) / (len(data.users) * len(data.services))


def _skip(pairs: HeldOutPairs, skipped: Bool[np.ndarray, " pair"], reason: str) -> HeldOutPairs:
    if skipped.any():
        logger.warning(f"Skipping {skipped.sum():,} test pairs that {reason}.")
    return pairs.take(~skipped)


def _is_training_pair(pairs: HeldOutPairs, train: Measurements) -> Bool[np.ndarray, " pair"]:
    return np.asarray(~np.isnan(train.lookup(pairs.user, pairs.service)).all(axis=1))


def _made(
    kind: str,
    density: float,
    seed: int,
    train: Measurements,
    test: HeldOutPairs,
    conditions: Conditions,
    *,
    by_time: bool = False,
    cold_start: bool = False,
) -> Split:
    """Names a split, puts in its false training values, and refuses one with nothing to score."""
    name = f"{kind}{conditions.suffix}-seed-{seed}"
    if not len(train):
        raise InputError(f"the split {name} has no training pair; use a higher density")
    train = with_false_values(train, conditions, seed)
    split = Split(name, density, seed, train, test, by_time, conditions, cold_start)
    if not split.scored.any():
        advice = "use a higher density, or a test table with other pairs of the same ids"
        raise InputError(
            f"the split {split.name} has no test pair whose user and service were both trained on; "
            f"{'choose a later time' if split.by_time else advice}"
        )
    return split
