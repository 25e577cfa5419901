"""UMEAN and IMEAN, and the means that other models fall back on for a node with no measurement."""

from dataclasses import dataclass

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.models.fallback import node_means, with_cold_fallback
from jqsp_jax.models.interface import Scorer
from jqsp_jax.storage import Tree
from jqsp_jax.training.run import Fit, Run


@dataclass(frozen=True)
class NonParametric:
    """The base of predictors that train nothing, and work straight from the measurements."""

    joint = False

    def fit(self, data: Measurements, run: Run) -> Fit:
        return Fit({})

    def update(self, state: Tree, data: Measurements) -> Tree:
        return state


@dataclass(frozen=True)
class UserMean(NonParametric):
    """UMEAN: the mean of the user's values."""

    def scorer(self, state: Tree, data: Measurements) -> Scorer:
        means = node_means(data.user, data.values, len(data.users))
        return with_cold_fallback(lambda user, service: means[user], data)


@dataclass(frozen=True)
class ServiceMean(NonParametric):
    """IMEAN: the mean of the service's values."""

    def scorer(self, state: Tree, data: Measurements) -> Scorer:
        means = node_means(data.service, data.values, len(data.services))
        return with_cold_fallback(lambda user, service: means[service], data)
