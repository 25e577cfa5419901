"""Pure Flax modules, and the functions that turn them into a loss. This file lists the public ones."""

from jqsp_jax.nn.anfm import Anfm, BiInteraction, SelfAttention
from jqsp_jax.nn.dnm import DnmNetwork
from jqsp_jax.nn.fields import CategoryEncoder, NumberEncoder, SetEncoder, TextCnn
from jqsp_jax.nn.fusion import WeightedFusion
from jqsp_jax.nn.gates import HardConcrete, closed_share, l0_penalty
from jqsp_jax.nn.jqsp import JqspNetwork
from jqsp_jax.nn.mgcn import Combiner, Decomposer, Mgcn, NeighbourAttention
from jqsp_jax.nn.mixture import Mixture, MixtureHead
from jqsp_jax.nn.objective import Targets, draw_edges, jqsp_objective, take_targets
from jqsp_jax.nn.perceptrons import MlpDecoder, MlpEncoder
from jqsp_jax.nn.plus import PlusNetwork
from jqsp_jax.nn.shard import Shard
from jqsp_jax.nn.statistics import cell_evidence, summarise
from jqsp_jax.nn.towers import Tower, TowerField, tower_head
from jqsp_jax.nn.windows import PairConvolution

__all__ = [
    "Anfm",
    "BiInteraction",
    "CategoryEncoder",
    "Combiner",
    "Decomposer",
    "DnmNetwork",
    "HardConcrete",
    "JqspNetwork",
    "Mgcn",
    "Mixture",
    "MixtureHead",
    "MlpDecoder",
    "MlpEncoder",
    "NeighbourAttention",
    "NumberEncoder",
    "PairConvolution",
    "PlusNetwork",
    "SelfAttention",
    "SetEncoder",
    "Shard",
    "Targets",
    "TextCnn",
    "Tower",
    "TowerField",
    "WeightedFusion",
    "cell_evidence",
    "closed_share",
    "draw_edges",
    "jqsp_objective",
    "l0_penalty",
    "summarise",
    "take_targets",
    "tower_head",
]
