"""A seeded network of any size, for demos, tests and timing. Nothing here was measured.

Each chosen pair of a `simulated_network` is called once. Overloaded hosts stall, and a call that lasts too
long times out and has no value.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from jqsp_jax.core.attributes import Attribute
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.seeds import check_seed
from jqsp_jax.datasets.simulated_network import PAIR_SPREAD, Network, Rows, check_size
from jqsp_jax.errors import InputError, unknown
from jqsp_jax.ingest.infer.attributes import kind_of

MAX_PAIRS = 100_000_000
ATTRIBUTES = ("rt", "tp", "reliability")

_TIMEOUT = 20.0  # seconds
_CALLS = 20  # behind each reliability


def simulate(
    users: int = 60,
    services: int = 400,
    density: float = 1.0,
    *,
    seed: int = 0,
    attributes: Sequence[str] = ("rt", "tp"),
) -> Measurements:
    """Simulates a network, with context. Memory grows with the pairs and the nodes, and not with their grid.

    Args:
        users: How many users there are.
        services: How many services there are.
        density: The fraction of all pairs that are called. A few time out, and leave no time or throughput.
        seed: The source of all randomness.
        attributes: Any of `rt` (seconds), `tp` (kbps) and `reliability` (0 to 1).

    Returns:
        The simulated measurements.

    Raises:
        InputError: If a size is out of range, or an attribute is unknown.

    Examples:
        >>> import jqsp_jax as jq
        >>> jq.simulate(users=10, services=20, density=0.5, attributes=["reliability"])
        Measurements(100 pairs of 10 users and 20 services: reliability)
    """
    _check(users, services, density, seed, attributes)
    rng = np.random.default_rng(seed)
    network = Network.draw(users, services, rng)
    columns = [ATTRIBUTES.index(name) for name in attributes]
    parts = []
    for user, service in network.draw_pairs(density, rng):
        values = _call(network, user, service, rng)[:, columns]
        kept = ~np.isnan(values).all(axis=1)
        parts.append((user[kept], service[kept], values[kept]))
    user, service, values = map(np.concatenate, zip(*parts, strict=True))
    measured = tuple(Attribute(name, kind_of(name)) for name in attributes)
    return Measurements(network.clients.nodes, network.servers.nodes, measured, user, service, values)


def _check(users: int, services: int, density: float, seed: int, attributes: Sequence[str]) -> None:
    check_seed(seed)
    for name in attributes or [""]:
        if name not in ATTRIBUTES:
            raise unknown("attribute", name, ATTRIBUTES)
    check_size("simulate", users, services, density)
    if (pairs := round(users * services * density)) > MAX_PAIRS:
        size = 2 * pairs * (8 + 8 * len(attributes)) / 2**30
        raise InputError(
            f"{pairs:,} pairs need {size:,.0f} GiB, and the limit is {MAX_PAIRS:,}; lower the density"
        )


def _call(
    network: Network, user: Rows, service: Rows, rng: np.random.Generator
) -> Float[np.ndarray, "pair 3"]:
    """Response time, throughput and reliability of each pair."""
    size = len(user)
    time = network.usual_time(user, service) * rng.lognormal(0, PAIR_SPREAD, size)
    risk = network.stall_risk(user, service)
    time += (rng.random(size) < risk) * (1 + rng.pareto(1.3, size))
    answered = time < _TIMEOUT
    reliability = answered * rng.binomial(_CALLS, 1 - risk) / _CALLS
    time = np.where(answered, time, np.nan)
    return np.stack([time, network.reply[service] / time, reliability], axis=1)
