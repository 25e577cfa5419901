"""The gates and attention weights of a fitted JQSP network, arranged by pair and by node."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict
from jaxtyping import Array, Float

from jqsp_jax.core.column_names import SIDES
from jqsp_jax.core.measurements import Measurements
from jqsp_jax.graph.packed_adjacency import PackedAdjacency, PackedGraph, attribute_graph
from jqsp_jax.graph.padding import in_chunks, padded
from jqsp_jax.nn.jqsp.gates import closed_share
from jqsp_jax.nn.jqsp.network import JqspNetwork
from jqsp_jax.storage import Tree


def inspect_network(network: JqspNetwork, variables: Tree, graph: PackedGraph, data: Measurements) -> Tree:
    """Runs the network on its training data, and collects what its modules sow.

    Returns:
        A dict with these keys. A key is absent if the network lacks the part that it describes.

        - `closed_gates`: the fraction of gates that are 0.
        - `fusion_weights`: a number for each attribute.
        - `attention_weights`: by attribute and then by side, `[pair, component]`; 0 where unmeasured.
        - `component_weights`: by attribute and then by side, `[node, component]`; 0 for a new node.
        - `decoder_weights`: the self-attention for each pair of `data`, `[pair, width]`.
    """
    (users, services), sown = jax.device_get(_encode_and_collect(network, variables, graph))
    found: Tree = {"closed_gates": float(closed_share(variables["params"]))}
    if "fusion/weights" in sown:
        fusion_weights = sown["fusion/weights"].tolist()
        found["fusion_weights"] = dict(zip(data.attribute_names, fusion_weights, strict=True))

    def record(key: str, attribute: int, side: str, weights: np.ndarray) -> None:
        found.setdefault(key, {}).setdefault(data.attribute_names[attribute], {})[side] = weights

    for side in SIDES:
        for attribute, weights in enumerate(sown.get(f"encoder/{side}_attention/attention", [])):
            packed = attribute_graph(graph, attribute).rows[side]
            record("attention_weights", attribute, side, _unpack(weights, packed, len(data)))
        for attribute, weights in enumerate(sown.get(f"encoder/{side}_combiner/components", [])):
            record("component_weights", attribute, side, padded(weights, len(data.nodes(side))))

    def decoder_weights(user: np.ndarray, service: np.ndarray) -> Any:
        return _decoder_weights(network, variables, users[user], services[service])

    from_decoder: Tree = in_chunks(decoder_weights, data.user, data.service)
    return found | from_decoder


def _unpack(
    weights: Float[np.ndarray, "row slot component"], packed: PackedAdjacency, n_pairs: int
) -> Float[np.ndarray, "pair component"]:
    """Moves weights from the slots of a packed adjacency to the order of the pairs."""
    by_pair = np.zeros((n_pairs, weights.shape[-1]), weights.dtype)
    without_padding = weights[: len(packed.node)]
    by_pair[packed.edge[packed.filled]] = without_padding[packed.filled]
    return by_pair


def _apply_and_collect(
    network: JqspNetwork, variables: Tree, method: str, *arguments: Any
) -> tuple[Any, dict[str, Array]]:
    """The result of one method of the network, and each value that it sowed, by its path."""
    result, collections = network.apply(variables, *arguments, method=method, mutable="intermediates")
    sown = flatten_dict(dict(collections.get("intermediates", {})), sep="/")
    return result, {path: values[0] for path, values in sown.items()}


@partial(jax.jit, static_argnums=0)
def _encode_and_collect(
    network: JqspNetwork, variables: Tree, graph: PackedGraph
) -> tuple[Any, dict[str, Array]]:
    return _apply_and_collect(network, variables, "encode", graph)


@partial(jax.jit, static_argnums=0)
def _decoder_weights(
    network: JqspNetwork, variables: Tree, users: Array, services: Array
) -> dict[str, Array]:
    """The self-attention for embeddings with one row for each pair. It is empty if there is none."""
    pairs = jnp.arange(len(users))
    _, sown = _apply_and_collect(network, variables, "decode", users, services, pairs, pairs)
    weights = sown.get("decoder/attention/attention")
    return {} if weights is None else {"decoder_weights": weights}
