"""What the training loop needs to train two towers: the data, the loss and the optimiser."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jqsp_jax.core.column_names import SIDES, Side
from jqsp_jax.core.vocabulary import UNKNOWN
from jqsp_jax.models.two_tower import flat_weights
from jqsp_jax.models.two_tower.batches import TowerBatches, TowerPairs
from jqsp_jax.models.two_tower.presets import Preset
from jqsp_jax.nn.shard import Shard
from jqsp_jax.nn.two_tower.feature_encoders import FEATURES_PER_FIELD
from jqsp_jax.nn.two_tower.network import Tower, TowerOutput, tower_head
from jqsp_jax.storage import Tree
from jqsp_jax.training.schedule import cosine

_WARM_UP = 0.05  # the fraction of the steps over which the learning rate rises; a tuned choice
# With more pairs than this, the weight penalty falls in proportion, as a prior does. A tuned choice.
_PAIRS_AT_FULL_PENALTY = 40_000
_ID_FIELD = "field_0"  # the id is always a tower's first field


class Regularisation(NamedTuple):
    """The dropout rates and penalties, which `TwoTower` describes.

    They are part of the data and not of the task, so that trying other values compiles nothing.
    """

    id_dropout: float
    category_dropout: float
    text_dropout: float
    id_penalty: float
    id_prior: float
    weight_penalty: float

    @classmethod
    def of(cls, preset: Preset, pair_count: int) -> "Regularisation":
        """Returns the values for a fit on this many training pairs."""
        return cls(
            id_dropout=preset.id_dropout,
            category_dropout=preset.category_dropout,
            text_dropout=preset.text_dropout,
            id_penalty=preset.id_penalty,
            id_prior=preset.id_prior,
            weight_penalty=preset.weight_penalty * min(1.0, _PAIRS_AT_FULL_PENALTY / pair_count),
        )


class TowerData(NamedTuple):
    """The arrays that `TowerTask` reads.

    Attributes:
        inputs: The encoded fields of all users, and of all services.
        batches: The training pairs.
        pair_count: The number of training pairs, without padding.
        validation: The validation pairs.
        regularisation: The dropout rates and penalties.
    """

    inputs: dict[Side, list[np.ndarray]]
    batches: TowerBatches
    pair_count: float
    validation: TowerPairs
    regularisation: Regularisation


@dataclass(frozen=True)
class TowerTask:
    """The two-tower model's side of the training loop. A round is one epoch.

    The variables are `{"params": {"flat": vector}}`; see `flat_weights`.

    Attributes:
        user: The tower for users.
        service: The tower for services.
        scaled_product: Whether the dot product is divided by the square root of the width.
        absolute_error: Whether to minimise the absolute error, and not the squared error.
        learning_rate: Adam's learning rate, at its peak.
        cosine_decay: Whether the learning rate warms up and then decays. Otherwise it is constant.
    """

    user: Tower
    service: Tower
    scaled_product: bool
    absolute_error: bool
    learning_rate: float
    cosine_decay: bool

    def initialise(self, key: PRNGKeyArray, data: TowerData) -> Tree:
        """Draws the initial weights."""
        return {"params": {"flat": flat_weights.initial_weights(self._shapes, key)}}

    def tower_params(self, variables: Tree) -> Tree:
        """Returns the Flax parameters of the two towers, under "user" and "service"."""
        return flat_weights.unflatten(self._shapes, variables["params"]["flat"])

    def sample(
        self, key: PRNGKeyArray, data: TowerData, shard: Shard
    ) -> tuple[TowerData, Int[Array, " batch"]]:
        """Puts the fixed batches into a new order."""
        return data, jax.random.permutation(key, len(data.batches.pairs.target))

    def loss(
        self, variables: Tree, shared: TowerData, batch: Int[Array, ""], key: PRNGKeyArray, shard: Shard
    ) -> tuple[Float[Array, ""], Tree]:
        """Computes the loss of the batch with this number.

        ```
        mean over pairs of (error + id_penalty * |the pair's two id embeddings|^2)
          + id_prior * |all id embeddings|^2 / pair_count
          + weight_penalty * |all other embeddings and kernels|^2
        ```
        """
        nodes, all_pairs = jax.tree.map(lambda rows: rows[batch], shared.batches)
        pairs = shard.take(all_pairs)
        params = self.tower_params(variables)
        regularisation = shared.regularisation

        outputs = {}
        id_squares = jnp.zeros(())
        for side, side_key in zip(SIDES, jax.random.split(key), strict=True):
            tower = getattr(self, side)
            positions = getattr(pairs, side)
            inputs = [field[nodes[side]] for field in shared.inputs[side]]
            inputs, text_dropout = _draw_dropout(tower, inputs, regularisation, side_key)
            outputs[side] = _run_tower(tower, params[side], inputs, text_dropout, shard).take(positions)
            id_embeddings = _id_table(params[side])[inputs[0]]
            id_squares += jnp.square(id_embeddings).sum(axis=1)[positions]

        errors = self._errors(outputs["user"], outputs["service"], pairs.target)
        pair_losses = errors + regularisation.id_penalty * id_squares
        mean_loss = shard.sum((pair_losses * pairs.weight).sum()) / all_pairs.weight.sum()

        # Without a penalty of their own, the other weights would grow to undo the penalty on the ids.
        is_penalised = flat_weights.per_weight(self._shapes, _takes_weight_penalty)
        weight_squares = (is_penalised * jnp.square(variables["params"]["flat"])).sum()
        id_table_squares = sum(jnp.square(_id_table(params[side])).sum() for side in SIDES)
        id_prior = regularisation.id_prior * id_table_squares / shared.pair_count
        return mean_loss + id_prior + regularisation.weight_penalty * weight_squares, {}

    def validate(self, variables: Tree, data: TowerData) -> Float[Array, ""]:
        """Computes the mean error of the validation pairs, without dropout or penalties."""
        params = self.tower_params(variables)
        users: Any = self.user.apply({"params": params["user"]}, data.inputs["user"])
        services: Any = self.service.apply({"params": params["service"]}, data.inputs["service"])
        pairs = data.validation
        return self._errors(users.take(pairs.user), services.take(pairs.service), pairs.target).mean()

    def optimiser(self, steps: Int[Array, ""]) -> optax.GradientTransformation:
        """Returns Adam, for a fit of this many steps."""
        if self.cosine_decay:
            return optax.adam(cosine(self.learning_rate, steps, warm_up=_WARM_UP))
        return optax.adam(self.learning_rate)

    def _errors(self, users: TowerOutput, services: TowerOutput, target: np.ndarray) -> Float[Array, " pair"]:
        difference = tower_head(users, services, scaled=self.scaled_product) - target
        return jnp.abs(difference) if self.absolute_error else jnp.square(difference)

    @cached_property
    def _shapes(self) -> Tree:
        return {side: flat_weights.parameter_shapes(getattr(self, side)) for side in SIDES}


def _id_table(params: Tree) -> Float[Array, "id depth"]:
    table: Array = params[_ID_FIELD]["embedding"]
    return table


def _takes_weight_penalty(path: str, shape: flat_weights.Shape) -> bool:
    is_bias = len(shape) == 1
    return not is_bias and not path.endswith(f"{_ID_FIELD}/embedding")


def _draw_dropout(
    tower: Tower, inputs: Sequence[Array], regularisation: Regularisation, key: PRNGKeyArray
) -> tuple[list[Array], Float[Array, "node feature"]]:
    """Draws the dropout of one tower for one step.

    Returns:
        The inputs with some ids and categories replaced by "unknown", which trains the tower for cold start;
        and the dropout multipliers for the features of text.
    """
    has_text = any(field.kind == "text" for field in tower.fields)
    text_features = FEATURES_PER_FIELD if has_text else 0
    draws = jax.random.uniform(key, (len(inputs) + text_features, len(inputs[0])))
    field_draws = draws[: len(inputs)]
    text_draws = draws[len(inputs) :].T

    rates = {"id": regularisation.id_dropout, "category": regularisation.category_dropout}
    dropped = [
        jnp.where(draw < rates[field.kind], UNKNOWN, values) if field.kind in rates else values
        for field, values, draw in zip(tower.fields, inputs, field_draws, strict=True)
    ]
    keep = 1 - regularisation.text_dropout
    return dropped, (text_draws < keep) / keep


def _run_tower(
    tower: Tower, params: Tree, inputs: list[Array], text_dropout: Array, shard: Shard
) -> TowerOutput:
    """Runs the tower. Each device takes a part of the nodes, and all get the whole result."""
    part: Any = tower.apply({"params": params}, shard.take(inputs), shard.take(text_dropout))
    node_count = len(inputs[0])
    return TowerOutput(shard.join(part.vector, node_count), shard.join(part.bias, node_count))
