"""Which users, and which services, behave alike. This is read from predictions, so every model can tell."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.cluster.vq import vq

from jqsp_jax.core.column_names import Side
from jqsp_jax.models.interface import Rows
from jqsp_jax.selection.planning.scope import Scope
from jqsp_jax.selection.ranking import Ranker

# These are tuned choices.
_ANCHORS = 12
_MOST_CLUSTERS = 32
_CLUSTERS_PER_ROOT = 1.5  # times the square root of the number of nodes
_ROUNDS = 5


class Clusters(NamedTuple):
    """The nodes of one side, in clusters.

    Attributes:
        of_node: The cluster of each node of the model; 0 for a node outside the plan.
        typical: The row of each cluster's most typical node.
    """

    of_node: Int[np.ndarray, " node"]
    typical: Int[np.ndarray, " cluster"]


def cluster_nodes(ranker: Ranker, scope: Scope, side: Side) -> Clusters:
    """Clusters the nodes of one side by their costs with the most measured nodes of the other side."""
    data = ranker.model.data
    nodes, other_ends, others = (
        (scope.users, data.service, len(data.services))
        if side == "user"
        else (scope.services, data.user, len(data.users))
    )
    anchors = np.argsort(-np.bincount(other_ends, minlength=others), kind="stable")[:_ANCHORS]
    ends = np.repeat(nodes, len(anchors)), np.tile(anchors, len(nodes))
    # Only predictions count here, since one stalled call would set a node apart from those like it.
    predicted = ranker.model.timeless().score(*(ends if side == "user" else ends[::-1]))
    cost = ranker.scaled_cost(predicted[:, ranker.position]).reshape(len(nodes), -1)
    count = min(math.ceil(_CLUSTERS_PER_ROOT * math.sqrt(len(nodes))), _MOST_CLUSTERS, len(nodes))
    cluster, typical = _k_means(cost, count)
    of_node = np.zeros(len(data.nodes(side)), int)
    of_node[nodes] = cluster
    return Clusters(of_node, nodes[typical])


def _k_means(points: Float[np.ndarray, "node anchor"], count: int) -> tuple[Rows, Rows]:
    """Each point's cluster, and the point nearest to each centre. It draws no random number."""
    # The centres start at even steps along the points' mean, so dense regions get more of them.
    steps = ((np.arange(count) + 0.5) * len(points) / count).astype(int)
    centres = points[np.argsort(points.mean(axis=1), kind="stable")[steps]]
    for _ in range(_ROUNDS):
        cluster = np.unique(vq(points, centres)[0], return_inverse=True)[1]
        centres = np.array([points[cluster == one].mean(axis=0) for one in range(cluster.max() + 1)])
    return cluster, vq(centres, points)[0]
