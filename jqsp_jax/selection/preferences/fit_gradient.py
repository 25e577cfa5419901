"""The `backprop` and `network` methods, which fit by gradient descent. Only they need JAX."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from jqsp_jax.graph.padding import padded
from jqsp_jax.selection.preferences.mlp_scorer import MlpScorer
from jqsp_jax.selection.preferences.net import Violations, WeightVector
from jqsp_jax.selection.preferences.pattern_pairs import PatternPairs, Tile

# These values are tuned choices. The temperature suits gaps of about 1 to 10.
_TEMPERATURE = 0.1
_REGULARISATION = 0.05  # the weight of the squared distance from the starting point
_LEARNING_RATE = 0.05
_WEIGHT_STEPS = 300
_NETWORK_STEPS = 4000
_HIDDEN_UNITS = 15  # as in the thesis of Jiang (2015)
_INITIAL_NOISE = 0.1  # the standard deviation that sets the hidden units apart at the start
_MIN_PADDED_ROWS = 256

MlpParams = dict[str, Any]


@jax.custom_jvp
def _softplus(x: Array) -> Array:
    return jax.nn.softplus(x)


# JAX's own derivative takes three transcendental functions for each pair, and this takes one.
_softplus.defjvps(lambda tangent, _, x: tangent * jax.nn.sigmoid(x))


def pair_loss(scores: Float[Array, " pattern"], tiles: Tile) -> Float[Array, ""]:
    """The pairwise logistic loss Σ softplus(-margin / 0.1), over stacked tiles.

    The margin of a pair is how much lower its preferred pattern scores.
    """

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
    return pair_loss(violations @ weights, tiles) + _REGULARISATION * jnp.sum((weights - stated) ** 2)


def stack_tiles(pairs: PatternPairs) -> Tile:
    """Stacks the tiles along a new first axis, as the losses take them."""
    tiles = pairs.tiles
    is_list = tiles[0].other.shape[1] == 1  # grids already share one shape
    if is_list:
        tiles = [Tile(*map(_pad_to_power_of_two, tile)) for tile in tiles]
    return Tile(*map(np.stack, zip(*tiles, strict=True)))


def fit_weights(stated: WeightVector, pairs: PatternPairs) -> WeightVector:
    """Minimises `weight_loss` by full-batch Adam, starting from the stated weights."""
    data = stated, _pad_to_power_of_two(pairs.violations), stack_tiles(pairs)
    fitted = _run_adam(weight_loss, np.log(stated), data, steps=_WEIGHT_STEPS, final_rate_fraction=1.0)
    logits = np.asarray(fitted, np.float64)
    weights = np.exp(logits - logits.max())
    return np.asarray(weights / weights.sum())


class _Magnitudes(NamedTuple):
    """The typical sizes of a network's inputs and of its score.

    The parameters are trained relative to these, so that they are about 1 whatever the size of the gaps.
    """

    inputs: WeightVector
    score: float

    @classmethod
    def of(cls, stated: WeightVector, violations: Violations) -> "_Magnitudes":
        largest = abs(violations).max(axis=0)
        inputs = np.where(largest > 0, largest, 1.0)
        return cls(inputs, float(stated @ inputs))

    def network(self, params: MlpParams) -> MlpScorer:
        """The network that these relative parameters stand for."""
        return MlpScorer(
            hidden=params["hidden"] / self.inputs[:, None],
            biases=params["biases"],
            output=params["output"] * self.score,
            offset=params["offset"] * self.score,
        )


def fit_network_to_scores(
    stated: WeightVector, violations: Violations, targets: Float[np.ndarray, " pattern"], seed: int = 0
) -> MlpScorer:
    """Fits a network whose scores have the least squared error against `targets`."""
    row_weights = np.full(len(targets), 1 / len(targets))  # padding gets the weight 0
    rows = tuple(map(_pad_to_power_of_two, (violations, targets, row_weights)))
    return _fit_network(_squared_error, stated, violations, rows, seed)


def fit_network_to_pairs(stated: WeightVector, pairs: PatternPairs, seed: int = 0) -> MlpScorer:
    """Fits a network that scores the preferred pattern of each pair below the other."""
    rows = _pad_to_power_of_two(pairs.violations), stack_tiles(pairs)
    return _fit_network(_choice_loss, stated, pairs.violations, rows, seed)


def _squared_error(
    params: MlpParams,
    _: MlpParams,
    magnitudes: _Magnitudes,
    inputs: Array,
    targets: Array,
    row_weights: Array,
) -> Any:
    """The mean squared error of the scores, relative to their typical size."""
    return row_weights @ ((magnitudes.network(params)(inputs, jnp.tanh) - targets) / magnitudes.score) ** 2


def _choice_loss(
    params: MlpParams, start: MlpParams, magnitudes: _Magnitudes, inputs: Array, tiles: Tile
) -> Any:
    """The pairwise loss, plus a penalty on the distance of the parameters from their start."""
    scores = magnitudes.network(params)(inputs, jnp.tanh)
    drift = sum(jnp.sum((params[key] - start[key]) ** 2) for key in start)
    return pair_loss(scores, tiles) + _REGULARISATION * drift


def _fit_network(
    loss: Callable[..., Any], stated: WeightVector, violations: Violations, rows: tuple[Any, ...], seed: int
) -> MlpScorer:
    """Minimises `loss(params, start, magnitudes, *rows)`, from a network that resembles the weighted sum."""
    magnitudes = _Magnitudes.of(stated, violations)
    # Each unit starts near the stated weights, and bends at its own point of the range of scores.
    noise = np.random.default_rng(seed).normal(0, _INITIAL_NOISE, (len(stated), _HIDDEN_UNITS))
    biases = np.linspace(-1, 0, _HIDDEN_UNITS)
    start = {
        "hidden": (stated * magnitudes.inputs / magnitudes.score)[:, None]
        + noise
        - noise.mean(axis=1, keepdims=True),
        "biases": biases,
        "output": np.full(_HIDDEN_UNITS, 1 / -np.tanh(biases).sum() / 2),
        "offset": np.array(0.5),
    }
    params = _run_adam(loss, start, (start, magnitudes, *rows), steps=_NETWORK_STEPS, final_rate_fraction=0.0)
    return magnitudes.network({key: np.asarray(value, np.float64) for key, value in params.items()})


@partial(jax.jit, static_argnames=("loss", "steps", "final_rate_fraction"))
def _run_adam(
    loss: Callable[..., Any], params: Any, data: tuple[Any, ...], *, steps: int, final_rate_fraction: float
) -> Any:
    """Minimises `loss(params, *data)` by full-batch Adam, with a cosine decay of the learning rate."""
    optimiser = optax.adam(optax.cosine_decay_schedule(_LEARNING_RATE, steps, final_rate_fraction))

    def step(_: Array, state: tuple[Any, optax.OptState]) -> tuple[Any, optax.OptState]:
        params, optimiser_state = state
        updates, optimiser_state = optimiser.update(jax.grad(loss)(params, *data), optimiser_state)
        return optax.apply_updates(params, updates), optimiser_state

    # A GPU's default precision would blur the small margins between scores.
    with jax.default_matmul_precision("highest"):
        return jax.lax.fori_loop(0, steps, step, (params, optimiser.init(params)))[0]


def _pad_to_power_of_two(rows: np.ndarray) -> np.ndarray:
    """Adds rows of zeros up to a power of two, so that similar feedback shares one compiled program."""
    size = max(_MIN_PADDED_ROWS, 1 << (len(rows) - 1).bit_length())
    return padded(rows, size)
