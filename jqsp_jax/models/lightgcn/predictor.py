"""LightGCN's settings and its fit.

The state holds the final embeddings, in the layout of `jqsp_jax.models.baselines.dot_products`. So a
prediction needs neither the graph nor the network.
"""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import jax
import jax.numpy as jnp
import jraph
import numpy as np
from annotated_types import Gt
from jaxtyping import Array, Float

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.graph import build_graph
from jqsp_jax.models.baselines.dot_products import DotProducts, stacked
from jqsp_jax.models.lightgcn.task import GraphInputs, LightGcnTask
from jqsp_jax.models.minibatch.task import prepare
from jqsp_jax.models.separately import fit_separately
from jqsp_jax.nn.lightgcn.network import LightGcnNetwork
from jqsp_jax.nn.losses import LossName
from jqsp_jax.settings import Count, Fraction, NonNegative, Positive, Size
from jqsp_jax.storage import Tree
from jqsp_jax.training.limits import require_depth, require_width
from jqsp_jax.training.loop import train
from jqsp_jax.training.run import Fit, Run
from jqsp_jax.training.schedule import TrainingSchedule


@dataclass(frozen=True)
class LightGcn(DotProducts):
    """Predicts each attribute on its own, from embeddings that are smoothed over the measured pairs.

    Attributes:
        width: The embedding dimension.
        layers: The number of graph convolutions. With 0, this is matrix factorisation.
        loss: The error that training minimises, on values divided by their attribute's mean.
        penalty: The weight of the L2 penalty on each pair's two embeddings, before any convolution.
        rate: Adam's learning rate, which decays to 0 along a cosine.
        steps: The number of gradient steps. Each uses all training pairs.
        validation: The fraction of the pairs that is held out to choose the step.
    """

    width: Size = 32
    layers: Count = 2
    loss: LossName = "absolute"
    penalty: NonNegative = 0.01
    rate: Positive = 0.1
    steps: Size = 200
    validation: Annotated[Fraction, Gt(0)] = 0.05

    def fit(self, data: Measurements, run: Run) -> Fit:
        """Trains a network for each attribute, and keeps its embeddings of the best validation."""
        require_depth(self.layers, "layers")
        require_width(width=self.width)
        states, history = fit_separately(self._fit_attribute, data, run)
        return Fit(stacked(states, data, clip=True), history)

    def _fit_attribute(self, data: Measurements, run: Run) -> Fit:
        pairs, scale = prepare(data, self.validation, run.seed, lambda kept: GraphInputs(build_graph(kept)))
        graph = pairs.inputs.graph
        network = LightGcnNetwork(int(graph.n_node.sum()), self.width, self.layers)
        task = LightGcnTask(
            network, len(pairs.training.user), self.loss, self.rate, cosine_decay=True, penalty=self.penalty
        )
        fit = train(task, pairs, TrainingSchedule(self.steps), run)
        vectors = np.sqrt(scale.unit) * np.asarray(_encode(network, fit.state, graph))
        sides = {"users": vectors[graph.nodes["is_user"]], "services": vectors[graph.nodes["is_service"]]}
        return Fit(sides, fit.history)


@partial(jax.jit, static_argnames="network")
def _encode(
    network: LightGcnNetwork, variables: Tree, graph: jraph.GraphsTuple
) -> Float[Array, "node width"]:
    return jnp.asarray(network.apply(variables, graph, method="encode"))
