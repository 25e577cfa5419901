"""The compiled part of training. All rounds between two validations run in one call."""

from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jqsp_jax.nn.shard import Shard
from jqsp_jax.storage import Tree
from jqsp_jax.training.devices import DeviceProgram, on_devices
from jqsp_jax.training.task import Task

_CACHED_TASKS = 64
# At step n, the decay of the moving average is at most n / (n + 9). That keeps the random initial weights
# out of the average. The value is a tuned choice.
_AVERAGING_WARM_UP = 9


class TrainState(NamedTuple):
    """All that changes from one step to the next.

    Attributes:
        variables: The Flax variables.
        average: The moving average of `variables["params"]`.
        optimiser: The optimiser's state.
        step: The number of steps taken.
    """

    variables: Tree
    average: Tree
    optimiser: optax.OptState
    step: Int[Array, ""]


class CompiledTask(NamedTuple):
    """The three programs of a fit. Each is compiled when it is first called.

    Attributes:
        initialise: `(key, data) -> state`.
        run_rounds: `(state, key, data, first, last, rounds, averaging) -> (state, mean loss)`.
        validate: `(variables, data) -> error`.
    """

    initialise: Any
    run_rounds: DeviceProgram
    validate: DeviceProgram


@lru_cache(maxsize=_CACHED_TASKS)
def compile_task(task: Task, devices: int) -> CompiledTask:
    """The programs that train `task` on this many devices. Equal tasks get the same programs."""
    return CompiledTask(
        initialise=jax.jit(partial(_initial_state, task)),
        run_rounds=on_devices(partial(_run_rounds, task), devices),
        validate=on_devices(lambda shard, variables, data: task.validate(variables, data), 1),
    )


def gradient(
    task: Task, shard: Shard, variables: Tree, shared: Any, batch: Any, key: PRNGKeyArray
) -> tuple[Float[Array, ""], Tree, Tree]:
    """One step's loss, its raw gradient and the new mutable collections, which are equal on every device."""

    def loss_of(params: Tree) -> tuple[Float[Array, ""], Tree]:
        return task.loss({**variables, "params": params}, shared, batch, key, shard)

    (loss, mutable), grads = jax.value_and_grad(loss_of, has_aux=True)(variables["params"])
    # Each device differentiates its own copy of the whole loss, so the sum of their gradients would be
    # `shard.count` times too large.
    return loss, shard.mean(grads), mutable


def _initial_state(task: Task, key: PRNGKeyArray, data: Any) -> TrainState:
    variables = task.initialise(key, data)
    params = variables["params"]
    optimiser = task.optimiser(jnp.int32(1))  # its initial state does not depend on the number of steps
    return TrainState(variables, average=params, optimiser=optimiser.init(params), step=jnp.int32(0))


def _run_rounds(
    task: Task,
    shard: Shard,
    state: TrainState,
    key: PRNGKeyArray,
    data: Any,
    first: Int[Array, ""],
    last: Int[Array, ""],
    rounds: Int[Array, ""],
    averaging: Float[Array, ""],
) -> tuple[TrainState, Float[Array, ""]]:
    """Runs the rounds in `range(first, last)`, out of `rounds` in all, and returns their mean loss."""

    def one_round(number: Int[Array, ""], carry: tuple[TrainState, Array]) -> tuple[TrainState, Array]:
        state, mean_loss = carry
        sample_key, step_key = jax.random.split(jax.random.fold_in(key, number + 1))
        shared, batches = task.sample(sample_key, data, shard)
        n_batches = len(jax.tree.leaves(batches)[0])
        optimiser = task.optimiser(rounds * n_batches)

        def one_step(state: TrainState, batch_and_key: tuple[Any, PRNGKeyArray]) -> tuple[TrainState, Array]:
            loss, grads, mutable = gradient(task, shard, state.variables, shared, *batch_and_key)
            return _apply_gradient(state, optimiser, grads, mutable, averaging), loss

        state, losses = jax.lax.scan(one_step, state, (batches, jax.random.split(step_key, n_batches)))
        return state, mean_loss + losses.mean() / (last - first)

    return jax.lax.fori_loop(first, last, one_round, (state, jnp.zeros(())))  # type: ignore[no-any-return]


def _apply_gradient(
    state: TrainState,
    optimiser: optax.GradientTransformation,
    grads: Tree,
    mutable: Tree,
    averaging: Float[Array, ""],
) -> TrainState:
    """Takes one step of the optimiser, and updates the moving average of the weights."""
    updates, optimiser_state = optimiser.update(grads, state.optimiser, state.variables["params"])
    params = optax.apply_updates(state.variables["params"], updates)
    decay = jnp.minimum(averaging, state.step / (state.step + _AVERAGING_WARM_UP))
    return TrainState(
        variables={**state.variables, **mutable, "params": params},
        average=optax.incremental_update(params, state.average, 1 - decay),
        optimiser=optimiser_state,
        step=state.step + 1,
    )
