"""How a simulated network changes with time: a daily cycle, a slow drift, and incidents.

Every value is a function of the pair and the time, so the truth is known for any pair at any moment, and
nothing is stored per pair. Times are seconds since 1970 in UTC.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from jaxtyping import Float, Int

from jqsp_jax.core.column_names import Side
from jqsp_jax.datasets.simulated_network import PAIR_SPREAD, Network, PerPair, Rows
from jqsp_jax.errors import InputError, argument

DAY = 86_400
FAILURE_RATE = 0.005  # of calls, outside any outage

IncidentKind = Literal["outage", "slowdown"]

_CYCLE = (0.03, 0.1)  # the range of the services' daily amplitudes, in log time
_BUSIEST = 15 / 24  # of the day, where the service stands
_DRIFT = 0.06  # each node's amplitude, in log time
_DRIFT_DAYS = (20, 60)  # the range of its wavelengths
_QUIRKS = 1 << 16  # a power of two, so that the XOR of two rows is a row

_TURNS: tuple[tuple[Side, IncidentKind], ...] = (
    ("service", "outage"),
    ("service", "slowdown"),
    ("user", "outage"),
    ("user", "slowdown"),
)
_FACTORS = (2, 5)
_FEWEST_PAIRS = 3  # with fewer, nothing tells a node's incident from its partners'
_SHORTEST = 6  # rounds
_LONGEST_DAYS = 2
_FEWEST_ROUNDS = 3 * _SHORTEST  # before, during and after an incident


@dataclass(frozen=True)
class Incident:
    """All calls of one node fail, or are slower by a factor, from `since` to just before `until`."""

    side: Side
    node: int
    kind: IncidentKind
    factor: float  # NaN for an outage
    since: float
    until: float  # infinite if it lasts to the end

    def hits(self, user: Rows, service: Rows, time: PerPair) -> Rows:
        """Which of these calls it affects."""
        rows = np.flatnonzero((user if self.side == "user" else service) == self.node)
        return rows[(self.since <= time[rows]) & (time[rows] < self.until)]


@dataclass(frozen=True, eq=False)
class _Waves:
    """A cosine for each node."""

    amplitude: Float[np.ndarray, " node"]
    length: Float[np.ndarray, " node"]  # seconds
    peak: Float[np.ndarray, " node"]  # as a fraction of the length

    def at(self, node: Rows, time: PerPair) -> PerPair:
        turns = time / self.length[node] - self.peak[node]
        return np.asarray(self.amplitude[node] * np.cos(2 * np.pi * turns))


@dataclass(frozen=True, eq=False)
class History:
    """The true state of a simulated network at every moment."""

    network: Network
    incidents: tuple[Incident, ...]
    cycle: _Waves
    user_drift: _Waves
    service_drift: _Waves
    # A pair's own lasting factor is looked up by the codes of its two nodes, so that no grid is needed.
    quirks: Float[np.ndarray, " quirk"]
    user_code: Int[np.ndarray, " user"]
    service_code: Int[np.ndarray, " service"]

    @classmethod
    def draw(cls, network: Network, incidents: tuple[Incident, ...], rng: np.random.Generator) -> "History":
        """Makes up the cycles and the drift of a network."""
        users, services = len(network.clients.nodes), len(network.servers.nodes)
        east = network.servers.nodes.context["longitude"].to_numpy(float) / 360
        return cls(
            network,
            incidents,
            cycle=_Waves(rng.uniform(*_CYCLE, services), np.full(services, float(DAY)), _BUSIEST - east),
            user_drift=_drift(users, rng),
            service_drift=_drift(services, rng),
            quirks=rng.lognormal(0, PAIR_SPREAD, _QUIRKS),
            user_code=rng.integers(_QUIRKS, size=users),
            service_code=rng.integers(_QUIRKS, size=services),
        )

    def at(self, user: Rows, service: Rows, time: PerPair) -> tuple[PerPair, PerPair]:
        """Each pair's median response time, and its availability, at its own time."""
        swing = self.cycle.at(service, time)
        swing += self.user_drift.at(user, time) + self.service_drift.at(service, time)
        quirk = self.quirks[self.user_code[user] ^ self.service_code[service]]
        median = self.network.usual_time(user, service) * quirk * np.exp(swing)
        availability = np.full(len(user), 1 - FAILURE_RATE)
        for incident in self.incidents:
            rows = incident.hits(user, service, time)
            if incident.kind == "outage":
                availability[rows] = 0
            else:
                median[rows] *= incident.factor
        return median, availability


def draw_incidents(
    count: int, user: Rows, service: Rows, borders: Float[np.ndarray, " border"], rng: np.random.Generator
) -> tuple[Incident, ...]:
    """Makes up incidents of the four kinds in turn, on distinct nodes. The first one never ends.

    Args:
        count: How many there are.
        user: The user of each probed pair.
        service: The service of each probed pair.
        borders: When each round begins, and then when the last one ends.
        rng: The source of all randomness.

    Returns:
        The incidents. Each begins and ends on a border, and none begins in the first third of the log.

    Raises:
        InputError: If there are too few rounds, or too few nodes with several probed pairs.
    """
    rounds = len(borders) - 1
    if count and rounds < _FEWEST_ROUNDS:
        raise InputError(
            f"incidents need a log of {_FEWEST_ROUNDS} rounds or more, and this one has {rounds}; "
            f"raise {argument('days')} or {argument('calls_per_day')}, or set {argument('incidents', 0)}"
        )
    spared = {"user": _shuffled_candidates(user, rng), "service": _shuffled_candidates(service, rng)}
    longest = max(_SHORTEST, min(rounds // 3, round(_LONGEST_DAYS * DAY / (borders[1] - borders[0]))))
    incidents = []
    for number in range(count):
        side, kind = _TURNS[number % len(_TURNS)]
        if not spared[side]:
            raise InputError(
                f"too few {side}s have {_FEWEST_PAIRS} or more probed pairs for {count:,} incidents; "
                f"raise the size or the density, or set {argument('incidents', number)}"
            )
        length = int(rng.integers(_SHORTEST, longest + 1))
        if number == 0:
            since, until = borders[rounds - length], np.inf
        else:
            # Some rounds follow, so that the log shows the recovery.
            first = rng.integers(rounds // 3, rounds - length - _SHORTEST + 1)
            since, until = borders[first], borders[first + length]
        factor = np.nan if kind == "outage" else rng.uniform(*_FACTORS)
        incidents.append(Incident(side, spared[side].pop(), kind, factor, since, until))
    return tuple(incidents)


def _shuffled_candidates(node: Rows, rng: np.random.Generator) -> list[int]:
    return list(rng.permutation(np.flatnonzero(np.bincount(node) >= _FEWEST_PAIRS)).tolist())


def _drift(count: int, rng: np.random.Generator) -> _Waves:
    return _Waves(np.full(count, _DRIFT), DAY * rng.uniform(*_DRIFT_DAYS, count), rng.random(count))
