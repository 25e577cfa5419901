"""What a fitted JQSP network attends to, arranged by pair and by node."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import jraph
import numpy as np
from flax.traverse_util import flatten_dict
from jaxtyping import Array, Float

from jqsp_jax.core.measurements import Measurements
from jqsp_jax.graph.build import padded
from jqsp_jax.graph.packed_adjacency import Rows, attribute_graph
from jqsp_jax.graph.padding import in_chunks
from jqsp_jax.nn.jqsp.gates import closed_share
from jqsp_jax.nn.jqsp.network import JqspNetwork
from jqsp_jax.storage import Tree


def inspect_network(
    network: JqspNetwork, variables: Tree, graph: jraph.GraphsTuple, data: Measurements
) -> Tree:
    """The learned quantities by name. A key is absent if the network lacks the part that it describes.

    closed_gates: The share of gates that are 0.
    fusion_weights: A number for each attribute.
    attention_weights: By attribute, then by side: `[pair of data, component]`; 0 where unmeasured.
    component_weights: By attribute, then by side: `[node, component]`; 0 for a newcomer.
    decoder_weights: The self-attention for each pair of `data`: `[pair, width]`.
    """
    (users, services), sown = jax.device_get(_encode(network, variables, graph))
    found: Tree = {"closed_gates": float(closed_share(variables["params"]))}
    if "fusion/weights" in sown:
        found["fusion_weights"] = dict(
            zip(data.attribute_names, sown["fusion/weights"].tolist(), strict=True)
        )
    counts = {"user": len(data.users), "service": len(data.services)}
    for side, count in counts.items():
        for a, weights in enumerate(sown.get(f"encoder/{side}_attention/attention", [])):
            by_side = found.setdefault("attention_weights", {}).setdefault(data.attribute_names[a], {})
            by_side[side] = _by_pair(weights, attribute_graph(graph, a).globals[side], len(data))
        for a, weights in enumerate(sown.get(f"encoder/{side}_combiner/components", [])):
            by_side = found.setdefault("component_weights", {}).setdefault(data.attribute_names[a], {})
            by_side[side] = padded(weights, count)
    decoded: Tree = in_chunks(
        lambda u, s: _decode(network, variables, users[u], services[s]), data.user, data.service
    )
    return found | decoded


def _by_pair(
    weights: Float[np.ndarray, "row slot component"], rows: Rows, pairs: int
) -> Float[np.ndarray, "pair component"]:
    result = np.zeros((pairs, weights.shape[-1]), weights.dtype)
    result[rows.edge[rows.filled]] = weights[: len(rows.node)][rows.filled]
    return result


def _sown(
    network: JqspNetwork, variables: Tree, method: str, *arguments: Any
) -> tuple[Any, dict[str, Array]]:
    result, collections = network.apply(variables, *arguments, method=method, mutable="intermediates")
    sown = flatten_dict(dict(collections.get("intermediates", {})), sep="/")
    return result, {path: values[0] for path, values in sown.items()}


@partial(jax.jit, static_argnums=0)
def _encode(network: JqspNetwork, variables: Tree, graph: jraph.GraphsTuple) -> tuple[Any, dict[str, Array]]:
    return _sown(network, variables, "encode", graph)


@partial(jax.jit, static_argnums=0)
def _decode(network: JqspNetwork, variables: Tree, users: Array, services: Array) -> dict[str, Array]:
    pairs = jnp.arange(len(users))
    weights = _sown(network, variables, "decode", users, services, pairs, pairs)[1].get(
        "decoder/attention/attention"
    )
    return {} if weights is None else {"decoder_weights": weights}
