"""JQSP with one part removed. Everything else, including the training, stays as it is."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.models.interface import Scorer
from jqsp_jax.models.jqsp.predictor import Jqsp, ModuleOrClass
from jqsp_jax.models.separately import fit_separately
from jqsp_jax.nn.jqsp.ablation_mlps import MlpDecoder, MlpEncoder
from jqsp_jax.settings import NonNegative, settings_of
from jqsp_jax.storage import Tree
from jqsp_jax.training.run import Fit, Run


@dataclass(frozen=True)
class MlpAnfm(Jqsp):
    """MLP-ANFM: a multilayer perceptron replaces the graph convolution."""

    encoder: ModuleOrClass = MlpEncoder


@dataclass(frozen=True)
class MgcnMlp(Jqsp):
    """MGCN-MLP: a multilayer perceptron replaces the factorisation machine."""

    decoder: ModuleOrClass = MlpDecoder


@dataclass(frozen=True)
class NoL0(Jqsp):
    """JQSP with no penalty on open gates. The gates and their noise stay."""

    l0: NonNegative = 0.0


@dataclass(frozen=True)
class NoAttention(Jqsp):
    """JQSP with uniform weights in place of the decoder's self-attention."""

    self_attention: bool = False


@dataclass(frozen=True)
class SingleMgcn(Jqsp):
    """Single-MGCN: a separate model for each attribute, so that nothing is fused or shared."""

    joint = False

    def fit(self, data: Measurements, run: Run) -> Fit:
        """Fits the models in turn. Each trains for as long as its own validation error falls."""
        states, history = fit_separately(self._single_model.fit, data, run)
        return Fit({"models": states}, history)

    def scorer(self, state: Tree, data: Measurements) -> Scorer:
        """Predicts each attribute with its own model."""
        scorers = [self._single_model.scorer(*part) for part in _by_attribute(state, data)]
        return lambda user, service: np.hstack([score(user, service) for score in scorers])

    def vectors(
        self, state: Tree, data: Measurements
    ) -> tuple[Float[np.ndarray, "user width"], Float[np.ndarray, "service width"]]:
        """The embeddings of the attributes' models, concatenated."""
        users, services = zip(
            *(self._single_model.vectors(*part) for part in _by_attribute(state, data)), strict=True
        )
        return np.hstack(users), np.hstack(services)

    def inspect(self, state: Tree, data: Measurements) -> Tree:
        """The fraction of closed gates, and under "models" what each attribute's own model shows."""
        found = [self._single_model.inspect(*part) for part in _by_attribute(state, data)]
        closed = float(np.mean([part["closed_gates"] for part in found]))
        return {"closed_gates": closed, "models": dict(zip(data.attribute_names, found, strict=True))}

    @property
    def _single_model(self) -> Jqsp:
        """The model for one attribute."""
        return Jqsp(**settings_of(self))


def _by_attribute(state: Tree, data: Measurements) -> Iterator[tuple[Tree, Measurements]]:
    """The state and the measurements of each attribute's model."""
    return zip(state["models"], (data.select([name]) for name in data.attribute_names), strict=True)
