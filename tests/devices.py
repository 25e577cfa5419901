"""Compares a training step on one device and on two."""

from functools import partial

import jax
import numpy as np

from jqsp_jax.nn.shard import Shard


def compiled(function, devices, *arguments):
    """`function(shard, *arguments)` compiled for this many devices, and its arguments, a copy on each."""
    shard = Shard(devices)
    copies = jax.tree.map(lambda leaf: np.stack([leaf] * devices), arguments)
    mapped = jax.pmap(partial(function, shard), shard.axis)
    return mapped.lower(*copies).compile(), jax.pmap(lambda *same: same)(*copies)


def assert_same_gradients(steps):
    (loss, grads, _), (losses, copies, _) = (jax.device_get(step(*arguments)) for step, arguments in steps)
    np.testing.assert_allclose(losses, loss[0], rtol=1e-5)
    for (path, one), two in zip(jax.tree.leaves_with_path(grads), jax.tree.leaves(copies), strict=True):
        tolerance = 1e-3 * np.abs(one).max() + 1e-9
        np.testing.assert_allclose(two, [one[0]] * 2, atol=tolerance, err_msg=jax.tree_util.keystr(path))
