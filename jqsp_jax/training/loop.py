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
from jqsp_jax.nn.shard import Shard
from jqsp_jax.storage import Tree
from jqsp_jax.training.devices import on_devices
from jqsp_jax.training.run import Fit, History, Run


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
class Plan:
    """How long to train, and which weights to keep.

    Attributes:
        rounds: The most rounds to run.
        checks: How many times to validate along the way.
        patience: Stop after this many checks with no new best. None runs every round.
        averaging: The decay per step of the moving average of the weights that is validated and kept.
        keep_best: Keep the weights of the best check, and not those of the last.
    """

    rounds: int
    checks: int = 20
    patience: int | None = None
    averaging: float = 0.0
    keep_best: bool = True


class _State(NamedTuple):
    variables: Tree
    average: Tree
    optimiser: optax.OptState
    step: Int[Array, ""]


def train(task: Task, data: Any, plan: Plan, run: Run) -> Fit:
    """Trains `task` on `data`. The fit's state holds the Flax variables, as NumPy arrays."""
    start, advance, validate = _compile(task, run.devices)
    data, key = jax.device_put(data), jax.random.PRNGKey(run.seed)
    state, history, done, stale = start(key, data), History(), 0, 0
    best, lowest = state.variables, math.inf
    checks = min(plan.checks, plan.rounds)
    for check in range(1, checks + 1):
        until = plan.rounds * check // checks
        state, loss = advance(state, key, data, done, until, plan.rounds, plan.averaging)
        variables, done = {**state.variables, "params": state.average}, until
        entry = {"step": int(state.step), "loss": float(loss), "validation": float(validate(variables, data))}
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
def _compile(task: Task, devices: int) -> tuple[Any, Any, Any]:
    return (
        jax.jit(partial(_start, task)),
        on_devices(partial(_advance, task), devices),
        jax.jit(task.validate),
    )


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
