"""From trained weights to medians, means and calibrated intervals."""

import math
import os
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Array, Float

from jqsp_jax.errors import InputError
from jqsp_jax.graph import in_chunks
from jqsp_jax.graph.neighbourhoods import Pairs, Surroundings
from jqsp_jax.memory import free_memory, require_memory
from jqsp_jax.models.interface import Forecast, Rows, Values
from jqsp_jax.models.jqsp_plus.scale import Scale
from jqsp_jax.nn.jqsp_plus.mixture import Mixture, pool
from jqsp_jax.nn.jqsp_plus.network import PlusNetwork
from jqsp_jax.nn.jqsp_plus.node_features import Statistics, pool_cells, summarise
from jqsp_jax.storage import Tree
from jqsp_jax.training.cluster import least_of_all

LEVELS = np.linspace(0, 1, 1001)
_PRIOR_PAIRS = 30  # how many validation pairs the network's own word is worth
_CHUNK = 1024
_THREADS = min(os.cpu_count() or 1, 8)
_MOST_COMPONENTS = 512  # each is compiled on its own, and the best effort pools 64
_BYTES_PER_SLOT = 512  # of a pair's window: 290 with two attributes, and more with more


def require_forecastable(network: PlusNetwork, members: int) -> None:
    """Refuses, before training, an ensemble that could be trained but is too large to predict with."""
    components = members * network.mixture
    if components > _MOST_COMPONENTS:
        raise InputError(
            f"{members:,} members with a mixture of {network.mixture:,} pool {components:,} distributions, "
            f"and the most is {_MOST_COMPONENTS}; set a lower `members` or `mixture`"
        )
    slots = network.raters + network.siblings
    require_memory(
        _THREADS * _CHUNK * slots * _BYTES_PER_SLOT,
        f"predicting from {slots:,} raters and siblings",
        "set a lower `raters` or `siblings`",
        free_bytes=least_of_all(free_memory()),
    )


class Ensemble(NamedTuple):
    """Trained networks, stacked along a first axis, with the graph and statistics that they predict from."""

    members: Tree
    graph: jraph.GraphsTuple
    statistics: Statistics


class Forecaster:
    """Summarises a graph once, and then answers for any pairs."""

    def __init__(self, network: PlusNetwork, members: list[Tree], surroundings: Surroundings, scale: Scale):
        self._network, self._locate, self._scale = network, surroundings.locate, scale
        self._units = jax.device_put((scale, scale.bounds()))
        graph, statistics = surroundings.graph, _summarise(surroundings.graph)
        stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *members)
        self._ensemble = jax.device_put(Ensemble(stacked, graph, statistics))
        self._features = math.prod(statistics.facts.shape[1:])
        # These tables are the bulk of the memory, so they are cut to size. The last row is the empty cell.
        self._cells = [
            np.pad(np.asarray(_pool_cells(statistics.facts, column))[: column.max() + 1], [(0, 1), (0, 0)])
            for column in np.asarray(graph.edges["cell"]).T
        ]

    def predict(self, user: Rows, service: Rows) -> Values:
        return self._scale.restore(self._run(_predict, user, service))

    def forecast(self, user: Rows, service: Rows, level: Float[np.ndarray, " attribute"]) -> Forecast:
        return Forecast(*map(self._scale.restore, self._run(partial(_forecast, level=level), user, service)))

    def calibrate(self, user: Rows, service: Rows, values: Values) -> Float[np.ndarray, "level attribute"]:
        """For each of `LEVELS`, the level to ask of the networks so that it covers that share of `values`."""
        needed = self._run(_level_needed, user, service, self._scale.apply(values).astype(np.float32))
        prior = np.linspace(0, 1, _PRIOR_PAIRS)
        return np.stack([np.nanquantile(np.append(column, prior), LEVELS) for column in needed.T], axis=1)

    def _run(self, function: Callable[..., Any], *columns: np.ndarray) -> Any:
        def on_chunk(user: Rows, service: Rows, *others: np.ndarray) -> Any:
            pairs = self._locate(user, service)
            cells = np.empty((len(user), len(self._cells), self._features), np.float32)
            for kind, table in enumerate(self._cells):
                cells[:, kind] = table[pairs.cell[:, kind]]
            return function(_mixture(self._network, self._ensemble, pairs, cells), *self._units, *others)

        return in_chunks(on_chunk, *columns, size=_CHUNK, threads=_THREADS)


_summarise, _pool_cells = jax.jit(summarise), jax.jit(pool_cells)


@partial(jax.jit, static_argnums=0)
def _mixture(network: PlusNetwork, ensemble: Ensemble, pairs: Pairs, cells: Array) -> Mixture:
    members, graph, statistics = ensemble
    return pool(jax.lax.map(lambda member: network.apply(member, graph, statistics, pairs, cells), members))


@jax.jit
def _predict(mixture: Mixture, scale: Scale, bounds: Array) -> Array:
    # The median of a share or a rating is nearly always one of a few values, so these get the mean.
    median = scale.unwarp(mixture.quantile(jnp.array([0.5]), *bounds))
    return jax.lax.cond(  # type: ignore[no-any-return]
        scale.bounded.any(),
        lambda: jnp.where(scale.bounded, mixture.expectation(scale.unwarp, *bounds), median),
        lambda: median,
    )


@jax.jit
def _forecast(mixture: Mixture, scale: Scale, bounds: Array, level: Array) -> tuple[Array, ...]:
    point = _predict(mixture, scale, bounds)
    low, high = (scale.unwarp(mixture.quantile((1 + sign * level) / 2, *bounds)) for sign in (-1, 1))
    return (
        point,
        mixture.expectation(scale.unwarp, *bounds),
        jnp.minimum(low, point),
        jnp.maximum(high, point),
    )


@jax.jit
def _level_needed(mixture: Mixture, scale: Scale, bounds: Array, value: Array) -> Array:
    """The lowest level whose interval holds `value`. One that reaches a bound holds all mass on it."""
    reach = 2 * mixture.cdf(value) - 1
    return jnp.maximum(
        jnp.where(value <= bounds[0], 0, reach), jnp.where(value >= bounds[1], 0, -reach)
    ).clip(0)
