"""Checks a gradient against finite differences, in float64."""

import jax
import jax.numpy as jnp
import numpy as np

STEP = 1e-6


def as_float64(tree):
    """`tree` with its floating-point leaves as float64. Linen makes float32 even where x64 is on."""
    return jax.tree.map(lambda x: np.asarray(x, float) if jnp.issubdtype(x.dtype, jnp.floating) else x, tree)


def check_gradients(function, params, *, rtol=1e-5, atol=1e-7):
    """Compares the gradient of `function(params)` with central differences, leaf by leaf.

    `function` must be jittable and use fixed noise. It may return any tree of arrays, which is reduced to
    a scalar with fixed random weights. Each leaf of `params` is moved along a random direction of its own,
    so a small leaf's error cannot hide behind a large leaf. Keep inputs off kinks such as ReLU's.
    """

    def scalar(params):
        weights = np.random.default_rng(0)
        outputs = jax.tree.leaves(function(params))
        return sum(jnp.sum(output * weights.normal(size=output.shape)) for output in outputs)

    with jax.enable_x64(True):
        params = as_float64(params)
        directions = np.random.default_rng(1)
        evaluate = jax.jit(jax.value_and_grad(scalar))
        leaves, structure = jax.tree.flatten(params)
        gradients = jax.tree.leaves_with_path(evaluate(params)[1])
        assert any(np.any(gradient) for _, gradient in gradients), "every gradient is zero"
        for index, (path, gradient) in enumerate(gradients):
            direction = directions.normal(size=gradient.shape)

            def moved(step, index=index, direction=direction):
                changed = [*leaves[:index], leaves[index] + step * direction, *leaves[index + 1 :]]
                return float(evaluate(structure.unflatten(changed))[0])

            name = jax.tree_util.keystr(path)
            assert np.isfinite(gradient).all(), name
            numerical = (moved(STEP) - moved(-STEP)) / (2 * STEP)
            np.testing.assert_allclose(np.vdot(gradient, direction), numerical, rtol, atol, err_msg=name)
