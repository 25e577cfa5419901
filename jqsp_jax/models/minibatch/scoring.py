"""Predictions from a network that reads the codes of a user and of a service."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jqsp_jax.core.scale import Scale
from jqsp_jax.graph import in_chunks
from jqsp_jax.models.interface import Rows, Scorer, Values
from jqsp_jax.models.minibatch.fields import Codes
from jqsp_jax.storage import Tree


def network_scorer(network: nn.Module, state: Tree, codes: Codes) -> Scorer:
    """Returns the function that predicts pairs, within the range of the training values.

    Args:
        network: The network.
        state: Its Flax variables under "variables", and the `Scale` of its outputs under "scale".
        codes: The codes of all users and services.
    """
    scale = Scale(**state["scale"])
    apply = partial(_apply_network, network, jax.device_put(state["variables"]))

    def score(user: Rows, service: Rows) -> Values:
        return scale.clip(scale.inverse(in_chunks(apply, *codes.arguments(user, service))))

    return score


@partial(jax.jit, static_argnames="network")
def _apply_network(
    network: nn.Module,
    variables: Tree,
    user: Int[Array, "pair user_field"],
    service: Int[Array, "pair service_field"],
) -> Float[Array, "pair attribute"]:
    return jnp.asarray(network.apply(variables, user, service))
