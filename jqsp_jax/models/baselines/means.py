"""UMEAN and IMEAN: the mean of the user's values, and the mean of the service's."""

from dataclasses import dataclass

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.models.baselines.non_parametric import NonParametric
from jqsp_jax.models.fallback import node_means, with_cold_fallback
from jqsp_jax.models.interface import Scorer
from jqsp_jax.storage import Tree


@dataclass(frozen=True)
class UserMean(NonParametric):
    """UMEAN: predicts the mean of the user's values."""

    def scorer(self, state: Tree, data: Measurements) -> Scorer:
        """Returns the function that predicts pairs."""
        means = node_means(data.user, data.values, len(data.users))
        return with_cold_fallback(lambda user, service: means[user], data)


@dataclass(frozen=True)
class ServiceMean(NonParametric):
    """IMEAN: predicts the mean of the service's values. The I stands for "item"."""

    def scorer(self, state: Tree, data: Measurements) -> Scorer:
        """Returns the function that predicts pairs."""
        means = node_means(data.service, data.values, len(data.services))
        return with_cold_fallback(lambda user, service: means[service], data)
