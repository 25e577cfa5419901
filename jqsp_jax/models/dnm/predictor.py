"""DNM (Wu et al., 2018): a multi-task network over ids and location, the paper's strongest baseline."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jqsp_jax.core.fields import Role
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.nodes import Nodes
from jqsp_jax.core.splits import hold_out
from jqsp_jax.errors import InputError
from jqsp_jax.graph.build import padded, padded_size
from jqsp_jax.graph.padding import in_chunks
from jqsp_jax.models.interface import Rows, Scorer, Values
from jqsp_jax.nn.dnm.network import DnmNetwork
from jqsp_jax.nn.shard import ONE_DEVICE, Shard
from jqsp_jax.settings import require
from jqsp_jax.storage import Tree
from jqsp_jax.training.limits import require_breadth
from jqsp_jax.training.loop import TrainingSchedule, train
from jqsp_jax.training.run import Fit, Run
from jqsp_jax.training.schedule import cosine

_ROLES: dict[str, tuple[Role, ...]] = {
    "user": ("country", "system", "subnet"),
    "service": ("country", "system", "subnet", "ip"),
}
_BATCH = 512
_FEWEST_STEPS = 4  # in an epoch, so that a small table still gets enough of them
_MOST_STEPS = 200  # since each one goes through every embedding
Vocabulary = dict[str, list[str]]
_Targets = Float[Array | np.ndarray, "pair attribute"]


class _Pairs(NamedTuple):
    user: Int[Array | np.ndarray, " pair"]
    service: Int[Array | np.ndarray, " pair"]
    target: _Targets


class _Data(NamedTuple):
    users: Int[Array | np.ndarray, "user user_field"]
    services: Int[Array | np.ndarray, "service service_field"]
    training: _Pairs
    validation: _Pairs
    unpadded: int  # how many of the training pairs are real


@dataclass(frozen=True)
class Dnm:
    """DNM. Its fields are the id, country, AS, subnet and position, and a service's IP address.

    The authors' own schedule is `batch=256, epochs=200, decay=False`.

    Attributes:
        width, shared, head: The widths of the embeddings, the shared layer and each head's layer.
        dropout: The share of the interaction that each step drops.
        loss: The error that training minimises, on values divided by their attribute's mean.
        rate: Adagrad's learning rate.
        decay: Lower the rate to 0 along a cosine.
        batch: The pairs in a step. By default 512, or more where an epoch would take over 200 steps.
        epochs: The passes over all pairs.
        validation: The share of pairs held out to choose the epoch.
    """

    width: int = 64
    shared: int = 128
    head: int = 64
    dropout: float = 0.2
    loss: Literal["absolute", "squared"] = "absolute"
    rate: float = 0.05
    decay: bool = True
    batch: int | None = None
    epochs: int = 60
    validation: float = 0.05
    uses_context = True

    def __post_init__(self) -> None:
        require(
            self,
            positive="width shared head rate batch epochs validation",
            share="dropout validation",
            size="width shared head epochs",
        )

    def fit(self, data: Measurements, run: Run) -> Fit:
        require_breadth(width=self.width, shared=self.shared, head=self.head)
        held = hold_out(data, self.validation, run.seed)
        state: Tree = {
            "vocabulary": {
                "user": _vocabulary(data.users, "user"),
                "service": _vocabulary(data.services, "service"),
            },
            "scale": np.where((mean := np.nanmean(data.values, axis=0)) > 0, mean, 1.0),
            "range": np.stack([np.nanmin(data.values, axis=0), np.nanmax(data.values, axis=0)]),
        }
        training, validation = (_pairs(data.take(rows), state["scale"]) for rows in (~held, held))
        size = len(training.user)
        batch = self.batch or _BATCH * math.ceil(size / (_BATCH * _MOST_STEPS))
        task = _Task(self, self._network(state), min(batch, size // _FEWEST_STEPS))
        arrays = _Data(*_all_codes(state, data), training, validation, int((~held).sum()))
        if task.batch % run.devices:
            raise InputError(
                f"a batch of {task.batch} does not divide among {run.devices} devices; set `batch`"
            )
        plan = TrainingSchedule(self.epochs, checks=self.epochs, steps_per_round=size // task.batch)
        fitted = train(task, arrays, plan, run)
        return Fit(state | {"variables": fitted.state}, fitted.history)

    def scorer(self, state: Tree, data: Measurements) -> Scorer:
        users, services = _all_codes(state, data)
        apply = partial(_apply, self._network(state), jax.device_put(state["variables"]))

        def score(user: Rows, service: Rows) -> Values:
            predicted: Values = in_chunks(apply, users[user], services[service]) * state["scale"]
            return predicted.clip(*state["range"])

        return score

    def _network(self, state: Tree) -> DnmNetwork:
        users, services = (
            sum(len(values) + 1 for values in state["vocabulary"][side].values()) for side in _ROLES
        )
        return DnmNetwork(users, services, len(state["scale"]), self.width, self.shared, self.head)


@dataclass(frozen=True)
class _Task:
    settings: Dnm
    network: DnmNetwork
    batch: int

    def initialise(self, key: PRNGKeyArray, data: _Data) -> Tree:
        return dict(self.network.init(key, data.users[:1], data.services[:1]))

    def sample(self, key: PRNGKeyArray, data: _Data, shard: Shard) -> tuple[_Data, Int[Array, "step batch"]]:
        size = len(data.training.user)
        # Padding would distort batch norm, so its places go to real pairs drawn at random.
        order_key, spare_key = jax.random.split(key)
        order = jax.random.permutation(order_key, size)
        order = jnp.where(
            order < data.unpadded, order, jax.random.randint(spare_key, (size,), 0, data.unpadded)
        )
        return data, order[: size - size % self.batch].reshape(-1, self.batch)

    def loss(
        self, variables: Tree, data: _Data, rows: Int[Array, " batch"], key: PRNGKeyArray, shard: Shard
    ) -> tuple[Float[Array, ""], Tree]:
        keep = 1 - self.settings.dropout
        dropout = jax.random.bernoulli(key, keep, (len(rows), self.network.width)) / keep
        rows, dropout = shard.take((rows, dropout))
        user, service, target = (column[rows] for column in data.training)
        predicted, mutable = replace(self.network, axis=shard.axis).apply(
            variables, data.users[user], data.services[service], dropout, mutable=["batch_stats"]
        )
        return self._error(predicted, target, shard), dict(mutable)

    def validate(self, variables: Tree, data: _Data) -> Float[Array, ""]:
        user, service, target = data.validation
        predicted = _apply(self.network, variables, data.users[user], data.services[service])
        return self._error(predicted, target, ONE_DEVICE)

    def optimiser(self, steps: Int[Array, ""]) -> optax.GradientTransformation:
        schedule = cosine(self.settings.rate, steps, floor=0.0 if self.settings.decay else 1.0)
        # The authors start the accumulator at 1e-8 under a summed loss, and ours is a mean.
        return optax.adagrad(schedule, initial_accumulator_value=1e-8 / self.batch**2, eps=0.0)

    def _error(self, predicted: _Targets, target: _Targets, shard: Shard) -> Float[Array, ""]:
        measured = ~jnp.isnan(target)
        error = jnp.abs(predicted - jnp.nan_to_num(target)) ** (2 if self.settings.loss == "squared" else 1)
        total, count = shard.sum((error.sum(where=measured), measured.sum()))
        return total / count


@partial(jax.jit, static_argnums=0)
def _apply(
    network: DnmNetwork,
    variables: Tree,
    user: Int[Array, "pair user_field"],
    service: Int[Array, "pair service_field"],
) -> Float[Array, "pair attribute"]:
    return jnp.asarray(network.apply(variables, user, service))


def _pairs(data: Measurements, scale: Float[np.ndarray, " attribute"]) -> _Pairs:
    size, target = padded_size(len(data)), (data.values / scale).astype(np.float32)
    return _Pairs(padded(data.user, size), padded(data.service, size), padded(target, size, np.nan))


def _fields(nodes: Nodes, side: str) -> dict[str, "pd.Series[str]"]:
    places = [None if np.isnan(place).any() else f"{place[0]} {place[1]}" for place in nodes.position()]
    roles = {str(role): column for role in _ROLES[side] if (column := nodes.role(role)) is not None}
    return {"id": pd.Series(nodes.ids), **roles, "position": pd.Series(places, dtype="str")}


def _vocabulary(nodes: Nodes, side: str) -> Vocabulary:
    fields = _fields(nodes, side)
    return {name: list(column.dropna().unique()) for name, column in fields.items() if column.notna().any()}


def _codes(nodes: Nodes, side: str, vocabulary: Vocabulary) -> Int[np.ndarray, "node field"]:
    """Each field's range of codes begins with one for a blank or new value."""
    fields, codes, first = _fields(nodes, side), [], 0
    for name, values in vocabulary.items():
        codes.append(first + 1 + pd.Index(values).get_indexer(pd.Index(fields[name])))
        first += len(values) + 1
    return np.stack(codes, axis=1).astype(np.int32)


def _all_codes(state: Tree, data: Measurements) -> tuple[np.ndarray, np.ndarray]:
    users, services = state["vocabulary"]["user"], state["vocabulary"]["service"]
    return _codes(data.users, "user", users), _codes(data.services, "service", services)
