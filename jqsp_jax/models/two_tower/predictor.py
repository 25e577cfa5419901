"""The two-tower model: a user's and a service's descriptions become two vectors, whose dot product predicts.

It follows Zhang, Cui and Ge, "Application of a collaborative filtering algorithm based on convolutional
neural networks to film recommendation", 2022.

Each attribute gets two towers of its own. The state is `{"towers": [...]}`, with these keys per attribute:

- "fields": the inputs of each side's tower; see `inputs`.
- "params": the Flax parameters of each side's tower.
- "architecture": the arguments of `Tower`, other than its fields.
- "scaled_product": the argument of `tower_head`.
- "scale": the `Scale` of the attribute.
"""

from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Annotated, Any, ClassVar

import jax
import numpy as np
from annotated_types import Gt
from jaxtyping import Float

from jqsp_jax.core.attributes import Attribute
from jqsp_jax.core.column_names import SIDES, Side
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.scale import Scale
from jqsp_jax.core.splits import hold_out
from jqsp_jax.graph import in_chunks
from jqsp_jax.models.interface import Rows, Scorer, Values
from jqsp_jax.models.separately import fit_separately
from jqsp_jax.models.two_tower.batches import TowerPairs, shuffled_batches
from jqsp_jax.models.two_tower.inputs import encode_fields, learn_fields, tower_field
from jqsp_jax.models.two_tower.presets import Preset, PresetName, choose_preset
from jqsp_jax.models.two_tower.task import Regularisation, TowerData, TowerTask
from jqsp_jax.nn.two_tower.network import Tower, TowerOutput, tower_head
from jqsp_jax.settings import Fraction, NonNegative, Positive, Settings, Size, settings_of
from jqsp_jax.storage import Tree
from jqsp_jax.training.limits import require_width
from jqsp_jax.training.loop import train
from jqsp_jax.training.run import Fit, Run
from jqsp_jax.training.schedule import TrainingSchedule

_NODES_PER_CHUNK = 1024  # bounds the memory that a tower takes at prediction


@dataclass(frozen=True)
class TwoTower(Settings):
    """Predicts from ids and context tables, so it also answers for new users and services (cold start).

    A setting that is left at None takes its value from the preset; see `presets`.

    Attributes:
        preset: "paper" is the published model. "default" adds biases, field dropout and penalties, with one
            set of values for ratings and one for QoS.
        width: The length of the vectors that the towers return.
        epochs: The number of passes over the training pairs.
        batch: The number of pairs in a step. The default preset cuts an epoch into 16 batches.
        rate: Adam's learning rate.
        shortcut: The weight of a skip connection from an id's embedding to the vector.
        id_dropout: How often training replaces an id by "unknown".
        category_dropout: How often training replaces a category by "unknown".
        text_dropout: The dropout rate for the features of text.
        id_penalty: The weight of an L2 penalty on the two id embeddings of each pair.
        id_prior: The weight of an L2 penalty that counts each id embedding once, against the sum of all
            errors. It keeps a film with two good ratings from coming first in every list.
        weight_penalty: The weight of an L2 penalty on all other embeddings and kernels. With more than
            40,000 pairs it falls in proportion, as a prior does.
        validation: The fraction of the pairs that is held out to report the error and to choose the epoch.
    """

    preset: PresetName = "default"
    width: Size | None = None
    epochs: Size | None = None
    batch: Annotated[int, Gt(0)] | None = None
    rate: Positive | None = None
    shortcut: NonNegative | None = None
    id_dropout: Fraction | None = None
    category_dropout: Fraction | None = None
    text_dropout: Fraction | None = None
    id_penalty: NonNegative | None = None
    id_prior: NonNegative | None = None
    weight_penalty: NonNegative | None = None
    validation: Annotated[Fraction, Gt(0)] | None = None

    uses_context: ClassVar[bool] = True
    joint: ClassVar[bool] = False

    def fit(self, data: Measurements, run: Run) -> Fit:
        """Trains the towers of each attribute in turn."""
        towers, history = fit_separately(
            lambda one, part: _fit_attribute(one, self._preset(one.attributes[0]), part), data, run
        )
        return Fit({"towers": towers}, history)

    def scorer(self, state: Tree, data: Measurements) -> Scorer:
        """Returns the function that predicts pairs, within the range of the training values."""
        unclipped = self.unclipped_scorer(state, data)
        scales = [Scale(**towers["scale"]) for towers in state["towers"]]

        def score(user: Rows, service: Rows) -> Values:
            columns = unclipped(user, service).T
            return np.column_stack(
                [scale.clip(column) for scale, column in zip(scales, columns, strict=True)]
            )

        return score

    def unclipped_scorer(self, state: Tree, data: Measurements) -> Scorer:
        """Returns the function that predicts pairs without clipping, so that the best services do not tie."""
        outputs = [jax.device_put(_run_towers(towers, data)) for towers in state["towers"]]
        scaled_product = tuple(towers["scaled_product"] for towers in state["towers"])
        scales = [Scale(**towers["scale"]) for towers in state["towers"]]

        def score(user: Rows, service: Rows) -> Values:
            columns = in_chunks(partial(_score_pairs, outputs, scaled_product), user, service)
            return np.column_stack(
                [scale.inverse(column) for scale, column in zip(scales, columns, strict=True)]
            )

        return score

    def vectors(
        self, state: Tree, data: Measurements
    ) -> tuple[Float[np.ndarray, "user width"], Float[np.ndarray, "service width"]]:
        """Returns the embeddings of the users and of the services, with all attributes side by side."""
        outputs = [_run_towers(towers, data) for towers in state["towers"]]
        users = np.hstack([output["user"].vector for output in outputs])
        services = np.hstack([output["service"].vector for output in outputs])
        return users, services

    def _preset(self, attribute: Attribute) -> Preset:
        """Returns the preset for this attribute, with the settings that were given in place of its own."""
        preset = choose_preset(self.preset, attribute)
        given = {name: value for name, value in settings_of(self).items() if value is not None}
        return replace(preset, **{name: given[name] for name in asdict(preset) if name in given})


def _fit_attribute(data: Measurements, preset: Preset, run: Run) -> Fit:
    """Trains the two towers of the one attribute in `data`."""
    require_width(width=preset.width)
    one_pair = 1 / max(len(data), 2)
    held_out = hold_out(data, max(preset.validation, one_pair), run.seed)
    scale = _target_scale(data, preset)
    target = scale.transform(data.values)[:, 0].astype(np.float32)
    pairs = TowerPairs(data.user, data.service, target, weight=np.ones_like(target))
    training = pairs.take(~held_out)

    fields = {}
    for side in SIDES:
        trained = np.bincount(getattr(training, side), minlength=len(data.nodes(side))) > 0
        fields[side] = learn_fields(data.nodes(side), trained, preset)
    architecture = {
        "width": preset.width,
        "with_bias": preset.with_bias,
        "learn_padding": preset.learn_padding,
        "shortcut": preset.shortcut,
    }
    task = TowerTask(
        user=_tower(fields["user"], architecture),
        service=_tower(fields["service"], architecture),
        scaled_product=preset.scaled_product,
        absolute_error=bool(scale.log[0]),
        learning_rate=preset.rate,
        cosine_decay=preset.cosine_decay,
    )
    task_data = TowerData(
        inputs={side: encode_fields(data.nodes(side), fields[side]) for side in SIDES},
        batches=shuffled_batches(training, len(data.services), preset, run.seed),
        pair_count=float(len(training.target)),
        validation=pairs.take(held_out),
        regularisation=Regularisation.of(preset, len(training.target)),
    )
    schedule = TrainingSchedule(
        preset.epochs,
        validations=preset.epochs,
        keep_best=preset.keep_best,
        steps_per_round=len(task_data.batches.pairs.target),
    )

    fit = train(task, task_data, schedule, run)
    state = {
        "fields": fields,
        "params": task.tower_params(fit.state),
        "architecture": architecture,
        "scaled_product": preset.scaled_product,
        "scale": scale._asdict(),
    }
    return Fit(state, fit.history)


def _target_scale(data: Measurements, preset: Preset) -> Scale:
    """Chooses how to scale the one attribute: standardised, after a logarithm unless it is bounded."""
    kind = data.attributes[0].kind
    values = data.values
    if kind == "rating" and not preset.standardise_ratings:
        return Scale.of(values)
    if kind in ("rating", "share") or values.max() <= 0:
        return Scale.of(values).standardising(values)
    offset = 0.0 if values.min() > 0 else values[values > 0].min()  # so that 0 has a logarithm
    return Scale.of(values, log=True, offset=offset).standardising(values)


def _tower(fields: list[Tree], architecture: Tree) -> Tower:
    return Tower(tuple(tower_field(field) for field in fields), **architecture)


def _run_towers(towers: Tree, data: Measurements) -> dict[Side, TowerOutput]:
    """Runs every user and every service through the towers of one attribute, without dropout."""
    outputs = {}
    for side in SIDES:
        fields = towers["fields"][side]
        tower = _tower(fields, towers["architecture"])
        apply = partial(_apply_tower, tower, jax.device_put(towers["params"][side]))
        outputs[side] = in_chunks(apply, *encode_fields(data.nodes(side), fields), size=_NODES_PER_CHUNK)
    return outputs


@partial(jax.jit, static_argnames="tower")
def _apply_tower(tower: Tower, params: Tree, *inputs: jax.Array) -> Any:
    return tower.apply({"params": params}, inputs)


@partial(jax.jit, static_argnames="scaled_product")
def _score_pairs(
    outputs: list[dict[Side, TowerOutput]], scaled_product: tuple[bool, ...], user: Rows, service: Rows
) -> list[jax.Array]:
    """Returns the scaled predictions of each attribute."""
    return [
        tower_head(output["user"].take(user), output["service"].take(service), scaled=scaled)
        for output, scaled in zip(outputs, scaled_product, strict=True)
    ]
