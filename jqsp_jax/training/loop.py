"""The training loop of every neural model.

Training goes in rounds. A task's sampler prepares a round, such as one shuffle or one choice of hidden
edges, and cuts it into batches; each batch is one optimiser step. All rounds between two validations run
in one compiled call.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jqsp_jax.errors import InputError
from jqsp_jax.memory import require_memory
from jqsp_jax.nn.shard import Shard
from jqsp_jax.settings import LARGEST_SIZE
from jqsp_jax.storage import Tree
from jqsp_jax.training.cluster import as_first_process_has
from jqsp_jax.training.devices import Program, free_per_device, on_devices
from jqsp_jax.training.run import Fit, History, Run

# The weights are in memory at least twice: as a call takes them, and as it returns them.
_COPIES_OF_STATE = 2
_ADVICE = "lower the settings that size the model, such as `width`, or use less data"


class Task(Hashable, Protocol):
    """A model's side of the loop: pure functions of `data`, which is any tree of arrays.

    A task is a frozen dataclass that holds no arrays. Equal tasks share their compiled programs.
    """

    def initialise(self, key: PRNGKeyArray, data: Any) -> Tree:
        """Flax variables: "params", and any mutable collections such as "batch_stats"."""

    def sample(self, key: PRNGKeyArray, data: Any, shard: Shard) -> tuple[Any, Any]:
        """One round: what its steps share, and its batches, stacked along the first axis.

        Devices may divide this work, but each must end with the whole result.
        """

    def loss(
        self, variables: Tree, shared: Any, batch: Any, key: PRNGKeyArray, shard: Shard
    ) -> tuple[Float[Array, ""], Tree]:
        """The loss of the whole batch, and the new mutable collections.

        Each device gets the same arguments, works on `shard.take(...)` and joins by `shard.sum(...)`.
        """

    def validate(self, variables: Tree, data: Any) -> Float[Array, ""]:
        """The error on validation pairs; lower is better."""

    def optimiser(self, steps: Int[Array, ""]) -> optax.GradientTransformation:
        """The optimiser for a fit of this many steps."""


@dataclass(frozen=True)
class TrainingSchedule:
    """How long to train, and which weights to keep.

    Attributes:
        rounds: The most rounds to run.
        checks: How many times to validate along the way.
        patience: Stop after this many checks with no new best. None runs every round.
        averaging: The decay per step of the moving average of the weights that is validated and kept.
        keep_best: Keep the weights of the best check, and not those of the last.
        steps_per_round: How many batches the task cuts a round into.
    """

    rounds: int
    checks: int = 20
    patience: int | None = None
    averaging: float = 0.0
    keep_best: bool = True
    steps_per_round: int = 1

    def __post_init__(self) -> None:
        if (steps := self.rounds * self.steps_per_round) > LARGEST_SIZE:
            raise InputError(
                f"training would take {steps:,} steps, and the most is {LARGEST_SIZE:,}; "
                "set fewer `steps`, `epochs` or `passes`"
            )


class _State(NamedTuple):
    variables: Tree
    average: Tree
    optimiser: optax.OptState
    step: Int[Array, ""]


def train(task: Task, data: Any, plan: TrainingSchedule, run: Run) -> Fit:
    """Trains `task` on `data`. The fit's state holds the Flax variables, as NumPy arrays.

    Raises:
        InputError: Before any step, if the fit needs more memory than is free.
    """
    data = jax.device_put(data)
    require_room(task, data, plan, run.devices)
    return run_plan(task, data, plan, run)


def require_room(task: Task, data: Any, plan: TrainingSchedule, devices: int, fits: int = 1) -> int:
    """Refuses fits that would run out of memory. It compiles the programs that they then use.

    Args:
        data: The task's arrays, already on the device.
        fits: How many fits will keep their weights.

    Returns:
        How many of the fits have room to run at once.
    """
    start, advance, validate = _compile(task, devices)
    key = jax.random.PRNGKey(0)
    state = start.eval_shape(key, data)
    kept = fits * _bytes_of(state.variables)

    def room_for(working: int) -> int:
        free = free_per_device(devices)
        require_memory(kept + working, "this fit", _ADVICE, free_bytes=free)
        return int(min(fits, (free - kept) / working))

    # Shapes come first, because the compiler aborts on arrays that are absurdly large.
    room_for(_COPIES_OF_STATE * _bytes_of(state))
    if jax.process_count() > 1:  # there, `pmap` compiles only from real arrays
        state = start(key, data)
    stepping = advance.working_bytes(state, key, data, 0, 1, plan.rounds, plan.averaging)
    validating = validate.working_bytes(state.variables, data)
    return room_for(_bytes_of(state) + max(stepping, validating))


def run_plan(task: Task, data: Any, plan: TrainingSchedule, run: Run) -> Fit:
    """As `train`, for data that is on the device and has passed `require_room`."""
    start, advance, validate = _compile(task, run.devices)
    key = jax.random.PRNGKey(run.seed)
    state, history, done, stale = start(key, data), History(), 0, 0
    best, lowest = state.variables, math.inf
    checks = min(plan.checks, plan.rounds)
    for check in range(1, checks + 1):
        until = plan.rounds * check // checks
        state, loss = advance(state, key, data, done, until, plan.rounds, plan.averaging)
        variables, done = {**state.variables, "params": state.average}, until
        # Machines may round differently, and one that stopped alone would leave the others waiting.
        loss, error = as_first_process_has(float(loss), float(validate(variables, data)))
        entry = {"step": int(state.step), "loss": loss, "validation": error}
        if not all(map(math.isfinite, entry.values())):
            raise InputError(f"the loss stopped being finite by step {entry['step']}; set a lower `rate`")
        history.append(entry)
        run.progress(check / checks, entry)
        if entry["validation"] < lowest or not plan.keep_best:
            best, lowest, stale = variables, entry["validation"], 0
        elif (stale := stale + 1) == plan.patience:
            break
    return Fit(jax.device_get(best), history)


def gradient(
    task: Task, shard: Shard, variables: Tree, shared: Any, batch: Any, key: PRNGKeyArray
) -> tuple[Float[Array, ""], Tree, Tree]:
    """One step's loss, its raw gradient and the new mutable collections, equal on every device."""

    def loss_of(params: Tree) -> tuple[Float[Array, ""], Tree]:
        return task.loss({**variables, "params": params}, shared, batch, key, shard)

    (loss, mutable), grads = jax.value_and_grad(loss_of, has_aux=True)(variables["params"])
    # Each device differentiates its own copy of the whole loss, so the parts add up to `count` gradients.
    return loss, shard.mean(grads), mutable


@lru_cache(maxsize=64)
def _compile(task: Task, devices: int) -> tuple[Any, Program, Program]:
    return (
        jax.jit(partial(_start, task)),
        on_devices(partial(_advance, task), devices),
        on_devices(lambda shard, variables, data: task.validate(variables, data), 1),
    )


def _bytes_of(shapes: Any) -> int:
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(shapes))


def _start(task: Task, key: PRNGKeyArray, data: Any) -> _State:
    variables = task.initialise(key, data)
    params = variables["params"]
    return _State(variables, params, task.optimiser(jnp.int32(1)).init(params), jnp.int32(0))


def _advance(
    task: Task,
    shard: Shard,
    state: _State,
    key: PRNGKeyArray,
    data: Any,
    first: Int[Array, ""],
    last: Int[Array, ""],
    rounds: Int[Array, ""],
    averaging: Float[Array, ""],
) -> tuple[_State, Float[Array, ""]]:
    """Runs the rounds from `first` up to `last`, and returns their mean loss."""

    def one_round(number: Int[Array, ""], carry: tuple[_State, Array]) -> tuple[_State, Array]:
        sample_key, step_key = jax.random.split(jax.random.fold_in(key, number + 1))
        shared, batches = task.sample(sample_key, data, shard)
        steps = len(jax.tree.leaves(batches)[0])
        optimiser = task.optimiser(rounds * steps)

        def one_step(state: _State, inputs: tuple[Any, PRNGKeyArray]) -> tuple[_State, Array]:
            loss, grads, mutable = gradient(task, shard, state.variables, shared, *inputs)
            updates, moments = optimiser.update(grads, state.optimiser, state.variables["params"])
            params = optax.apply_updates(state.variables["params"], updates)
            # Early on, a short memory keeps the random start out of the average.
            decay = jnp.minimum(averaging, state.step / (state.step + 9))
            average = optax.incremental_update(params, state.average, 1 - decay)
            return _State(
                {**state.variables, **mutable, "params": params}, average, moments, state.step + 1
            ), loss

        state, losses = jax.lax.scan(one_step, carry[0], (batches, jax.random.split(step_key, steps)))
        return state, carry[1] + losses.mean() / (last - first)

    return jax.lax.fori_loop(first, last, one_round, (state, jnp.zeros(())))  # type: ignore[no-any-return]
