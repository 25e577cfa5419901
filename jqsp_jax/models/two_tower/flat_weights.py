"""The weights of both towers as one vector, which is how the training loop holds them.

A tower has dozens of small arrays. Compiling an initialiser and an Adam update for each of them would take
longer than most fits.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, PRNGKeyArray

from jqsp_jax.nn.two_tower.feature_encoders import EMBEDDING_BOUND
from jqsp_jax.nn.two_tower.network import Tower
from jqsp_jax.storage import Tree

Shape = tuple[int, ...]


def parameter_shapes(tower: Tower) -> Tree:
    """Returns the tower's Flax parameters as shapes, without computing any."""

    def initialise() -> Tree:
        return dict(tower.init(jax.random.key(0), [field.blank() for field in tower.fields])["params"])

    shapes: Tree = jax.eval_shape(initialise)
    return shapes


def unflatten(shapes: Tree, flat: Float[Array | np.ndarray, " weight"]) -> Tree:
    """Cuts the vector into Flax parameters of these shapes. A NumPy vector gives NumPy arrays.

    This is the inverse of `ravel_pytree`. The inverse that JAX offers works only on JAX arrays, so after
    training it would compile one more program for each attribute.
    """
    leaves, structure = jax.tree.flatten(shapes)
    ends = np.cumsum([leaf.size for leaf in leaves])
    numpy = np if isinstance(flat, np.ndarray) else jnp
    parts = numpy.split(flat, ends[:-1])
    arrays = [part.reshape(leaf.shape) for part, leaf in zip(parts, leaves, strict=True)]
    params: Tree = jax.tree.unflatten(structure, arrays)
    return params


def per_weight(shapes: Tree, value_of: Callable[[str, Shape], float]) -> Float[Array, " weight"]:
    """Makes a vector with a value for each weight.

    Args:
        shapes: The shapes of the parameters.
        value_of: Gives the value for all weights of one array, from its path and its shape. A path looks
            like "user/field_0/embedding".
    """

    def filled(path: tuple[jax.tree_util.DictKey, ...], leaf: jax.ShapeDtypeStruct) -> Array:
        name = jax.tree_util.keystr(path, simple=True, separator="/")
        return jnp.full(leaf.size, value_of(name, leaf.shape), jnp.float32)

    flat, _ = ravel_pytree(jax.tree.map_with_path(filled, shapes))
    return flat


def initial_weights(shapes: Tree, key: PRNGKeyArray) -> Float[Array, " weight"]:
    """Draws all weights at once, from the distributions that the Flax modules declare.

    The modules' own initialisers are not used. They draw each array from a key of its own, which takes longer
    to compile, and would give every seed other results than it has had so far.
    """
    bounds = per_weight(shapes, _initial_bound)
    return bounds * jax.random.uniform(key, bounds.shape, minval=-1)


def _initial_bound(path: str, shape: Shape) -> float:
    """The bound of an array's uniform distribution: small for embeddings, 0 for biases, else Glorot's."""
    if path.endswith("embedding"):
        return EMBEDDING_BOUND
    if len(shape) == 1:
        return 0.0
    *window, fan_in, fan_out = shape
    return math.sqrt(6 / (math.prod(window) * (fan_in + fan_out)))
