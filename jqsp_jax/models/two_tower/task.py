"""Training two towers: the batches, the loss and the optimiser.

A tower costs far more than a dot product, and many records share a user or a service. So a batch lists its
distinct users and services, each passes its tower once, and the records point into those lists.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jqsp_jax.core.column_names import SIDES, Side
from jqsp_jax.graph.build import padded
from jqsp_jax.nn.shard import Shard
from jqsp_jax.nn.two_tower.feature_encoders import EMBEDDING_REACH, FEATURES
from jqsp_jax.nn.two_tower.network import Encoded, Tower, tower_head
from jqsp_jax.storage import Tree
from jqsp_jax.training.schedule import cosine


class Records(NamedTuple):
    """Pairs and their scaled values. Padding has the weight 0."""

    user: Int[np.ndarray, "*batch record"]
    service: Int[np.ndarray, "*batch record"]
    target: Float[np.ndarray, "*batch record"]
    weight: Float[np.ndarray, "*batch record"]

    def take(self, rows: np.ndarray) -> "Records":
        return Records(*(column[rows] for column in self))


class Batches(NamedTuple):
    """A row per batch: its distinct nodes on each side, and its records, which index those."""

    nodes: dict[Side, Int[np.ndarray, "batch distinct"]]
    records: Records


class Strengths(NamedTuple):
    """The regularisers. They travel as data, so other values compile nothing."""

    id_dropout: float
    category_dropout: float
    text_dropout: float
    id_penalty: float
    id_prior: float
    weight_penalty: float


class TowerData(NamedTuple):
    """All that `TowerTask` reads. `inputs` holds each side's encoded fields; `total` counts records."""

    inputs: dict[Side, list[np.ndarray]]
    batches: Batches
    total: float
    validation: Records
    strengths: Strengths


def cut_batches(records: Records, size: int) -> Batches:
    """Cuts `records`, in their order, into batches of `size`."""
    count = -(-len(records.target) // size)
    cut = Records(*(padded(column, count * size).reshape(count, size) for column in records))
    nodes, local = {}, {}
    for side in SIDES:
        distinct, inverse = zip(
            *(np.unique(rows, return_inverse=True) for rows in getattr(cut, side)), strict=True
        )
        most = max(map(len, distinct))
        nodes[side] = np.stack([padded(rows, most) for rows in distinct]).astype(np.int32)
        local[side] = np.stack(inverse).astype(np.int32)
    return Batches(nodes, cut._replace(**local))


@dataclass(frozen=True)
class TowerTask:
    """The two-tower side of the training loop. A round is an epoch.

    The loop holds all weights as one flat vector. A tower has dozens of small arrays, and compiling an
    initialiser and an Adam update for each would take longer than most fits.

    Attributes:
        paper: The plain dot product and a constant rate, not the scaled one and a cosine decay.
        absolute: Minimise the absolute error, not the squared one.
    """

    user: Tower
    service: Tower
    paper: bool
    absolute: bool
    rate: float

    def initialise(self, key: PRNGKeyArray, data: TowerData) -> Tree:
        reach = self._per_weight(_initial_reach)
        return {"params": {"flat": reach * jax.random.uniform(key, reach.shape, minval=-1)}}

    def unpack(self, variables: Tree) -> Tree:
        """Each side's Flax parameters."""
        shapes, structure = jax.tree.flatten(self._shapes)
        flat, ends = variables["params"]["flat"], np.cumsum([leaf.size for leaf in shapes])
        parts = (np if isinstance(flat, np.ndarray) else jnp).split(flat, ends[:-1])
        arrays = [part.reshape(leaf.shape) for part, leaf in zip(parts, shapes, strict=True)]
        params: Tree = jax.tree.unflatten(structure, arrays)
        return params

    def sample(
        self, key: PRNGKeyArray, data: TowerData, shard: Shard
    ) -> tuple[TowerData, Int[Array, " batch"]]:
        return data, jax.random.permutation(key, len(data.batches.records.target))

    def loss(
        self, variables: Tree, shared: TowerData, batch: Int[Array, ""], key: PRNGKeyArray, shard: Shard
    ) -> tuple[Float[Array, ""], Tree]:
        nodes, all_records = jax.tree.map(lambda rows: rows[batch], shared.batches)
        records, strengths, params = shard.take(all_records), shared.strengths, self.unpack(variables)
        encoded, penalty = [], jnp.zeros(())
        for side, side_key in zip(SIDES, jax.random.split(key), strict=True):
            tower, rows = getattr(self, side), getattr(records, side)
            inputs, mask = _drop(
                tower, [field[nodes[side]] for field in shared.inputs[side]], strengths, side_key
            )
            encoded.append(_encode(tower, params[side], inputs, mask, shard).take(rows))
            penalty += jnp.square(_id_table(params[side])[inputs[0]]).sum(axis=1)[rows]
        losses = self._error(encoded[0], encoded[1], records.target) + strengths.id_penalty * penalty
        mean = shard.sum((losses * records.weight).sum()) / all_records.weight.sum()
        # Left free, the other weights would grow to undo the penalty on the ids.
        others = (self._per_weight(_is_shared_weight) * jnp.square(variables["params"]["flat"])).sum()
        ids = sum(jnp.square(_id_table(params[side])).sum() for side in SIDES)
        prior = strengths.id_prior * ids / shared.total
        return mean + prior + strengths.weight_penalty * others, {}

    def validate(self, variables: Tree, data: TowerData) -> Float[Array, ""]:
        params, pairs = self.unpack(variables), data.validation
        users = self.user.apply({"params": params["user"]}, data.inputs["user"])
        services = self.service.apply({"params": params["service"]}, data.inputs["service"])
        return self._error(users.take(pairs.user), services.take(pairs.service), pairs.target).mean()  # type: ignore[union-attr]

    def optimiser(self, steps: Int[Array, ""]) -> optax.GradientTransformation:
        return optax.adam(self.rate if self.paper else cosine(self.rate, steps, warm_up=0.05))

    def _error(self, users: Encoded, services: Encoded, target: np.ndarray) -> Float[Array, " pair"]:
        error = tower_head(users, services, scaled=not self.paper) - target
        return jnp.abs(error) if self.absolute else jnp.square(error)

    @cached_property
    def _shapes(self) -> Tree:
        def initialise(tower: Tower) -> Any:
            return tower.init(jax.random.key(0), [field.blank() for field in tower.fields])["params"]

        return {side: jax.eval_shape(partial(initialise, getattr(self, side))) for side in SIDES}

    def _per_weight(self, of: Callable[[str, tuple[int, ...]], float]) -> Float[Array, " weight"]:
        """A flat vector that holds, for each weight, `of` the path and the shape of its array."""
        leaves = jax.tree.leaves_with_path(self._shapes)
        named = [(jax.tree_util.keystr(path, simple=True, separator="/"), leaf) for path, leaf in leaves]
        return jnp.concatenate(
            [jnp.full(leaf.size, of(path, leaf.shape), jnp.float32) for path, leaf in named]
        )


def _initial_reach(path: str, shape: tuple[int, ...]) -> float:
    """The bound of the uniform start that the modules declare: small for embeddings, Glorot's for kernels."""
    if path.endswith("embedding"):
        return EMBEDDING_REACH
    return 0.0 if len(shape) == 1 else math.sqrt(6 / (math.prod(shape[:-2]) * (shape[-2] + shape[-1])))


def _id_table(params: Tree) -> Float[Array, "id depth"]:
    """The id is always a tower's first field."""
    table: Array = params["field_0"]["embedding"]
    return table


def _is_shared_weight(path: str, shape: tuple[int, ...]) -> bool:
    return len(shape) > 1 and not path.endswith("field_0/embedding")


def _drop(
    tower: Tower, inputs: Sequence[Array], strengths: Strengths, key: PRNGKeyArray
) -> tuple[list[Array], Float[Array, "node feature"]]:
    """`inputs` with some ids and categories made unknown, which teaches cold start; and the text mask."""
    has_text = any(field.kind == "text" for field in tower.fields)
    draws = jax.random.uniform(key, (len(inputs) + FEATURES * has_text, len(inputs[0])))
    rates = {"id": strengths.id_dropout, "category": strengths.category_dropout}
    dropped = [
        jnp.where(draw < rates[field.kind], 0, values) if field.kind in rates else values
        for field, values, draw in zip(tower.fields, inputs, draws[: len(inputs)], strict=True)
    ]
    keep = 1 - strengths.text_dropout
    return dropped, (keep > draws[len(inputs) :].T) / keep


def _encode(tower: Tower, params: Tree, inputs: list[Array], mask: Array, shard: Shard) -> Encoded:
    """Each device encodes its share of the nodes, and all get the whole result."""
    part: Any = tower.apply({"params": params}, *shard.take((inputs, mask)))
    return part if shard.axis is None else jax.lax.all_gather(part, shard.axis, tiled=True)  # type: ignore[no-any-return]
