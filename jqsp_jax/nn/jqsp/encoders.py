"""What an encoder gets and what it returns. This is the contract for encoders of your own.

An encoder embeds the nodes of one attribute's graph, and returns `[node, width]`. It gets the arguments that
its `__call__` names:

    graph    its first argument: a `jraph.GraphsTuple` with only the visible edges, in both directions
    packed   the `PackedGraph`, in which hidden edges are only masked; it may be first, in place of `graph`
    train    whether this is a training step
    shard    this device's part of the work
"""

import inspect
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jqsp_jax.core.column_names import SIDES
from jqsp_jax.errors import InputError
from jqsp_jax.graph.messages import both_directions, only_visible
from jqsp_jax.graph.packed_adjacency import PackedGraph
from jqsp_jax.nn.shard import Shard

_UPGRADE = (
    "Users and services share one numbering: the users, then the services, then a padding node. An encoder "
    'returns one array with a row for each of these nodes. See "Upgrading an encoder" in docs/graph.md.'
)


def run_encoder(
    encoder: nn.Module, packed: PackedGraph, *, train: bool, shard: Shard
) -> Float[Array, "node width"]:
    """Calls an encoder on one attribute's graph, with the arguments that it names, and checks its result."""
    parameters = inspect.signature(encoder.__call__).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    options: dict[str, Any] = {"train": train, "shard": shard}
    options = {name: value for name, value in options.items() if takes_any or name in parameters}
    if "packed" in parameters:
        options["packed"] = packed
    wants_graph = next(iter(parameters), None) != "packed"
    graph = [both_directions(only_visible(packed.plain))] if wants_graph else []

    name = type(encoder).__name__
    try:
        embeddings: Array = encoder(*graph, **options)
    except KeyError as error:
        if error.args and error.args[0] in SIDES:
            raise InputError(
                f"the encoder {name} looks for {error}, which the graph lacks. {_UPGRADE}"
            ) from error
        raise
    n_nodes = len(packed.plain.nodes["is_user"])
    shape = getattr(embeddings, "shape", None)
    if shape is None or len(shape) != 2 or shape[0] != n_nodes:
        found = f"a {type(embeddings).__name__}" if shape is None else f"the shape {shape}"
        raise InputError(f"the encoder {name} returned {found}, not [{n_nodes}, width]. {_UPGRADE}")
    return embeddings


def require_packed(graph: object) -> None:
    """Refuses a graph that lacks its adjacency lists."""
    if not isinstance(graph, PackedGraph):
        raise InputError(
            f"JQSP's modules take a graph from with_rows, but this is a {type(graph).__name__}. In an "
            "encoder of your own, add an argument named `packed` to __call__, and pass that on."
        )


def all_nodes(
    packed: PackedGraph, users: Float[Array, "user width"], services: Float[Array, "service width"]
) -> Float[Array, "node width"]:
    """Puts the embeddings of the two sides in the order of the graph's nodes. Padding nodes get 0."""
    n_padding = len(packed.plain.nodes["is_user"]) - sum(packed.counts)
    return jnp.concatenate([users, services, jnp.zeros_like(users, shape=(n_padding, users.shape[1]))])


def context_terms(
    packed: PackedGraph, shape: tuple[int, ...]
) -> tuple[Float[Array, "user ..."], Float[Array, "service ..."]] | tuple[float, float]:
    """A dense map of each side's context to this shape, or 0 with no context. Call it in a compact method."""
    if "context" not in packed.plain.nodes:
        return 0.0, 0.0
    # It starts at 0, so the context has only the weight that training gives it.
    dense = nn.DenseGeneral(shape, use_bias=False, kernel_init=nn.initializers.zeros, name="context")
    terms = dense(packed.plain.nodes["context"])
    n_users, n_services = packed.counts
    return terms[:n_users], terms[n_users : n_users + n_services]
