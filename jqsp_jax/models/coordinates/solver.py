"""Moving the nodes until their distances fit the measured delays."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int

from jqsp_jax.graph.padding import padded, padded_size
from jqsp_jax.nn.coordinates.network import NetworkCoordinates, coordinates_loss
from jqsp_jax.storage import Tree
from jqsp_jax.training.schedule import cosine

# These are tuned choices.
_STEPS = 250
_RATE = 0.15
_ADAM_B2 = 0.99
_MAX_BATCH = 8192


class Delays(NamedTuple):
    """Measured pairs.

    Attributes:
        user: The node at one end.
        service: The node at the other end.
        log_delay: The logarithm of the delay, with a median of 0.
        is_seen: Whether each replica may learn from the pair.
    """

    user: Int[Array | np.ndarray, "*pair"]
    service: Int[Array | np.ndarray, "*pair"]
    log_delay: Float[Array | np.ndarray, "*pair"]
    is_seen: Bool[Array | np.ndarray, "*pair replica"]


def solve(
    params: Tree,
    position: Float[np.ndarray, "node 3"],
    delays: Delays,
    penalty: float,
    room: int,
    effort: float,
) -> Tree:
    """Improves the parameters of `NetworkCoordinates` by Adam.

    Args:
        params: Where to start.
        position: Each node's place on the globe.
        delays: The measurements.
        penalty: How strongly the nodes are held to their start.
        room: The number of pairs to pad to, so that all attributes share one compiled program.
        effort: The fraction of the usual number of steps, and of their usual size.

    Returns:
        The new parameters, as NumPy arrays.
    """
    n_batches = math.ceil(room / _MAX_BATCH)
    batch_size = padded_size(math.ceil(room / n_batches))
    order = np.random.default_rng(0).permutation(len(delays.user))

    def in_batches(column: Any) -> np.ndarray:
        rows = padded(column[order], n_batches * batch_size)
        return rows.reshape(batch_size, n_batches, *rows.shape[1:]).swapaxes(0, 1)

    n_nodes = len(position)
    of_nodes = {name: padded(params[name], padded_size(n_nodes)) for name in ("offset", "log_height")}
    position = padded(position, padded_size(n_nodes)).astype(np.float32)
    steps = round(effort * _STEPS * math.sqrt(n_batches))
    solved: Tree = jax.device_get(
        _descend(
            params | of_nodes, position, Delays(*map(in_batches, delays)), penalty, effort * _RATE, steps
        )
    )
    return solved | {name: solved[name][:n_nodes] for name in of_nodes}


def batch_loss(
    params: Tree, position: Float[Array, "node 3"], batch: Delays, penalty: Any, n_batches: int
) -> Float[Array, ""]:
    """The loss of all pairs, as one of `n_batches` batches estimates it."""
    placement: Any = NetworkCoordinates(*params["offset"].shape[1:]).apply({"params": params}, position)
    error = placement.log_delay(batch.user, batch.service) - batch.log_delay[:, None]
    return coordinates_loss(
        params, position, error, n_batches * jnp.asarray(batch.is_seen, error.dtype), penalty
    )


@jax.jit
def _descend(
    params: Tree,
    position: Float[Array, "node 3"],
    batches: Delays,
    penalty: Array,
    rate: Any,
    steps: Int[Array, ""],
) -> Tree:
    n_batches = len(batches.user)
    adam = optax.adam(cosine(rate, steps), b2=_ADAM_B2)

    def step(number: Array, carry: tuple[Tree, Any]) -> tuple[Tree, Any]:
        params, moments = carry
        batch = Delays(*(column[number % n_batches] for column in batches))
        updates, moments = adam.update(
            jax.grad(batch_loss)(params, position, batch, penalty, n_batches), moments
        )
        return optax.apply_updates(params, updates), moments

    solved: Tree = jax.lax.fori_loop(0, steps, step, (params, adam.init(params)))[0]
    return solved
