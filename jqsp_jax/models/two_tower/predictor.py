"""The two-tower model: descriptions of a user and of a service become two vectors, whose product predicts.

After Zhang, Cui and Ge, "Application of a collaborative filtering algorithm based on convolutional neural
networks to film recommendation", 2022. Each attribute gets a pair of towers of its own.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import jax
import numpy as np
from jaxtyping import Float

from jqsp_jax.core.attributes import Attribute
from jqsp_jax.core.column_names import SIDES
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.splits import hold_out
from jqsp_jax.errors import InputError
from jqsp_jax.graph.padding import in_chunks
from jqsp_jax.models.interface import Rows, Scorer, Values
from jqsp_jax.models.two_tower.inputs import encode_fields, layout, learn_fields
from jqsp_jax.models.two_tower.presets import PAPER, QOS, RATINGS, Preset
from jqsp_jax.models.two_tower.scale import Scale
from jqsp_jax.models.two_tower.task import Records, Strengths, TowerData, TowerTask, cut_batches
from jqsp_jax.nn.two_tower.network import Encoded, Tower, tower_head
from jqsp_jax.settings import require
from jqsp_jax.storage import Tree
from jqsp_jax.training.limits import require_breadth
from jqsp_jax.training.loop import TrainingSchedule, train
from jqsp_jax.training.run import Fit, History, Run

_BATCHES_PER_EPOCH = 16
_LARGEST_BATCH = 65_536
_AMPLE_RECORDS = 40_000


@dataclass(frozen=True)
class TwoTower:
    """Predicts from ids and context tables, so it answers for newcomers too.

    A setting left at None takes its value from the preset `PAPER`, or else `RATINGS` or `QOS` by the
    attribute's kind.

    Attributes:
        preset: "paper" is the published model. "default" adds biases, field dropout and penalties.
        width: The length of the vectors.
        epochs: Passes over the records.
        batch: Records per step. The default preset cuts an epoch into 16 batches.
        rate: Adam's learning rate.
        shortcut: The multiple of an id's embedding that goes straight into the vector.
        id_dropout, category_dropout: How often training replaces an id, or a category, by "unknown".
        text_dropout: The dropout on the features of text.
        id_penalty: The weight of the squared length of a record's two id embeddings in the loss.
        id_prior: The same, once per id, against the sum of all errors. It keeps a film with two good
            ratings from topping every list.
        weight_penalty: The weight of the squares of all other embeddings and kernels. Past 40,000
            records it falls in proportion, as a prior does.
        validation: The share of the records that is set aside to report on, and to choose the epoch.
    """

    preset: Literal["default", "paper"] = "default"
    width: int | None = None
    epochs: int | None = None
    batch: int | None = None
    rate: float | None = None
    shortcut: float | None = None
    id_dropout: float | None = None
    category_dropout: float | None = None
    text_dropout: float | None = None
    id_penalty: float | None = None
    id_prior: float | None = None
    weight_penalty: float | None = None
    validation: float | None = None
    uses_context = True
    joint = False

    def __post_init__(self) -> None:
        if self.preset not in ("default", "paper"):
            raise InputError(f"setting preset cannot be {self.preset!r}: it takes default or paper")
        require(
            self,
            positive="width epochs batch rate validation",
            non_negative="shortcut id_penalty id_prior weight_penalty",
            share="id_dropout category_dropout text_dropout validation",
            size="width epochs",
        )

    def fit(self, data: Measurements, run: Run) -> Fit:
        towers, history, count = [], History(), len(data.attributes)
        for number, name in enumerate(data.attribute_names):
            fit = self._fit_attribute(data.select([name]), run.part(number, count))
            towers.append(fit.state)
            history += [entry | {"attribute": number} if count > 1 else entry for entry in fit.history]
        return Fit({"towers": towers}, history)

    def scorer(self, state: Tree, data: Measurements) -> Scorer:
        unclipped = self.unclipped_scorer(state, data)
        low, high = ([towers["scale"][end] for towers in state["towers"]] for end in ("low", "high"))
        return lambda users, services: unclipped(users, services).clip(low, high)

    def unclipped_scorer(self, state: Tree, data: Measurements) -> Scorer:
        """As `scorer`, but free to leave the training range, so that the best services do not tie."""
        encoded = [jax.device_put(self._encode(towers, data)) for towers in state["towers"]]
        scales = [Scale(**towers["scale"]) for towers in state["towers"]]

        def score(users: Rows, services: Rows) -> Values:
            scores = in_chunks(partial(_score_pairs, encoded, scaled=not self._paper), users, services)
            return np.column_stack([scale.backward(x) for scale, x in zip(scales, scores, strict=True)])

        return score

    def vectors(
        self, state: Tree, data: Measurements
    ) -> tuple[Float[np.ndarray, "user width"], Float[np.ndarray, "service width"]]:
        """The vectors of all attributes, side by side."""
        users, services = zip(*(self._encode(towers, data) for towers in state["towers"]), strict=True)
        return np.hstack([part.vector for part in users]), np.hstack([part.vector for part in services])

    @property
    def _paper(self) -> bool:
        return self.preset == "paper"

    def _settings(self, attribute: Attribute) -> Preset:
        preset = PAPER if self._paper else RATINGS if attribute.kind == "rating" else QOS
        return preset._replace(
            **{name: x for name in Preset._fields if (x := getattr(self, name)) is not None}
        )

    def _tower(self, fields: list[Tree], width: int, shortcut: float) -> Tower:
        return Tower(
            layout(fields), width, with_bias=not self._paper, learn_padding=self._paper, shortcut=shortcut
        )

    def _fit_attribute(self, data: Measurements, run: Run) -> Fit:
        settings = self._settings(data.attributes[0])
        require_breadth(width=settings.width)
        held = hold_out(data, max(settings.validation, 1 / max(len(data), 2)), run.seed)
        scale = Scale.of(data.values[:, 0], data.attributes[0], self._paper)
        target = scale.forward(data.values[:, 0]).astype(np.float32)
        records = Records(data.user, data.service, target, np.ones_like(target))

        fields, inputs = {}, {}
        for side in SIDES:
            nodes = data.nodes(side)
            trained = np.bincount(getattr(data, side)[~held], minlength=len(nodes)) > 0
            fields[side] = learn_fields(nodes, trained, paper=self._paper)
            inputs[side] = encode_fields(nodes, fields[side], paper=self._paper)

        order = self._order(data, np.flatnonzero(~held), run.seed)
        size = settings.batch or min(-(-len(order) // _BATCHES_PER_EPOCH), _LARGEST_BATCH)
        batches = cut_batches(records.take(order), min(size, len(order)))

        shape = {"width": settings.width, "shortcut": settings.shortcut}
        towers = [self._tower(fields[side], settings.width, settings.shortcut) for side in SIDES]
        task = TowerTask(towers[0], towers[1], self._paper, scale.offset is not None, settings.rate)
        penalty = settings.weight_penalty * min(1, _AMPLE_RECORDS / len(order))
        settings = settings._replace(weight_penalty=penalty)
        strengths = Strengths(*(float(getattr(settings, name)) for name in Strengths._fields))
        arrays = TowerData(inputs, batches, float(len(order)), records.take(held), strengths)
        steps = len(batches.records.target)
        plan = TrainingSchedule(
            settings.epochs, checks=settings.epochs, keep_best=not self._paper, steps_per_round=steps
        )
        fit = train(task, arrays, plan, run)
        return Fit(
            {"params": task.unpack(fit.state), "fields": fields, "shape": shape, "scale": scale._asdict()},
            fit.history,
        )

    def _order(self, data: Measurements, rows: Rows, seed: int) -> Rows:
        """`rows`, shuffled once for all epochs."""
        random = np.random.default_rng(seed)
        rows = random.permutation(rows)
        if self._paper:
            return rows
        # A service's records stay together, so an epoch runs its text through the CNN about once.
        places: Rows = random.permutation(len(data.services))[data.service[rows]]
        return rows[places.argsort(kind="stable")]

    def _encode(self, towers: Tree, data: Measurements) -> list[Encoded]:
        """Every user and every service, with dropout off."""
        encoded = []
        for side in SIDES:
            fields, params = towers["fields"][side], jax.device_put(towers["params"][side])
            inputs = encode_fields(data.nodes(side), fields, paper=self._paper)
            encoded.append(
                in_chunks(partial(_apply, self._tower(fields, **towers["shape"]), params), *inputs, size=1024)
            )
        return encoded


@partial(jax.jit, static_argnums=0)
def _apply(tower: Tower, params: Tree, *inputs: jax.Array) -> Any:
    return tower.apply({"params": params}, inputs)


@partial(jax.jit, static_argnames="scaled")
def _score_pairs(encoded: list[list[Encoded]], users: Rows, services: Rows, scaled: bool) -> list[jax.Array]:
    return [tower_head(u.take(users), v.take(services), scaled=scaled) for u, v in encoded]
