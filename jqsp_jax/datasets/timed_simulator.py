"""A seeded log of calls over days, with incidents and with its truth. Nothing here was measured.

Some pairs of a `simulated_network` are probed in rounds. `simulated_history` says what is true at each
moment, and this module adds what a probe would see: noise, lone spikes, lone failures and skipped calls.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real

import numpy as np
import pandas as pd
from jaxtyping import Float

from jqsp_jax.core.attributes import AVAILABILITY, Attribute
from jqsp_jax.core.calls import Calls
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.schema import AttributeColumn, OutcomeColumn, Schema, TimeColumn
from jqsp_jax.core.seeds import check_seed
from jqsp_jax.core.times import Moment, to_time
from jqsp_jax.datasets.simulated_history import DAY, History, draw_incidents
from jqsp_jax.datasets.simulated_network import Network, PerPair, Rows, check_size
from jqsp_jax.errors import InputError, argument, unknown
from jqsp_jax.ingest.infer.attributes import kind_of

START = pd.Timestamp("2026-03-02", tz="UTC")
ATTRIBUTES = ("rt", "tp")
MAX_CALLS = 20_000_000
MAX_DAYS = 3650
MAX_CALLS_PER_DAY = 8640  # times are whole seconds, and a round must hold several

_JITTER = 0.1  # of a round, to either side of its middle
_SKIP_RATE = 0.02
_NOISE = 0.1  # the standard deviation of a call's log time
_SPIKE_RATE = 0.005
_SPIKE_FACTORS = (3, 10)


@dataclass(frozen=True, eq=False, repr=False)
class SimulatedLog:
    """A simulated log of calls, and what was true while they were made. `simulate_log` makes one.

    Attributes:
        data: The calls and their pairs, as `read` would give them, with context and `availability`.
        incidents: A row per incident: `side` ("user" or "service"), `id`, `kind` ("outage" or "slowdown"),
            `factor` (NaN for an outage), `since` and `until` (in UTC; NaT if it lasts to the end).
        start: When the first round begins.
        end: When the last round ends.

    Examples:
        >>> import jqsp_jax as jq
        >>> log = jq.simulate_log(days=3, incidents=2)
        >>> log.incidents[["side", "kind"]]
              side      kind
        0  service    outage
        1  service  slowdown
    """

    data: Measurements
    incidents: pd.DataFrame
    start: pd.Timestamp
    end: pd.Timestamp
    _history: History = field(kw_only=True)

    def __repr__(self) -> str:
        sizes = f"{len(self.data.calls):,} calls of {len(self.data):,} pairs"
        return f"SimulatedLog({sizes}, incidents: {len(self.incidents):,})"

    def truth(self, time: Moment | None = None) -> pd.DataFrame:
        """Gives what is true of every pair, measured or not, at one moment.

        Args:
            time: An ISO date and time, in UTC unless it names a zone, or seconds since 1970. The default is
                the end of the log. Later times work too, and an incident that lasts to the end goes on then.

        Returns:
            A row per pair, sorted by service and then by user: `user`, `service`, the median of each
            attribute, and `availability`. In an outage the availability is 0, and the medians are what they
            would be without it.

        Raises:
            InputError: If `time` is not a time, or there are too many pairs for one table.

        Examples:
            >>> import jqsp_jax as jq
            >>> truth = jq.simulate_log(days=3, incidents=1).truth()
            >>> truth.columns.tolist(), len(truth)
            (['user', 'service', 'rt', 'availability'], 576)
            >>> truth.query("availability == 0")["service"].nunique()
            1
        """
        users, services = self.data.users.ids, self.data.services.ids
        if (pairs := len(users) * len(services)) > MAX_CALLS:
            raise InputError(
                f"the truth has {pairs:,} pairs, and the limit is {MAX_CALLS:,}; simulate a smaller network"
            )
        seconds = to_time(self.end if time is None else time, self.data.schema.time)
        service, user = np.divmod(np.arange(pairs), len(users))
        median, availability = self._history.at(user, service, np.full(pairs, seconds))
        names = self.data.attribute_names[:-1]
        values = _values(self._history.network, names, service, median)
        return pd.DataFrame(
            {"user": users[user], "service": services[service]}
            | dict(zip(names, values.T, strict=True))
            | {AVAILABILITY.name: availability}
        )


def simulate_log(
    users: int = 12,
    services: int = 48,
    density: float = 0.5,
    *,
    days: float = 14,
    calls_per_day: float = 24,
    incidents: int = 4,
    seed: int = 0,
    attributes: Sequence[str] = ("rt",),
) -> SimulatedLog:
    """Simulates days of probing, with daily cycles, drift and incidents. Memory grows with the calls.

    The users and the services are those that `simulate` gives for the same sizes and seed.

    Args:
        users: How many users there are.
        services: How many services there are.
        density: The fraction of all pairs that are probed.
        days: How long the log is. It begins on 2 March 2026.
        calls_per_day: How many rounds a day has. A probed pair is called once in nearly every round.
        incidents: How many incidents there are. They are in turn a service's outage, a service's slowdown, a
            user's outage and a user's slowdown, each on another node. They last from 6 rounds to 2 days, and
            the first one lasts to the end. Their number changes no call that they do not affect.
        seed: The source of all randomness.
        attributes: `rt` (seconds), `tp` (kbps) or both. The data also has `availability`.

    Returns:
        The simulated log, with its incidents and its truth.

    Raises:
        InputError: If a size is out of range, an attribute is unknown, or the log has no room for the
            incidents.

    Examples:
        >>> import jqsp_jax as jq
        >>> log = jq.simulate_log(users=6, services=10, days=2)
        >>> log.data
        Measurements(30 pairs of 6 users and 10 services: rt, availability)
        >>> earlier, later = jq.split(log.data, before="2026-03-03")
    """
    names = (attributes,) if isinstance(attributes, str) else tuple(attributes)
    check_seed(seed)
    _check_counts(users=users, services=services, incidents=incidents)
    check_size("simulate_log", users, services, density)
    _check_attributes(names)
    rounds = _count_rounds(round(users * services * density), days, calls_per_day)

    rng = np.random.default_rng(seed)
    network = Network.draw(users, services, rng)
    user, service = map(np.concatenate, zip(*network.draw_pairs(density, rng), strict=True))
    borders = START.timestamp() + np.rint(np.arange(rounds + 1) * DAY / calls_per_day)
    # The incidents have a stream of their own, so that their number changes nothing else.
    history = History.draw(network, draw_incidents(incidents, user, service, borders, rng.spawn(1)[0]), rng)
    calls = _probe(history, user, service, borders, names, rng)
    data = Measurements.of(calls, (*calls.attributes, AVAILABILITY), _schema(calls.attributes))
    end = pd.Timestamp(borders[-1], unit="s", tz="UTC")
    return SimulatedLog(data, _incident_table(history, data), START, end, _history=history)


def _check_counts(**counts: object) -> None:
    for name, count in counts.items():
        if not isinstance(count, Integral) or int(count) < 0:
            raise InputError(f"{argument(name)} takes a whole number that is not negative, not {count!r}")


def _check_attributes(names: Sequence[str]) -> None:
    for name in names or [""]:
        if name not in ATTRIBUTES:
            raise unknown("attribute", name, ATTRIBUTES, "A simulated log always has availability too.")
        if names.count(name) > 1:
            raise InputError(f"the attribute {name!r} is given twice")


def _count_rounds(pairs: int, days: float, calls_per_day: float) -> int:
    """The number of rounds, for a log that is neither empty nor too large."""
    for name, value, most in (("days", days, MAX_DAYS), ("calls_per_day", calls_per_day, MAX_CALLS_PER_DAY)):
        if not (isinstance(value, Real) and 0 < value <= most):
            raise InputError(f"{argument(name)} takes a number above 0 and up to {most:,}, not {value!r}")
    rounds = round(days * calls_per_day)
    if not 0 < pairs * rounds <= MAX_CALLS:
        raise InputError(
            f"{pairs:,} probed pairs in {rounds:,} rounds make {pairs * rounds:,} calls, and simulate_log "
            f"needs 1 to {MAX_CALLS:,}; change the density, {argument('days')} or {argument('calls_per_day')}"
        )
    return rounds


def _probe(
    history: History,
    user: Rows,
    service: Rows,
    borders: Float[np.ndarray, " border"],
    names: Sequence[str],
    rng: np.random.Generator,
) -> Calls:
    """Calls these pairs in every round, in the order of time."""
    is_made = rng.random((len(borders) - 1, len(user))) >= _SKIP_RATE
    is_made[0] = True  # so that every probed pair is in the log
    in_round, pair = np.nonzero(is_made)
    size = len(pair)
    offset = 0.5 + rng.uniform(-_JITTER, _JITTER, size)
    time = np.rint(borders[in_round] + offset * np.diff(borders)[in_round])
    order = np.argsort(time, kind="stable")
    user, service, time = user[pair[order]], service[pair[order]], time[order]

    median, availability = history.at(user, service, time)
    spike = np.where(rng.random(size) < _SPIKE_RATE, rng.uniform(*_SPIKE_FACTORS, size), 1)
    success = rng.random(size) < availability
    taken = np.where(success, median * spike * rng.lognormal(0, _NOISE, size), np.nan)
    network = history.network
    return Calls(
        network.clients.nodes,
        network.servers.nodes,
        tuple(Attribute(name, kind_of(name)) for name in names),
        user,
        service,
        period=np.zeros(size, np.int32),
        time=time,
        count=np.ones(size),
        success=success.astype(float),
        values=_values(network, names, service, taken),
    )


def _values(
    network: Network, names: Sequence[str], service: Rows, taken: PerPair
) -> Float[np.ndarray, "pair attribute"]:
    """The attributes of calls that take so many seconds."""
    return np.stack([taken if name == "rt" else network.reply[service] / taken for name in names], axis=1)


def _schema(attributes: Sequence[Attribute]) -> Schema:
    """What `read` finds in a table of `user`, `service`, `timestamp`, `success` and the attributes."""
    return Schema(
        user="user",
        service="service",
        time=TimeColumn(column="timestamp", format="date"),
        attributes={attribute.name: AttributeColumn(kind=attribute.kind) for attribute in attributes},
        outcomes={"success": OutcomeColumn(kind="flag")},
        user_context=(),
        service_context=(),
        mesh=False,
    )


def _incident_table(history: History, data: Measurements) -> pd.DataFrame:
    rows = [
        (one.side, data.nodes(one.side).ids[one.node], one.kind, one.factor, one.since, one.until)
        for one in history.incidents
    ]
    types = {"side": "str", "id": "str", "kind": "str", "factor": "float", "since": "float", "until": "float"}
    table = pd.DataFrame(rows, columns=list(types)).astype(types)
    for name in ("since", "until"):
        table[name] = pd.to_datetime(table[name].replace(np.inf, np.nan), unit="s", utc=True)
    return table
