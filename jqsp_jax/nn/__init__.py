"""Pure Flax modules, and the functions that turn them into a loss. This file lists the public ones.

Each model has a folder with the same name as in `jqsp_jax.models`.

- `jqsp_plus/`: the network of the default model.
- `gp/` and `coordinates/`: a Gaussian process and network coordinates, which the default model also uses.
- `jqsp/`: the model of the paper.
- `two_tower/`: embeddings from the descriptions of users and services.
- `dnm/`, `ldcf/` and `lightgcn/`: the neural baselines.
- `mixture.py`: the distribution that those models predict.
- `shard.py`: how a network divides its work among devices.

Nothing here knows about ids, units or files. Inputs are row numbers and scaled values.
"""

from jqsp_jax.nn.coordinates.network import NetworkCoordinates
from jqsp_jax.nn.dnm.network import DnmNetwork
from jqsp_jax.nn.gp.kernel import KernelPairs, NodeContext, PairKernel
from jqsp_jax.nn.jqsp.ablation_mlps import MlpDecoder, MlpEncoder
from jqsp_jax.nn.jqsp.anfm import Anfm, BiInteraction, SelfAttention
from jqsp_jax.nn.jqsp.fusion import WeightedFusion
from jqsp_jax.nn.jqsp.gates import HardConcrete, closed_share, l0_penalty
from jqsp_jax.nn.jqsp.loss import Targets, draw_edges, jqsp_objective, take_targets
from jqsp_jax.nn.jqsp.mgcn import Combiner, Decomposer, Mgcn, NeighbourAttention
from jqsp_jax.nn.jqsp.network import JqspNetwork
from jqsp_jax.nn.jqsp_plus.cell_features import cell_evidence
from jqsp_jax.nn.jqsp_plus.constants import PlusConstants
from jqsp_jax.nn.jqsp_plus.head import MixtureHead
from jqsp_jax.nn.jqsp_plus.neighbour_attention import PairConvolution
from jqsp_jax.nn.jqsp_plus.network import PlusNetwork
from jqsp_jax.nn.jqsp_plus.node_features import summarise
from jqsp_jax.nn.ldcf.network import LdcfNetwork
from jqsp_jax.nn.lightgcn.network import LightGcnNetwork
from jqsp_jax.nn.mixture import Mixture
from jqsp_jax.nn.shard import Shard
from jqsp_jax.nn.two_tower.feature_encoders import CategoryEncoder, NumberEncoder, SetEncoder, TextCnn
from jqsp_jax.nn.two_tower.network import Tower, TowerField, TowerOutput, tower_head

__all__ = [
    "Anfm",
    "BiInteraction",
    "CategoryEncoder",
    "Combiner",
    "Decomposer",
    "DnmNetwork",
    "HardConcrete",
    "JqspNetwork",
    "KernelPairs",
    "LdcfNetwork",
    "LightGcnNetwork",
    "Mgcn",
    "Mixture",
    "MixtureHead",
    "MlpDecoder",
    "MlpEncoder",
    "NeighbourAttention",
    "NetworkCoordinates",
    "NodeContext",
    "NumberEncoder",
    "PairConvolution",
    "PairKernel",
    "PlusConstants",
    "PlusNetwork",
    "SelfAttention",
    "SetEncoder",
    "Shard",
    "Targets",
    "TextCnn",
    "Tower",
    "TowerField",
    "TowerOutput",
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
