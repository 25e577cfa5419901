"""The Gaussian process as a part of a pool, with one process per attribute.

It can build on network coordinates. Their held-out prediction is then a feature of each pair.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

import numpy as np
import pandas as pd
from jaxtyping import Float

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.pair_keys import look_up, pair_keys
from jqsp_jax.core.scale import Scale
from jqsp_jax.graph.padding import padded, padded_size
from jqsp_jax.models.batches import in_batches
from jqsp_jax.models.coordinates.part import FittedCoordinates
from jqsp_jax.models.gp import solver
from jqsp_jax.models.gp.blocks import Blocks
from jqsp_jax.models.gp.inputs import Guesses, KernelInputs, choose_gp_context
from jqsp_jax.models.gp.solver import Block
from jqsp_jax.models.interface import Rows, Values
from jqsp_jax.models.pool.forecasting import chunk_size
from jqsp_jax.models.pool.node_table import NodeTable
from jqsp_jax.models.pool.parts import PartFit, abstaining
from jqsp_jax.models.pool.scaling import is_bounded, standardise, within_reach
from jqsp_jax.models.pool.weighting import fit_error_shape, with_error_shape
from jqsp_jax.nn.gp.inference import Normal, Observations, Posterior
from jqsp_jax.nn.gp.kernel import KernelPairs, PairKernel
from jqsp_jax.nn.mixture import Mixture
from jqsp_jax.storage import Tree
from jqsp_jax.training.run import History, Run

# A share or a rating is predicted by its mean, for which a rare low value is no outlier.
_NEARLY_NORMAL = 1e6
_LEARNING_BLOCK = 384  # small blocks make a step cheap, and teach the kernel about as well
_NOISE_ROUNDS = 3  # of expectation maximisation on the full blocks
_EFFECTIVE_PARAMETERS = 10  # a tuned choice
_MOST_PAIRS_PER_CHUNK = 256
_KEPT_POSTERIORS = 32


def fit_gp(
    data: Measurements,
    scale: Scale,
    bounds: np.ndarray,
    run: Run,
    coordinates: FittedCoordinates | None = None,
    *,
    steps: int = 30,
    freedom: float = 3.0,
    block: int = 1024,
) -> PartFit:
    """Fits a process to each attribute. `GaussianProcess` explains the last three arguments."""
    state: Tree = {
        "context": choose_gp_context(NodeTable(data)),
        "block": min(block, _LEARNING_BLOCK),
        "freedom": np.where(is_bounded(scale), _NEARLY_NORMAL, freedom),
        "pairs": pair_keys(data.user, data.service),
        "noise_scale": np.ones(data.values.shape),
        "params": [],
    }
    history = History()
    processes = FittedGp(state, data, scale, coordinates).processes
    for at, process in enumerate(processes):

        def report(entry: dict[str, float], at: int = at) -> None:
            history.append(entry | {"attribute": at})
            run.part(at, len(processes)).progress(entry["step"] / steps, entry)

        params, noise_scales = solver.learn(process.kernel, process.blocks, process.freedom, steps, report)
        state["params"].append(params)
        for rows, noise_scale in zip(process.members, noise_scales, strict=True):
            state["noise_scale"][rows, at] = noise_scale[: len(rows)]

    state, (mean, variance) = _with_settled_noise(
        FittedGp(state | {"block": block}, data, scale, coordinates)
    )
    shape = fit_error_shape(mean, np.sqrt(variance), standardise(scale, data.values), bounds)
    held_out = with_error_shape(mean, np.sqrt(variance), shape)
    return PartFit(state | {"error_shape": shape}, np.arange(len(data)), held_out, history)


def update_gp(
    state: Tree, data: Measurements, scale: Scale, coordinates: FittedCoordinates | None = None
) -> Tree:
    """Finds the outliers among `data` anew. The kernel's parameters stay as they are."""
    rounds = 1 if len(state["pairs"]) == len(data) else _NOISE_ROUNDS  # known pairs start from their scales
    return _with_settled_noise(FittedGp(state, data, scale, coordinates), rounds)[0]


def _with_settled_noise(part: "FittedGp", rounds: int = _NOISE_ROUNDS) -> tuple[Tree, tuple[Values, Values]]:
    """The state with better noise scales, and the mean and the variance of each held-out prediction."""
    data = part.data
    noise_scale = np.ones(data.values.shape)
    mean = np.zeros(data.values.shape)
    variance = np.ones(data.values.shape)
    for at, process in enumerate(part.processes):
        for rows, block in zip(process.members, process.blocks, strict=True):
            for _ in range(rounds):
                solution = solver.solve(part.state["params"][at], process.kernel, block, process.freedom)
                block = block.with_noise_scale(np.asarray(solution.noise_scale))
            noise_scale[rows, at] = solution.noise_scale[: len(rows)]
            mean[rows, at] = solution.held_out.mean[: len(rows)]
            variance[rows, at] = solution.held_out.variance[: len(rows)]
    return part.state | {"pairs": pair_keys(data.user, data.service), "noise_scale": noise_scale}, (
        mean,
        variance,
    )


@dataclass(frozen=True, eq=False)
class FittedGp:
    """A stored process together with measurements. As a function of pairs, it is a `Part`.

    `earlier` is the same part without some newcomers. Its posteriors are used again.
    """

    state: Tree
    data: Measurements
    scale: Scale
    coordinates: FittedCoordinates | None = None
    earlier: "FittedGp | None" = None

    def __call__(self, user: Rows, service: Rows) -> Mixture:
        """Predicts distributions. If it builds on coordinates, it abstains where they do."""
        guesses = None if self.coordinates is None else self.coordinates.guesses(user, service)
        normals = [process.predict(user, service, guesses) for process in self.processes]
        mean, variance = (np.column_stack(columns) for columns in zip(*normals, strict=True))
        # The held-out errors are a little too small, since the same pairs chose the kernel's parameters.
        variance *= 1 + _EFFECTIVE_PARAMETERS / np.count_nonzero(~np.isnan(self.data.values), axis=0)
        mixture = with_error_shape(
            within_reach(self.scale, mean), np.sqrt(variance), self.state["error_shape"]
        )
        if self.coordinates is None:
            return mixture
        return abstaining(mixture, self.coordinates.is_cold(user, service))

    @cached_property
    def processes(self) -> list["_Process"]:
        """The process of each attribute."""
        nodes = NodeTable(self.data) if self.coordinates is None else self.coordinates.nodes
        inputs = KernelInputs(nodes, self.state["context"])
        return [_Process(self, inputs, at) for at in range(len(self.data.attributes))]


class _Process:
    """The process of one attribute, with its measured pairs cut into blocks."""

    def __init__(self, part: FittedGp, inputs: KernelInputs, attribute: int):
        data = part.data
        nodes = inputs.nodes
        self._part = part
        self._attribute = attribute
        self.kernel = PairKernel(mesh=bool(data.schema.mesh))
        self.freedom = float(part.state["freedom"][attribute])
        self._inputs = inputs
        self._values = standardise(part.scale, data.values)[:, attribute]

        rows = np.flatnonzero(~np.isnan(self._values))
        user, service = data.user[rows], data.service[rows]
        self._cuts = Blocks.of(self._inputs, user, service, part.state["block"])
        self.members = [rows[members] for members in self._cuts.members(user, service)]
        stored = look_up(part.state["pairs"], part.state["noise_scale"], pair_keys(user, service))[
            :, attribute
        ]
        self._links, link = np.unique(nodes.links(user, service), return_inverse=True)
        self._noise_scales = np.ones((len(self._links), 1))
        self._noise_scales[link[~np.isnan(stored)], 0] = stored[~np.isnan(stored)]
        self._block = cache(self._describe_block)
        self._posterior: Callable[[int], Posterior] = lru_cache(_KEPT_POSTERIORS)(self._condition)
        # A newcomer renumbers the nodes, but a posterior depends only on which pairs its block holds.
        earlier = None if part.earlier is None else part.earlier.processes[attribute]
        if earlier is not None and earlier._has_members(self.members):
            self._posterior = earlier._posterior

    @property
    def blocks(self) -> list[Block]:
        """The measured pairs of each block, all padded to one size."""
        return [self._block(number) for number in range(len(self.members))]

    @cached_property
    def _room(self) -> tuple[int, int, int]:
        data = self._part.data
        sizes = []
        for rows in self.members:
            ends = data.user[rows], self._inputs.nodes.of_service[data.service[rows]]
            tables = [np.concatenate(ends)] * 2 if self.kernel.mesh else ends
            sizes.append([len(rows), *(len(np.unique(table)) for table in tables)])
        n_pairs, n_users, n_services = map(padded_size, np.max(sizes, axis=0))
        return n_pairs, n_users, n_services

    def predict(self, user: Rows, service: Rows, guesses: tuple[Values, Values] | None) -> Normal:
        """Predicts each pair from its block. `guesses` are those of the coordinates, if they are used."""
        guess = self._guess(user, service, guesses)
        result = Normal(np.zeros(len(user)), np.zeros(len(user)))
        size = min(chunk_size(self._part.data) // 2, _MOST_PAIRS_PER_CHUNK)
        room = size, size * (1 + self.kernel.mesh), size
        for number, asked in enumerate(self._cuts.members(user, service)):
            if not len(asked):
                continue
            chunks = [asked[chunk] for chunk in in_batches(len(asked), size)]
            described = (self._describe(user[rows], service[rows], guess[rows], room) for rows in chunks)
            normals = solver.predict(
                self._params, self.kernel, self._block(number), self._posterior(number), described
            )
            for rows, normal in zip(chunks, normals, strict=True):
                result.mean[rows] = normal.mean[: len(rows)]
                result.variance[rows] = normal.variance[: len(rows)]
        return result

    @property
    def _params(self) -> Tree:
        params: Tree = self._part.state["params"][self._attribute]
        return params

    def _condition(self, number: int) -> Posterior:
        return solver.solve(self._params, self.kernel, self._block(number), self.freedom).posterior

    def _has_members(self, members: list[Rows]) -> bool:
        return len(members) == len(self.members) and all(map(np.array_equal, members, self.members))

    def _describe_block(self, number: int) -> Block:
        data, coordinates = self._part.data, self._part.coordinates
        rows, room = self.members[number], self._room
        user, service = data.user[rows], data.service[rows]
        other = self._inputs.nodes.of_service[service]
        reverse = pd.Index(pair_keys(user, other)).get_indexer(pair_keys(other, user))
        own = np.arange(room[0])
        observed = Observations(
            value=padded(self._values[rows], room[0]),
            is_real=own < len(rows),
            reverse=np.where(padded(reverse, room[0], fill=-1) < 0, own, padded(reverse, room[0])),
        )
        guess = np.zeros(len(rows))
        if coordinates is not None:
            guess = coordinates.held_out_of_measured[rows, self._attribute]
        return Block(self._describe(user, service, guess, room), observed)

    def _guess(
        self, user: Rows, service: Rows, guesses: tuple[Values, Values] | None
    ) -> Float[np.ndarray, " pair"]:
        """The coordinates' prediction. For a measured link it is held out, or a value counts twice."""
        if guesses is None:
            return np.zeros(len(user))
        location, held_out = (values[:, self._attribute] for values in guesses)
        return np.where(np.isin(self._inputs.nodes.links(user, service), self._links), held_out, location)

    def _describe(
        self, user: Rows, service: Rows, guess: np.ndarray, room: tuple[int, int, int]
    ) -> KernelPairs:
        nodes = self._inputs.nodes
        noise_scale = look_up(self._links, self._noise_scales, nodes.links(user, service))[:, 0]
        is_measured = ~np.isnan(noise_scale)
        guesses = None
        if self._part.coordinates is not None:
            degree = self._part.coordinates.degrees[:, self._attribute]
            guesses = Guesses(
                guess, np.minimum(degree[user], degree[nodes.of_service[service]]) - is_measured
            )
        return self._inputs.of(user, service, guesses, np.where(is_measured, noise_scale, 1), room)
