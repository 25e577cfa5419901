"""The network that both simulators call. Nothing here was measured.

Users sit in cities, on access networks. A provider runs hosts in a city and an autonomous system, and a
host serves services. A call takes a few round trips over the distance, then the server's work, then the
transfer of the reply over the slower of the two links. Routes between two networks can detour.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jqsp_jax.core.fields import Field
from jqsp_jax.core.nodes import Nodes, on_sphere
from jqsp_jax.errors import InputError

MAX_NODES = 2_000_000
PAIR_SPREAD = 0.12
"""The standard deviation of a pair's log time around what its user, service and route explain."""

Rows = Int[np.ndarray, " pair"]
PerPair = Float[np.ndarray, " pair"]

_BLOCK = 1 << 20  # pairs drawn at a time
_SECONDS_PER_RADIAN = 0.1  # there and back, through fibre that does not run straight
_CITIES = pd.DataFrame(
    [
        ("virginia", "United States", 38.9, -77.4, 5),
        ("oregon", "United States", 45.6, -121.2, 3),
        ("dallas", "United States", 32.8, -96.8, 2),
        ("toronto", "Canada", 43.7, -79.4, 1),
        ("saopaulo", "Brazil", -23.6, -46.6, 2),
        ("london", "United Kingdom", 51.5, -0.1, 3),
        ("frankfurt", "Germany", 50.1, 8.7, 3),
        ("munich", "Germany", 48.1, 11.6, 1),
        ("stockholm", "Sweden", 59.3, 18.1, 1),
        ("capetown", "South Africa", -33.9, 18.4, 1),
        ("mumbai", "India", 19.1, 72.9, 2),
        ("singapore", "Singapore", 1.4, 103.8, 2),
        ("tokyo", "Japan", 35.7, 139.7, 3),
        ("sydney", "Australia", -33.9, 151.2, 2),
    ],
    columns=["city", "country", "latitude", "longitude", "share"],
)
_SYSTEMS_PER_CITY = 3
_SYSTEMS = _SYSTEMS_PER_CITY * len(_CITIES)
_JOBS = np.array(["search", "auth", "geocode", "billing", "reports", "images", "weather", "export"])
_PLACE = (
    Field("country", "category", "country"),
    Field("as", "category", "system"),
    Field("ip", "category", "ip"),
    Field("latitude", "latitude"),
    Field("longitude", "longitude"),
)


@dataclass(frozen=True)
class _Ends:
    """The users or the services, with the traits that the context does not show."""

    nodes: Nodes
    system: np.ndarray
    point: np.ndarray  # on the unit sphere
    delay: np.ndarray  # seconds: a user's last mile, or a service's work
    link: np.ndarray  # kbps
    trouble: np.ndarray  # log-odds of a stall


@dataclass(frozen=True, eq=False)
class Network:
    """Simulated users and services, and the routes between them."""

    clients: _Ends
    servers: _Ends
    reply: Float[np.ndarray, " service"]  # kilobits
    detour: Float[np.ndarray, "system system"]

    @classmethod
    def draw(cls, users: int, services: int, rng: np.random.Generator) -> "Network":
        """Makes up a network of this size."""
        clients = _users(users, rng)
        servers, reply = _services(services, rng)
        return cls(clients, servers, reply, 1 + rng.lognormal(-1.2, 1.1, (_SYSTEMS, _SYSTEMS)))

    def draw_pairs(self, density: float, rng: np.random.Generator) -> Iterator[tuple[Rows, Rows]]:
        """The users and services of a fraction of all pairs, in blocks, so that the grid is never held."""
        users = len(self.clients.nodes)
        cells = users * len(self.servers.nodes)
        step = int(_BLOCK / density)
        for start in range(0, cells, step):
            stop = min(cells, start + step)
            count = round(stop * density) - round(start * density)
            service, user = np.divmod(start + np.sort(rng.choice(stop - start, count, replace=False)), users)
            yield user.astype(np.int32), service.astype(np.int32)

    def usual_time(self, user: Rows, service: Rows) -> PerPair:
        """The seconds that each pair's call takes, before any noise."""
        clients, servers = self.clients, self.servers
        angle = np.arccos(np.einsum("ij,ij->i", clients.point[user], servers.point[service]).clip(-1, 1))
        round_trip = clients.delay[user] + _SECONDS_PER_RADIAN * angle * self._route(user, service)
        transfer = self.reply[service] / np.minimum(clients.link[user], servers.link[service])
        return np.asarray(3 * round_trip + servers.delay[service] + transfer)

    def stall_risk(self, user: Rows, service: Rows) -> PerPair:
        """The probability that each pair's call stalls."""
        trouble = self.clients.trouble[user] + self.servers.trouble[service]
        return np.asarray(1 / (1 + np.exp(-(trouble + 0.5 * np.log(self._route(user, service))))))

    def _route(self, user: Rows, service: Rows) -> PerPair:
        return np.asarray(self.detour[self.clients.system[user], self.servers.system[service]])


def check_size(function: str, users: int, services: int, density: float) -> None:
    """Raises an `InputError`, which names `function`, for a network that cannot be simulated."""
    if not (0 < users <= MAX_NODES and 0 < services <= MAX_NODES and 0 < density <= 1):
        raise InputError(
            f"{function} needs 1 to {MAX_NODES:,} users and services, and a density above 0 and up to 1; "
            f"got {users:,}, {services:,} and {density}"
        )


def _users(count: int, rng: np.random.Generator) -> _Ends:
    system, degrees = _sites(count, rng)
    network = rng.normal(size=_SYSTEMS)[system]  # above 0, a poor access network
    ids = _ids("probe", count)
    context = _place(system, degrees, 18, system * 4 + rng.integers(4, size=count), np.arange(count))
    return _Ends(
        Nodes(context.set_axis(ids), _PLACE),
        system,
        on_sphere(degrees),
        delay=rng.lognormal(-4.4 + 0.7 * network, 0.6),
        link=rng.lognormal(7.5 - 0.7 * network, 0.6),
        trouble=rng.normal(0.4 * network, 0.4),
    )


def _services(count: int, rng: np.random.Generator) -> tuple[_Ends, np.ndarray]:
    """The services, and the size of each one's reply in kilobits."""
    providers = max(1, count // 10)
    hosts = max(1, count // 4)
    system, degrees = _sites(providers, rng)
    popularity = rng.lognormal(0, 0.8, providers)
    owner = rng.choice(providers, hosts, p=popularity / popularity.sum())
    load = rng.normal(0, 0.8, providers)[owner] + rng.normal(0, 0.5, hosts)
    host = rng.integers(hosts, size=count)
    job = rng.integers(len(_JOBS), size=count)
    provider = owner[host]
    ids = _ids("api", count)
    context = _place(system[provider], degrees[provider], 19, provider, host)
    context["provider"] = "cloud" + _text(provider) + ".example"
    folder = "https://host" + _text(host) + "." + context["provider"] + "/v" + _text(1 + np.arange(count) % 2)
    context["address"] = folder + "/" + _text(_JOBS[job])
    fields = (*_PLACE, Field("provider", "category", "provider"), Field("address", "text", "address"))
    ends = _Ends(
        Nodes(context.set_axis(ids), fields),
        system[provider],
        on_sphere(degrees[provider]),
        delay=rng.lognormal(-2.6 + load[host] + rng.normal(0, 0.4, len(_JOBS))[job], 0.4),
        link=rng.lognormal(8 - 0.6 * load, 0.5)[host],
        trouble=rng.normal(-4.2 + 0.8 * load, 0.7)[host],
    )
    return ends, rng.lognormal(rng.normal(3.2, 1, len(_JOBS))[job], 0.7)


def _sites(count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """An autonomous system and a position for each of `count` sites."""
    city = rng.choice(len(_CITIES), count, p=_CITIES["share"] / _CITIES["share"].sum())
    degrees = _CITIES[["latitude", "longitude"]].to_numpy()[city] + rng.normal(0, 0.4, (count, 2))
    return city * _SYSTEMS_PER_CITY + rng.integers(_SYSTEMS_PER_CITY, size=count), degrees.round(2)


def _place(
    system: np.ndarray, degrees: np.ndarray, block: int, subnet: np.ndarray, machine: np.ndarray
) -> pd.DataFrame:
    # AS numbers from 64512 are private, and 198.18.0.0/15 is reserved for benchmarks.
    return pd.DataFrame(
        {
            "country": _text(_CITIES["country"].to_numpy()[system // _SYSTEMS_PER_CITY]),
            "as": "AS" + _text(64512 + system),
            "ip": f"198.{block}." + _text(subnet % 256) + "." + _text(1 + machine % 254),
            "latitude": _text(degrees[:, 0]).str.removesuffix(".0"),
            "longitude": _text(degrees[:, 1]).str.removesuffix(".0"),
        }
    )


def _ids(prefix: str, count: int) -> pd.Index:
    """Numbered with leading zeros, so that sorting keeps their order."""
    return pd.Index(f"{prefix}-" + _text(np.arange(count)).str.zfill(len(str(count - 1))))


def _text(values: np.ndarray) -> pd.Series:
    return pd.Series(values).astype("str")
