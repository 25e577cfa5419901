"""The two adjustments by back-propagation: into the weights, and through a network. They alone need JAX."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from jqsp_jax.selection.preferences.mlp_scorer import Network
from jqsp_jax.selection.preferences.net import Violations, Weights
from jqsp_jax.selection.preferences.pairs import Pairs, Tile

_TEMPERATURE = 0.1
_PULL = 0.05
_RATE = 0.05
_WEIGHT_STEPS = 300
_NETWORK_STEPS = 4000
_UNITS = 15
_NOISE = 0.1

Params = dict[str, Any]


@jax.custom_jvp
def _softplus(x: Array) -> Array:
    return jax.nn.softplus(x)


# JAX's own derivative takes three transcendental functions for each pair, and this takes one.
_softplus.defjvps(lambda tangent, _, x: tangent * jax.nn.sigmoid(x))


def pair_loss(scores: Float[Array, " pattern"], tiles: Tile) -> Float[Array, ""]:
    """Σ softplus(-margin / 0.1) over stacked tiles. A margin is how much lower the preferred one scores."""

    @jax.checkpoint  # or the gradient would keep a number for every pair
    def of_tile(tile: Tile) -> Array:
        is_pair = jnp.unpackbits(tile.bits, axis=1, count=tile.other.shape[1])
        margins = scores[tile.other] - scores[tile.preferred]
        return jnp.sum(tile.counts * is_pair * _softplus(-margins / _TEMPERATURE))

    return jnp.sum(jax.lax.map(of_tile, tiles))


def weight_loss(
    logits: Float[Array, " attribute"],
    stated: Float[Array, " attribute"],
    violations: Float[Array, "pattern attribute"],
    tiles: Tile,
) -> Float[Array, ""]:
    """The pairs' loss under the weights softmax(logits), plus 0.05 ‖weights - stated‖²."""
    weights = jax.nn.softmax(logits)
    return pair_loss(violations @ weights, tiles) + _PULL * jnp.sum((weights - stated) ** 2)


def stacked(pairs: Pairs) -> Tile:
    """The tiles along a new first axis, as the losses take them."""
    tiles = pairs.tiles
    if tiles[0].other.shape[1] == 1:
        tiles = [Tile(*map(_padded, tile)) for tile in tiles]
    return Tile(*map(np.stack, zip(*tiles, strict=True)))


def fit_weights(stated: Weights, pairs: Pairs) -> Weights:
    """Descends `weight_loss` from the stated weights, by 300 full-batch Adam steps."""
    data = stated, _padded(pairs.violations), stacked(pairs)
    logits = np.asarray(_descend(weight_loss, _WEIGHT_STEPS, 1.0, np.log(stated), data), np.float64)
    weights = np.exp(logits - logits.max())
    return np.asarray(weights / weights.sum())


class _Units(NamedTuple):
    """The network trains on inputs and scores of about 1, whatever the size of the gaps."""

    inputs: Weights
    score: float

    @classmethod
    def of(cls, stated: Weights, violations: Violations) -> "_Units":
        largest = abs(violations).max(axis=0)
        inputs = np.where(largest > 0, largest, 1.0)
        return cls(inputs, float(stated @ inputs))

    def network(self, params: Params) -> Network:
        hidden, output = params["hidden"] / self.inputs[:, None], params["output"] * self.score
        return Network(hidden, params["biases"], output, params["offset"] * self.score)


def fit_network_to_scores(
    stated: Weights, violations: Violations, targets: Float[np.ndarray, " pattern"], seed: int = 0
) -> Network:
    """A network whose scores have the least squared error against `targets`."""
    rows = _padded(violations), _padded(targets), _padded(np.full(len(targets), 1 / len(targets)))
    return _fit_network(_squared_error, stated, violations, rows, seed)


def fit_network_to_pairs(stated: Weights, pairs: Pairs, seed: int = 0) -> Network:
    """A network that scores the preferred pattern of each pair below the other, and stays near its start."""
    rows = _padded(pairs.violations), stacked(pairs)
    return _fit_network(_choice_loss, stated, pairs.violations, rows, seed)


def _squared_error(
    params: Params, _: Params, units: _Units, inputs: Array, targets: Array, shares: Array
) -> Any:
    return shares @ ((units.network(params)(inputs, jnp.tanh) - targets) / units.score) ** 2


def _choice_loss(params: Params, start: Params, units: _Units, inputs: Array, tiles: Tile) -> Any:
    scores = units.network(params)(inputs, jnp.tanh)
    drift = sum(jnp.sum((params[key] - start[key]) ** 2) for key in start)
    return pair_loss(scores, tiles) + _PULL * drift


def _fit_network(
    loss: Callable[..., Any], stated: Weights, violations: Violations, rows: tuple[Any, ...], seed: int
) -> Network:
    units = _Units.of(stated, violations)
    # Each unit starts near the stated weights, and bends at its own point of the range of scores.
    noise = np.random.default_rng(seed).normal(0, _NOISE, (len(stated), _UNITS))
    biases = np.linspace(-1, 0, _UNITS)
    start = {
        "hidden": (stated * units.inputs / units.score)[:, None] + noise - noise.mean(axis=1, keepdims=True),
        "biases": biases,
        "output": np.full(_UNITS, 1 / -np.tanh(biases).sum() / 2),
        "offset": np.array(0.5),
    }
    params = _descend(loss, _NETWORK_STEPS, 0.0, start, (start, units, *rows))
    return units.network({key: np.asarray(value, np.float64) for key, value in params.items()})


@partial(jax.jit, static_argnums=(0, 1, 2))
def _descend(
    loss: Callable[..., Any], steps: int, last_rate: float, params: Any, data: tuple[Any, ...]
) -> Any:
    """Full-batch Adam, at a rate that falls to the share `last_rate` of its first value."""
    optimiser = optax.adam(optax.cosine_decay_schedule(_RATE, steps, last_rate))

    def step(_: Array, state: tuple[Any, optax.OptState]) -> tuple[Any, optax.OptState]:
        params, moments = state
        updates, moments = optimiser.update(jax.grad(loss)(params, *data), moments)
        return optax.apply_updates(params, updates), moments

    # A GPU's default precision would blur the small margins between scores.
    with jax.default_matmul_precision("highest"):
        return jax.lax.fori_loop(0, steps, step, (params, optimiser.init(params)))[0]


def _padded(rows: np.ndarray) -> np.ndarray:
    """Adds rows of zeros up to a power of two, so that similar evidence shares one compiled program."""
    size = max(256, 1 << (len(rows) - 1).bit_length())
    return np.concatenate([rows, np.zeros((size - len(rows), *rows.shape[1:]), rows.dtype)])
