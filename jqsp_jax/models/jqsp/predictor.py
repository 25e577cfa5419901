"""JQSP, as published by Liu, Ding, Kang, Cao and Xiao (2022), doi:10.11959/j.issn.1000-436x.2022107."""

import math
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Array, Float

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.splits import hold_out
from jqsp_jax.errors import InputError
from jqsp_jax.graph.build import build_graph, padded
from jqsp_jax.graph.packed_adjacency import with_rows
from jqsp_jax.graph.padding import in_chunks
from jqsp_jax.models.fallback import with_cold_fallback
from jqsp_jax.models.interface import Rows, Scorer, Values
from jqsp_jax.models.jqsp.inspection import inspect_network
from jqsp_jax.models.jqsp.task import JqspData, JqspTask
from jqsp_jax.nn.jqsp.anfm import Anfm
from jqsp_jax.nn.jqsp.fusion import WeightedFusion
from jqsp_jax.nn.jqsp.loss import take_targets
from jqsp_jax.nn.jqsp.mgcn import Mgcn
from jqsp_jax.nn.jqsp.network import JqspNetwork
from jqsp_jax.settings import require, settings_of
from jqsp_jax.storage import Tree
from jqsp_jax.training.limits import require_breadth, require_depth
from jqsp_jax.training.loop import TrainingSchedule, train
from jqsp_jax.training.run import Fit, Run

Slot = type[nn.Module] | nn.Module
_EDGES_AT_FULL_RATE = 160
_MOST_HARM = 1.2
_SLOTS = ("encoder", "fusion", "decoder")


@dataclass(frozen=True)
class Jqsp:
    """Embeds users and services by graph convolution, and predicts all attributes of a pair at once.

    Attributes:
        components: How many components each encoder splits a node into.
        width: The width of a node's vector, and of the decoder's interaction layer.
        attention_width: The width of the decoder's self-attention.
        hidden: The widths of the decoder's dense layers.
        self_attention: Whether the decoder's attention weights are learned, or uniform.
        sum_keys: Let a node's own features into its vector, as MCCF does and the paper does not.
        l0: The weight of the penalty on open gates.
        dropout: The share of each node's vector that training drops.
        rate, gate_rate: Adam's peak rate for the weights, and its constant rate for the gates.
        feature_rate: The peak rate for the encoder's first layer. Its inputs, the scaled values, are mostly
            near 0, so its weights have further to go. It is lowered for a side with many edges per node.
        steps: The length of training. By default it grows with the number of pairs.
        folds: Each step hides one pair in this many, and predicts those from the rest.
        validation: The share of pairs held out to choose the weights to keep.
        encoder, fusion, decoder: Flax modules, called as `JqspNetwork` describes. An instance is used as it
            is. A class gets each of its fields that is named like a setting, or `outputs` for the number
            of attributes.
    """

    components: int = 3
    width: int = 64
    attention_width: int = 32
    hidden: tuple[int, ...] = (64, 32)
    self_attention: bool = True
    sum_keys: bool = False
    l0: float = 1e-3
    dropout: float = 0.1
    rate: float = 1e-2
    gate_rate: float = 5e-2
    steps: int | None = None
    folds: int = 5
    validation: float = 0.05
    encoder: Slot = Mgcn
    fusion: Slot = WeightedFusion
    decoder: Slot = Anfm
    feature_rate: float = 5e-2

    def __post_init__(self) -> None:
        positive = "components width attention_width hidden rate feature_rate gate_rate steps validation"
        require(self, positive=positive, non_negative="l0", share="dropout validation")
        require(self, size="components width attention_width hidden steps folds")
        if self.folds < 2:
            raise InputError(f"setting folds cannot be {self.folds}: it must be 2 or more")
        for name in _SLOTS:
            part = getattr(self, name)
            if not issubclass(part if isinstance(part, type) else type(part), nn.Module):
                raise InputError(f"setting {name} cannot be {part!r}: it takes a flax.linen module")

    def network(self, attributes: int) -> JqspNetwork:
        """The Flax module that these settings describe, for this many attributes."""
        offered = settings_of(self) | {"outputs": attributes}

        def build(part: Any) -> Any:
            if not isinstance(part, type):
                return part
            return part(
                **{field.name: offered[field.name] for field in fields(part) if field.name in offered}
            )

        return JqspNetwork(build(self.encoder), build(self.fusion), build(self.decoder), self.dropout)

    def task(self, data: Measurements) -> JqspTask:
        """The initialiser, sampler, loss and optimiser that `fit` hands to the training loop."""
        # Adam moves a node's weights together, so its features move in proportion to its edges, and the
        # decoder's products of them can blow up. Whole divisors let splits of one density share programs.
        values = np.count_nonzero(~np.isnan(data.values), axis=0).max()
        user, service = (
            self.feature_rate / math.ceil(values / len(nodes) / _EDGES_AT_FULL_RATE)
            for nodes in (data.users, data.services)
        )
        return JqspTask(
            self.network(len(data.attributes)), self.rate, (user, service), self.gate_rate, self.folds
        )

    def prepare(self, data: Measurements, seed: int) -> JqspData:
        """What the task trains on: the graph of min-max scaled values, with its validation edges."""
        graph = _graph(_extent(data), data)
        edges, held_out = len(graph.senders), np.flatnonzero(hold_out(data, self.validation, seed))
        # The room follows the padded graph, so that splits of one density share their programs.
        return JqspData(graph, padded(held_out, int(self.validation * edges) + 1, edges), self.l0)

    def fit(self, data: Measurements, run: Run) -> Fit:
        require_depth(len(self.hidden), "hidden")
        require_breadth(
            width=self.width, attention_width=self.attention_width, hidden=max(self.hidden, default=0)
        )
        plan = TrainingSchedule(self.steps or _default_steps(len(data)), checks=10, averaging=0.95)
        prepared = self.prepare(data, run.seed)
        trained = train(self.task(data), prepared, plan, run)
        state = _extent(data) | {"variables": trained.state}
        validated = min(entry["validation"] for entry in trained.history)
        held_out = np.asarray(prepared.validation[prepared.validation < len(data)])
        # Training never saw these edges. One of them can capture the attention of all its node's
        # neighbours, and then the model must go on without them.
        if self._error(state, data, held_out) > _MOST_HARM * validated:
            state["withheld"] = held_out
        return Fit(state, trained.history)

    def scorer(self, state: Tree, data: Measurements) -> Scorer:
        network, variables = self.network(len(data.attributes)), jax.device_put(state["variables"])
        users, services = self.vectors(state, data)

        def decode(user: Rows, service: Rows) -> Any:
            return _decode(network, variables, users[user], services[service])

        def score(user: Rows, service: Rows) -> Values:
            scaled = np.clip(in_chunks(decode, user, service), 0, 1)
            values: Values = state["low"] + scaled * (state["high"] - state["low"])
            return values

        return with_cold_fallback(score, data)

    def vectors(
        self, state: Tree, data: Measurements
    ) -> tuple[Float[np.ndarray, "user width"], Float[np.ndarray, "service width"]]:
        """The fused vectors. A newcomer's is zero."""
        users, services = _encode(self.network(len(data.attributes)), state["variables"], _graph(state, data))
        return padded(np.asarray(users), len(data.users)), padded(np.asarray(services), len(data.services))

    def inspect(self, state: Tree, data: Measurements) -> Tree:
        """The share of closed gates, and the weights of fusion, components, neighbours and the decoder."""
        return inspect_network(
            self.network(len(data.attributes)), state["variables"], _graph(state, data), data
        )

    def _error(self, state: Tree, data: Measurements, pairs: Rows) -> float:
        """As the task's validation error, but with these pairs in the graph."""
        predicted = self.scorer(state, data)(data.user[pairs], data.service[pairs])
        return float(np.nanmean(np.abs(predicted - data.values[pairs]) / _span(state)))


def _default_steps(pairs: int) -> int:
    return int(np.clip(10 * pairs**0.5, 600, 2200))


def _extent(data: Measurements) -> Tree:
    low, high = np.nanmin(data.values, axis=0), np.nanmax(data.values, axis=0)
    return {"low": low, "high": high, "users": len(data.users), "services": len(data.services)}


def _span(state: Tree) -> Float[np.ndarray, " attribute"]:
    return np.where(state["high"] > state["low"], state["high"] - state["low"], 1)


def _graph(state: Tree, data: Measurements) -> jraph.GraphsTuple:
    """The graph of min-max scaled values. It leaves out newcomers, for whom the weights have no row."""
    graph = build_graph(data, (data.values - state["low"]) / _span(state))
    nodes = {side: {"measured": node["measured"][: state[f"{side}s"]]} for side, node in graph.nodes.items()}
    senders = np.minimum(graph.senders, state["users"] - 1)
    receivers = np.minimum(graph.receivers, state["services"] - 1)
    graph = with_rows(graph._replace(nodes=nodes, senders=senders, receivers=receivers))
    return take_targets(graph, state["withheld"])[0] if "withheld" in state else graph


@partial(jax.jit, static_argnums=0)
def _encode(network: JqspNetwork, variables: Tree, graph: jraph.GraphsTuple) -> Any:
    return network.apply(variables, graph, method="encode")


@partial(jax.jit, static_argnums=0)
def _decode(network: JqspNetwork, variables: Tree, users: Array, services: Array) -> Any:
    pairs = jnp.arange(len(users))
    return network.apply(variables, users, services, pairs, pairs, method="decode")
