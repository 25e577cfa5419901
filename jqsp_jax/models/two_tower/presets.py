"""The default settings of the two-tower model: for QoS, for ratings, and as in its paper."""

from typing import NamedTuple


class Preset(NamedTuple):
    """The value of each setting of `TwoTower` that is left at None."""

    width: int = 64
    epochs: int = 30
    batch: int | None = None
    rate: float = 0.01
    shortcut: float = 0.0
    id_dropout: float = 0.1
    category_dropout: float = 0.05
    text_dropout: float = 0.5
    id_penalty: float = 0.15
    id_prior: float = 0.0
    weight_penalty: float = 1e-4
    validation: float = 0.05


QOS = Preset()
# Context says little about taste, so ratings lean on the ids. For QoS that overfits sparse services.
RATINGS = Preset(epochs=40, rate=0.02, shortcut=3.0, id_penalty=0.005, id_prior=10.0, weight_penalty=5e-4)
PAPER = Preset(
    width=200,
    epochs=5,
    batch=256,
    rate=1e-4,
    id_dropout=0,
    category_dropout=0,
    id_penalty=0,
    weight_penalty=0,
    validation=0.01,
)
