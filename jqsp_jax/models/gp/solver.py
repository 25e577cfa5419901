"""Learning the kernel's parameters and each pair's noise, and predicting with them, in float64."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from jqsp_jax.nn.gp import inference
from jqsp_jax.nn.gp.inference import Normal, Observations, Posterior
from jqsp_jax.nn.gp.kernel import KernelPairs, PairKernel
from jqsp_jax.storage import Tree
from jqsp_jax.training.float64 import in_float64

# These are tuned choices.
_RATE = 0.4
_ADAM = optax.scale_by_adam(b1=0.7, b2=0.9)
_PRIOR_DEVIATION = 3.5
_AMPLITUDE_PRIOR_DEVIATION = 0.5
# The prior expects most variances to be small. They start larger, or the noise would explain all at first.
_STARTS = {"effect": 2.0, "factor": 1.0, "features": 1.0}
_STEPS_PER_REPORT = 10


class Block(NamedTuple):
    """Measured pairs that are conditioned on together."""

    pairs: KernelPairs
    observed: Observations

    def with_noise_scale(self, noise_scale: np.ndarray) -> "Block":
        """The same block with other factors on its pairs' noise."""
        return self._replace(pairs=self.pairs._replace(noise_scale=noise_scale))


class Solution(NamedTuple):
    """What one block gives under fixed parameters.

    Attributes:
        posterior: What predictions need.
        held_out: The prediction of each of its pairs from the others.
        noise_scale: Better factors on the pairs' noise.
    """

    posterior: Posterior
    held_out: Normal
    noise_scale: Float[Array, " pair"]


def objective(
    params: Tree, kernel: PairKernel, block: Block, freedom: Any
) -> tuple[Float[Array, ""], Solution]:
    """The negative log posterior of the kernel's parameters, and the block's solution."""
    covariance: Any = kernel.apply({"params": params}, block.pairs, block.pairs)
    loss, posterior = inference.condition(covariance, block.observed)
    for name, value in params.items():
        deviation = _AMPLITUDE_PRIOR_DEVIATION if name == "amplitudes" else _PRIOR_DEVIATION
        loss += jnp.square(value / deviation).sum() / 2
    fitted = posterior, covariance, block.observed, block.pairs.noise_scale
    return loss, Solution(
        posterior, inference.leave_one_out(*fitted), inference.new_noise_scales(*fitted, freedom)
    )


@in_float64
def learn(
    kernel: PairKernel,
    blocks: Sequence[Block],
    freedom: float,
    steps: int,
    report: Callable[[dict[str, float]], None],
) -> tuple[Tree, list[np.ndarray]]:
    """Fits the kernel's parameters by Adam, on one block per step.

    Args:
        kernel: The kernel.
        blocks: The measurements.
        freedom: The degrees of freedom of the Student-t noise.
        steps: The number of steps.
        report: Gets an entry of the history every few steps.

    Returns:
        The parameters, and each block's noise scales as far as the steps have found them.
    """
    blocks = list(blocks)
    shapes = jax.eval_shape(kernel.init, np.zeros(2, np.uint32), blocks[0].pairs, blocks[0].pairs)["params"]
    params = {
        name: np.full(leaf.shape, _STARTS.get(name.split("_")[-1], 0.0)) for name, leaf in shapes.items()
    }
    moments = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), jax.eval_shape(_ADAM.init, params))
    order = np.random.default_rng(0).permutation(len(blocks))
    for step in range(steps):
        at = order[step % len(blocks)]
        rate = _RATE * min(1.0, 2 * (1 - step / steps))
        params, moments, loss, held_out, noise_scale = jax.device_get(
            _step(params, moments, kernel, blocks[at], freedom, rate)
        )
        blocks[at] = blocks[at].with_noise_scale(noise_scale)
        if (step + 1) % _STEPS_PER_REPORT == 0 or step + 1 == steps:
            value, is_real, _ = blocks[at].observed
            error = np.abs(held_out.mean - value)[is_real].mean()
            report({"step": step + 1, "loss": float(loss / is_real.sum()), "validation": float(error)})
    return params, [np.asarray(block.pairs.noise_scale) for block in blocks]


@in_float64
def solve(params: Tree, kernel: PairKernel, block: Block, freedom: float) -> Solution:
    """Conditions on one block."""
    solution: Solution = _objective(params, kernel, block, freedom)[1]
    return solution


@in_float64
def predict(
    params: Tree, kernel: PairKernel, block: Block, posterior: Posterior, asked: Iterable[KernelPairs]
) -> list[Normal]:
    """Predicts several chunks of pairs from one block."""
    on_device = jax.device_put(posterior)  # the only large argument
    return [_predict(kernel, params, block.pairs, on_device, pairs) for pairs in asked]


_objective = jax.jit(objective, static_argnames="kernel")


@partial(jax.jit, static_argnames="kernel")
def _step(params: Tree, moments: Any, kernel: PairKernel, block: Block, freedom: Array, rate: Array) -> Any:
    (loss, solution), gradient = jax.value_and_grad(objective, has_aux=True)(params, kernel, block, freedom)
    direction, moments = _ADAM.update(gradient, moments)
    params = optax.tree.add_scale(params, -rate, direction)
    return params, moments, loss, solution.held_out, solution.noise_scale


@partial(jax.jit, static_argnames="kernel")
def _predict(
    kernel: PairKernel, params: Tree, observed: KernelPairs, posterior: Posterior, asked: KernelPairs
) -> Normal:
    covariance: Any = partial(kernel.apply, {"params": params}, asked)
    return inference.predict(posterior, covariance(observed), covariance(asked))
