"""The presets of the two-tower model: for QoS, for ratings, and as in its paper.

No other file asks which preset is in use. Each reads the choices that it needs from a `Preset`.
"""

from dataclasses import dataclass
from typing import Literal

from jqsp_jax.core.attributes import Attribute

PresetName = Literal["default", "paper"]
Tokeniser = Literal["words", "spaces"]
"""`words` finds lower-cased runs of letters and digits. `spaces` splits at white space, and keeps case."""


@dataclass(frozen=True)
class Preset:
    """Every choice that one fit makes.

    The first group of fields are the settings of `TwoTower`, which describes them. The second group can be
    chosen only through the preset:

    Attributes:
        with_bias: Each tower also learns a bias.
        scaled_product: The dot product is divided by the square root of `width`.
        learn_padding: Texts and sets are padded with a learned embedding, and not with zeros.
        tokeniser: How a text is split into words.
        min_nodes_per_word: A word that fewer nodes use is unknown.
        standardise_ratings: Ratings are standardised, as all other attributes are.
        group_by_service: The pairs of one service stay together when the pairs are shuffled.
        cosine_decay: The learning rate warms up and then decays along a cosine. Otherwise it is constant.
        keep_best: The epoch with the lowest validation error is kept, and not the last.
    """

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

    with_bias: bool = True
    scaled_product: bool = True
    learn_padding: bool = False
    tokeniser: Tokeniser = "words"
    min_nodes_per_word: int = 2
    standardise_ratings: bool = True
    group_by_service: bool = True
    cosine_decay: bool = True
    keep_best: bool = True


# The numbers of these two were tuned on validation pairs, of WS-DREAM's response times and of MovieLens.
QOS = Preset()
# Context says little about taste, so ratings rely on the ids. For QoS that overfits sparse services.
RATINGS = Preset(epochs=40, rate=0.02, shortcut=3.0, id_penalty=0.005, id_prior=10.0, weight_penalty=5e-4)
PAPER = Preset(
    width=200,
    epochs=5,
    batch=256,
    rate=1e-4,
    id_dropout=0.0,
    category_dropout=0.0,
    id_penalty=0.0,
    weight_penalty=0.0,
    validation=0.01,
    with_bias=False,
    scaled_product=False,
    learn_padding=True,
    tokeniser="spaces",
    min_nodes_per_word=1,
    standardise_ratings=False,
    group_by_service=False,
    cosine_decay=False,
    keep_best=False,
)


def choose_preset(name: PresetName, attribute: Attribute) -> Preset:
    """Returns the preset that `name` means for this attribute."""
    if name == "paper":
        return PAPER
    return RATINGS if attribute.kind == "rating" else QOS
