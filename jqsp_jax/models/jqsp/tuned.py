"""JQSP's architecture, with the settings that did best on validation pairs."""

from dataclasses import dataclass

from jqsp_jax.models.jqsp.inputs import ScaleName
from jqsp_jax.models.jqsp.predictor import Jqsp
from jqsp_jax.nn.losses import LossName, OwnLoss
from jqsp_jax.settings import Size


@dataclass(frozen=True)
class JqspTuned(Jqsp):
    """JQSP with other defaults, which were chosen on validation pairs. It has the same settings."""

    width: Size = 32
    sum_keys: bool = True
    loss: LossName | OwnLoss = "absolute"
    scale: ScaleName = "log"
