"""Embeddings of users and services. A pool learns none, so they are made from its predictions."""

import math

import numpy as np
from jaxtyping import Float

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.core.scale import Scale
from jqsp_jax.models.interface import Rows, Scorer
from jqsp_jax.models.pool.scaling import standardise

_ANCHORS = 24  # a tuned choice


def embed_by_predictions(
    score: Scorer, scale: Scale, data: Measurements
) -> tuple[Float[np.ndarray, "user width"], Float[np.ndarray, "service depth"]]:
    """Embeds each node as its standardised predictions with the other side's most measured nodes."""

    def embed(score_with_anchors: Scorer, n_nodes: int, own_ends: Rows, other_ends: Rows) -> np.ndarray:
        anchors = np.argsort(-np.bincount(other_ends), kind="stable")[:_ANCHORS]
        predicted = score_with_anchors(np.repeat(np.arange(n_nodes), len(anchors)), np.tile(anchors, n_nodes))
        profile = standardise(scale, predicted).reshape(n_nodes, -1)
        mean_of_measured = profile[np.unique(own_ends)].mean(axis=0)
        profile = (profile - mean_of_measured) / math.sqrt(profile.shape[1])
        # The constant column makes cosine similarity fall with distance, and not with direction alone.
        return np.column_stack([profile, np.ones(n_nodes)])

    users = embed(score, len(data.users), data.user, data.service)
    services = embed(lambda service, user: score(user, service), len(data.services), data.service, data.user)
    return users, services
