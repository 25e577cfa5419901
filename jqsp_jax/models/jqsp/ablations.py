"""JQSP with one part removed. Everything else, including the training, stays as it is."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.models.interface import Scorer
from jqsp_jax.models.jqsp.predictor import Jqsp, Slot
from jqsp_jax.nn.jqsp.ablation_mlps import MlpDecoder, MlpEncoder
from jqsp_jax.settings import settings_of
from jqsp_jax.storage import Tree
from jqsp_jax.training.run import Fit, Run


@dataclass(frozen=True)
class MlpAnfm(Jqsp):
    """Perceptrons in place of the graph convolution."""

    encoder: Slot = MlpEncoder


@dataclass(frozen=True)
class MgcnMlp(Jqsp):
    """A perceptron in place of the factorisation machine."""

    decoder: Slot = MlpDecoder


@dataclass(frozen=True)
class NoL0(Jqsp):
    """No penalty on open gates. The gates and their noise stay."""

    l0: float = 0.0


@dataclass(frozen=True)
class NoAttention(Jqsp):
    """Uniform weights in place of the decoder's self-attention."""

    self_attention: bool = False


@dataclass(frozen=True)
class SingleMgcn(Jqsp):
    """A separate model for each attribute, so that nothing is fused or shared."""

    joint = False

    def fit(self, data: Measurements, run: Run) -> Fit:
        """Fits the models in turn. Their histories are averaged, as the joint loss averages attributes."""
        names = data.attribute_names
        fits = [self._single.fit(data.select(name), run.part(a, len(names))) for a, name in enumerate(names)]
        history = [
            {key: float(np.mean([entry[key] for entry in entries])) for key in entries[0]}
            for entries in zip(*(fit.history for fit in fits), strict=True)
        ]
        return Fit({"models": [fit.state for fit in fits]}, history)

    def scorer(self, state: Tree, data: Measurements) -> Scorer:
        scorers = [self._single.scorer(*part) for part in _parts(state, data)]
        return lambda user, service: np.hstack([score(user, service) for score in scorers])

    def vectors(
        self, state: Tree, data: Measurements
    ) -> tuple[Float[np.ndarray, "user width"], Float[np.ndarray, "service width"]]:
        """The models' vectors, side by side."""
        users, services = zip(*(self._single.vectors(*part) for part in _parts(state, data)), strict=True)
        return np.hstack(users), np.hstack(services)

    def inspect(self, state: Tree, data: Measurements) -> Tree:
        """The share of closed gates, and under "models" what each attribute's own model shows."""
        found = [self._single.inspect(*part) for part in _parts(state, data)]
        closed = float(np.mean([part["closed_gates"] for part in found]))
        return {"closed_gates": closed, "models": dict(zip(data.attribute_names, found, strict=True))}

    @property
    def _single(self) -> Jqsp:
        return Jqsp(**settings_of(self))


def _parts(state: Tree, data: Measurements) -> Iterator[tuple[Tree, Measurements]]:
    return zip(state["models"], (data.select([name]) for name in data.attribute_names), strict=True)
