"""Network coordinates as a part of a pool: several replicas, each of which leaves out a fold of the links.

A measured pair is predicted by the replicas that never saw it, and any other pair by all of them. A link's
fold follows from the ids of its ends, so it stays the same when the data grows.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.scale import Scale
from jqsp_jax.graph.padding import in_chunks, padded, room_for_nodes
from jqsp_jax.models.coordinates.solver import Delays, solve
from jqsp_jax.models.fallback import with_cold_fallback
from jqsp_jax.models.interface import Rows, Values
from jqsp_jax.models.pool.forecasting import chunk_size
from jqsp_jax.models.pool.node_table import NodeTable
from jqsp_jax.models.pool.parts import PartFit, abstaining
from jqsp_jax.models.pool.scaling import standardise, within_reach
from jqsp_jax.models.pool.weighting import fit_error_shape, with_error_shape
from jqsp_jax.nn.coordinates.network import NetworkCoordinates, Placement
from jqsp_jax.nn.mixture import Mixture
from jqsp_jax.storage import Tree

FOLDS = 8
_PENALTIES = (0.06, 0.3, 1.5)  # on the offsets; the held-out error chooses one for each attribute
_GENTLE_EFFORT = 0.2
_FIRST_OFFSET = 0.1  # the deviation of the random start
_DEVIATION_PER_MEAN_ERROR = 1.25  # as in a normal distribution
_LEAST_DEVIATION = 0.01
_COLD_DEVIATION = 0.7
_CHUNKS_AT_ONCE = 4  # a pair costs little here


def fit_coordinates(
    data: Measurements,
    scale: Scale,
    bounds: np.ndarray,
    seed: int,
    dimensions: int = 5,
    repeats: int = 2,
) -> PartFit:
    """Places the nodes once per attribute, with `repeats` replicas for each fold."""
    values = standardise(scale, data.values)
    no_nodes = {
        "offset": [np.zeros((0, dimensions, FOLDS * repeats), np.float32)] * 2,
        "log_height": [np.zeros((0, FOLDS * repeats), np.float32)] * 2,
        "log_stretch": np.zeros((1, 1, FOLDS * repeats), np.float32),
    }
    # A delay grows with a time and falls with a rate. An attribute with no logarithm is used as it stands.
    signs = [-1 if attribute.lower_is_better is False else 1 for attribute in data.attributes]
    state: Tree = {
        "seed": seed,
        "slope": signs * np.where(scale.log, scale.spread, 1),
        "median": np.nanmedian(values, axis=0),
        "placements": [no_nodes] * len(data.attributes),
    }
    tried = [
        update_coordinates(state | {"penalty": np.full(len(signs), one)}, data, scale) for one in _PENALTIES
    ]
    predictions = np.stack([FittedCoordinates(one, data, scale).held_out_of_measured for one in tried])
    best = np.nanmean(np.abs(predictions - values), axis=1).argmin(axis=0)
    state |= {"penalty": np.take(_PENALTIES, best), "pairs": len(data)}
    state["placements"] = [tried[one]["placements"][at] for at, one in enumerate(best)]

    held_out = np.take_along_axis(predictions, best[None, None], axis=0)[0]
    deviation = np.maximum(
        _DEVIATION_PER_MEAN_ERROR * np.nanmean(np.abs(values - held_out), axis=0), _LEAST_DEVIATION
    )
    deviations = np.broadcast_to(deviation, values.shape)
    shape = fit_error_shape(held_out, deviations, values, bounds)
    state |= {"deviation": deviation, "error_shape": shape}
    return PartFit(state, np.arange(len(data)), with_error_shape(held_out, deviations, shape), history=[])


def update_coordinates(state: Tree, data: Measurements, scale: Scale) -> Tree:
    """Moves the nodes on from where they are, so that they fit all of `data`."""
    fitted = FittedCoordinates(state, data, scale)
    nodes = fitted.nodes
    log_delays = ((standardise(scale, data.values) - state["median"]) * state["slope"]).astype(np.float32)
    random = np.random.default_rng(state["seed"])
    is_seen = fitted.is_seen(data.user, data.service)
    # If only the values of known pairs have changed, the nodes are nearly where they belong.
    effort = _GENTLE_EFFORT if state.get("pairs") == len(data) else 1.0
    placements = []
    for at, log_delay in enumerate(log_delays.T):
        params = fitted.params(at)
        is_new = ~params["offset"].any(axis=(1, 2)) & (fitted.degrees[:, at] > 0)
        params["offset"][is_new] = _FIRST_OFFSET * random.normal(size=params["offset"][is_new].shape)
        rows = ~np.isnan(log_delay)
        delays = Delays(data.user[rows], nodes.of_service[data.service[rows]], log_delay[rows], is_seen[rows])
        params = solve(
            params, nodes.position, delays, float(state["penalty"][at]), room=len(data), effort=effort
        )
        placements.append(params | {name: nodes.by_side(params[name]) for name in ("offset", "log_height")})
    return state | {"placements": placements, "pairs": len(data)}


@dataclass(frozen=True, eq=False)
class FittedCoordinates:
    """Stored coordinates together with measurements. As a function of pairs, it is a `Part`.

    `earlier` is the same part without some newcomers. What they cannot change is taken from it.
    """

    state: Tree
    data: Measurements
    scale: Scale
    earlier: "FittedCoordinates | None" = None

    def __call__(self, user: Rows, service: Rows) -> Mixture:
        """Predicts distributions. It abstains where a node has no measurement."""
        other = self.nodes.of_service[service]
        is_cold = self.is_cold(user, service)
        is_placed = (self.degrees > 0) | self.nodes.position.any(axis=1, keepdims=True)
        location = np.where(
            is_placed[user] & is_placed[other], self.locations(user, service), self._means(user, service)
        )
        deviation = np.maximum(self.state["deviation"], _COLD_DEVIATION * is_cold)
        mixture = with_error_shape(within_reach(self.scale, location), deviation, self.state["error_shape"])
        return abstaining(mixture, is_cold)

    def locations(self, user: Rows, service: Rows) -> Values:
        """The standardised predictions: the median over all replicas."""
        return np.asarray(np.median(self._by_replica(user, service), axis=-1))

    def is_cold(self, user: Rows, service: Rows) -> Bool[np.ndarray, "pair attribute"]:
        """Marks the pairs with a node that has no measurement."""
        return np.asarray(np.minimum(self.degrees[user], self.degrees[self.nodes.of_service[service]]) == 0)

    def held_out(self, user: Rows, service: Rows) -> Values:
        """The standardised predictions of those replicas that never learn from each pair's link."""
        return self._median_of_unseen(self._by_replica(user, service), user, service)

    def guesses(self, user: Rows, service: Rows) -> tuple[Values, Values]:
        """Both `locations` and `held_out`, for the cost of one."""
        by_replica = self._by_replica(user, service)
        return np.median(by_replica, axis=-1), self._median_of_unseen(by_replica, user, service)

    def is_seen(self, user: Rows, service: Rows) -> Bool[np.ndarray, "pair replica"]:
        """Whether each replica may learn from each pair."""
        of_users, of_services = self._id_hashes
        salts = np.random.default_rng(self.state["seed"]).integers(2**63, size=self._repeats, dtype=np.uint64)
        links = of_users[user] + of_services[service]
        folds = np.column_stack([pd.util.hash_array(links + salt) % FOLDS for salt in salts])
        return np.asarray(folds[:, :, None] != np.arange(FOLDS)).reshape(len(user), self._repeats * FOLDS)

    def params(self, attribute: int) -> Tree:
        """The parameters of `NetworkCoordinates` for all nodes. Those of a newcomer are zeros."""
        stored: Tree = self.state["placements"][attribute]
        return stored | {name: self.nodes.join(*stored[name]) for name in ("offset", "log_height")}

    @cached_property
    def nodes(self) -> NodeTable:
        """The numbering of the nodes."""
        return NodeTable(self.data)

    @cached_property
    def degrees(self) -> np.ndarray:
        """How many links of each node have a value, with a column per attribute."""
        return np.column_stack([self.nodes.degrees(~np.isnan(column)) for column in self.data.values.T])

    @cached_property
    def held_out_of_measured(self) -> Values:
        """`held_out` for the pairs of `data`."""
        if self.earlier is not None:
            return self.earlier.held_out_of_measured
        return self.held_out(self.data.user, self.data.service)

    @property
    def _room(self) -> int:
        """The number of nodes to pad to. It stays the same while newcomers fit in."""
        if self.earlier is not None and len(self.nodes) <= self.earlier._room:
            return self.earlier._room
        return room_for_nodes(len(self.nodes))

    @property
    def _repeats(self) -> int:
        return int(self.state["placements"][0]["log_stretch"].size // FOLDS)

    @cached_property
    def _id_hashes(self) -> list[np.ndarray]:
        return [
            pd.util.hash_array(side.ids.to_numpy(object)) for side in (self.data.users, self.data.services)
        ]

    @cached_property
    def _placements(self) -> list[Placement]:
        size = self._room
        position = padded(self.nodes.position, size).astype(np.float32)
        placements = []
        for at in range(len(self.data.attributes)):
            params = self.params(at)
            params |= {name: padded(params[name], size) for name in ("offset", "log_height")}
            placements.append(_place(params, position))
        return placements

    @cached_property
    def _means(self) -> Any:
        """For a node that nothing places, the other side's mean."""
        standardised = replace(self.data, values=standardise(self.scale, self.data.values))
        return with_cold_fallback(lambda user, service: np.zeros((len(user), 1)), standardised)

    def _median_of_unseen(
        self, by_replica: Float[np.ndarray, "pair attribute replica"], user: Rows, service: Rows
    ) -> Values:
        unseen = np.nonzero(~self.is_seen(user, service))[1].reshape(len(user), 1, self._repeats)
        return np.asarray(np.median(np.take_along_axis(by_replica, unseen, axis=-1), axis=-1))

    def _by_replica(self, user: Rows, service: Rows) -> Float[np.ndarray, "pair attribute replica"]:
        ends = user.astype(np.int32), self.nodes.of_service[service].astype(np.int32)
        size = _CHUNKS_AT_ONCE * chunk_size(self.data)
        log_delays = [
            in_chunks(partial(_log_delay, placement), *ends, size=size) for placement in self._placements
        ]
        return np.asarray(
            np.stack(log_delays, axis=1) / self.state["slope"][:, None] + self.state["median"][:, None]
        )


@jax.jit
def _place(params: Tree, position: np.ndarray) -> Any:
    return NetworkCoordinates(*params["offset"].shape[1:]).apply({"params": params}, position)


_log_delay = jax.jit(Placement.log_delay)
