"""Seeded splits. They move whole pairs, because one attribute of a pair can give another away."""

import logging
import math
from dataclasses import replace

import numpy as np
from jaxtyping import Bool

from jqsp_jax.core.column_names import SIDES, Side
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.seeds import check_seed
from jqsp_jax.core.times import Moment, to_time
from jqsp_jax.errors import InputError, unknown

logger = logging.getLogger(__name__)


def split(
    data: Measurements,
    *,
    density: float | None = None,
    test: float | None = None,
    before: Moment | None = None,
    seed: int = 0,
) -> tuple[Measurements, Measurements]:
    """Splits measurements into training and test data, which both keep all nodes.

    Give one of `density`, `test` and `before`. The first two move whole pairs, with all their calls.

    Args:
        data: The measurements.
        density: The WS-DREAM protocol: train on this fraction of all users x services cells, and test on the
            other pairs whose user and service both have a training pair. One seed's training sets are nested.
        test: The fraction of the measured pairs to test on. None is dropped.
        before: Train on the calls before this time, and test on the others. A pair can then be in both.
        seed: The source of the random choice.

    Returns:
        The training data and the test data.

    Raises:
        InputError: If either part would be empty.

    Examples:
        >>> import jqsp_jax as jq
        >>> train, test = jq.split(jq.simulate(10, 20, attributes=["reliability"]), test=0.25)
        >>> len(train), len(test)
        (150, 50)
    """
    if before is not None and density is None and test is None:
        return _split_by_time(data, before)
    if density is not None and test is None and before is None:
        cells = len(data.users) * len(data.services)
        count = math.floor(round(_share("density", density) * cells, 6))  # 0.29 * 100 is 28.999...
        advice = (
            f"density {density:g} takes {count:,} of {cells:,} cells, of which {len(data):,} are measured"
        )
    elif test is not None and density is None and before is None:
        count = len(data) - round(_share("test", test) * len(data))
        advice = f"test={test:g} trains on {count:,} of the {len(data):,} pairs"
    else:
        raise InputError(
            "give either density (a fraction of all cells to train on), test (a fraction of the pairs) "
            "or before (a time)"
        )
    training = _choose(len(data), count, seed)
    train = data.take(training)
    testing = ~training
    if density is not None:
        testing &= np.isin(data.user, train.user) & np.isin(data.service, train.service)
    if not training.any() or not testing.any():
        raise InputError(
            f"{advice}, which leaves none to {'test' if training.any() else 'train'} on; change it"
        )
    if dropped := len(data) - count - int(testing.sum()):
        logger.debug("left out %d test pairs whose user or service has no training pair", dropped)
    return train, data.take(testing)


def hold_out(data: Measurements, share: float, seed: int) -> Bool[np.ndarray, " pair"]:
    """Marks a random fraction of the pairs for validation."""
    count = round(_share("the validation share", share) * len(data))
    if not 0 < count < len(data):
        needed = math.floor(0.5 / min(share, 1 - share)) + 1
        raise InputError(
            f"{len(data)} measured pairs are too few to hold out {share:.0%} for validation; "
            f"measure at least {needed}, or fit a model that needs none, such as imean"
        )
    return _choose(len(data), count, seed)


def split_cold(data: Measurements, side: Side, share: float, seed: int) -> tuple[Measurements, Measurements]:
    """Splits measurements for a test of cold start: some users or services are held out whole.

    In a mesh, a node is held out both as a user and as a service.

    Args:
        data: The measurements.
        side: "user" or "service".
        share: The fraction of that side's measured nodes to hold out.
        seed: The source of the random choice.

    Returns:
        The training data, and the test data with every pair of those nodes. Both keep all nodes.

    Raises:
        InputError: If either part would be empty.

    Examples:
        >>> import jqsp_jax as jq
        >>> train, test = jq.split_cold(jq.simulate(10, 20), "service", 0.2, seed=0)
        >>> int(train.cold("service").sum())
        4
    """
    if side not in SIDES:
        raise unknown("side", side, SIDES)
    node = data.user if side == "user" else data.service
    measured = np.unique(node)
    count = round(_share("the cold share", share) * len(measured))
    if not 0 < count < len(measured):
        raise InputError(f"{len(measured)} measured {side}s are too few to hold out {share:.0%} of them")
    chosen = measured[_choose(len(measured), count, seed)]
    cold = np.isin(node, chosen)
    if data.schema.mesh:
        ids = data.nodes(side).ids[chosen]
        cold = data.users.ids.isin(ids)[data.user] | data.services.ids.isin(ids)[data.service]
        if cold.all():
            raise InputError(f"every pair has an end among the {count} held-out nodes; lower the cold share")
    return data.take(~cold), data.take(cold)


def _split_by_time(data: Measurements, before: Moment) -> tuple[Measurements, Measurements]:
    calls = data.calls
    is_later = calls.time >= to_time(before, data.schema.time)
    if is_later.any():
        # A call with no time is later only if it came in an update after a call that is later.
        is_later |= np.isnan(calls.time) & (calls.period > max(calls.period[is_later].min(), 0))
    if is_later.all() or not is_later.any():
        raise InputError(
            f"no call is {'before' if is_later.any() else 'at or after'} {before}; choose another time"
        )
    train, test = (
        replace(Measurements.of(calls.take(rows), data.attributes, data.schema), readers=data.readers)
        for rows in (~is_later, is_later)
    )
    return train, test


def _share(name: str, value: float) -> float:
    if not 0 < value < 1:
        raise InputError(f"{name} must lie between 0 and 1, such as 0.05 for 5%; got {value}")
    return value


def _choose(size: int, count: int, seed: int) -> Bool[np.ndarray, " size"]:
    check_seed(seed)
    chosen = np.zeros(size, bool)
    chosen[np.random.default_rng(seed).permutation(size)[:count]] = True
    return chosen
