"""Harder conditions than those of the official protocol: cold start, and false values in training."""

from dataclasses import asdict, dataclass, replace

import numpy as np
from jaxtyping import Bool

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.pair_keys import look_up, pair_keys
from jqsp_jax.errors import InputError, argument

# A second number in the seed keeps these draws independent of the shuffle that made the split.
_FALSE_VALUES_STREAM = 1


@dataclass(frozen=True)
class Conditions:
    """How a benchmark departs from the official protocol. Each is a fraction, and 0 turns it off.

    Attributes:
        cold_users: The users who are held out whole, and tested on.
        cold_services: The same for the services.
        lying_users: The users whose training values are all false.
        corrupted: The training values that are false, whoever measured them.
    """

    cold_users: float = 0.0
    cold_services: float = 0.0
    lying_users: float = 0.0
    corrupted: float = 0.0

    def __post_init__(self) -> None:
        for name, share in asdict(self).items():
            check_share(name, share)
        if self.cold_users and self.cold_services:
            raise InputError(
                f"give {argument('cold_users')} or {argument('cold_services')}, not both; each is a "
                "benchmark of its own"
            )

    @property
    def in_force(self) -> dict[str, float]:
        """The conditions that are turned on, by name."""
        return {name: float(share) for name, share in asdict(self).items() if share}

    @property
    def suffix(self) -> str:
        """What the name of a split gains, such as `-lying-users-0.1`."""
        return "".join(f"-{name.replace('_', '-')}-{share}" for name, share in self.in_force.items())


def check_share(name: str, share: float) -> None:
    """Raises an `InputError` unless the argument `name` is a fraction below 1."""
    if not (isinstance(share, int | float | np.floating) and 0 <= share < 1):
        raise InputError(f"{argument(name)} must lie between 0 and 1, such as 0.1 for 10%; got {share!r}")


OFFICIAL = Conditions()
"""The official protocol, with no further condition."""


def with_false_values(train: Measurements, conditions: Conditions, seed: int) -> Measurements:
    """Replaces some training values by uniform draws from their attribute's range in the training data.

    The pairs stay the same, and so do the outcomes of their calls.
    """
    if not (conditions.lying_users or conditions.corrupted):
        return train
    for_liars, for_corruption, for_values = np.random.default_rng([seed, _FALSE_VALUES_STREAM]).spawn(3)
    is_logged = np.array([not attribute.from_outcomes for attribute in train.attributes])
    measured = ~np.isnan(train.values) & is_logged
    users = np.unique(train.user)
    liars = users[_pick(len(users), conditions.lying_users, "users", for_liars)]
    is_false = measured & np.isin(train.user, liars)[:, None]
    is_false[measured] |= _pick(int(measured.sum()), conditions.corrupted, "values", for_corruption)

    # Unlike `nanmin`, `fmin` is silent about an attribute with no value, which the fit reports.
    lowest = np.fmin.reduce(train.values)
    highest = np.fmax.reduce(train.values)
    drawn = lowest + (highest - lowest) * for_values.random(train.values.shape)
    log = train.log
    if log is not None:
        # A model may read the single calls, so they must not give the true value away.
        false_values = np.where(is_false, drawn, np.nan)[:, is_logged]
        by_call = look_up(pair_keys(train.user, train.service), false_values, log.keys)
        log = replace(log, values=np.where(np.isnan(by_call) | np.isnan(log.values), log.values, by_call))
    return replace(train, values=np.where(is_false, drawn, train.values), log=log)


def _pick(size: int, share: float, what: str, random: np.random.Generator) -> Bool[np.ndarray, " size"]:
    count = round(share * size)
    if share and not count:
        raise InputError(f"a fraction of {share:g} is none of the {size:,} training {what}; raise it")
    return random.permutation(size) < count
