"""Network coordinates, after Vivaldi (Dabek et al., 2004): a delay is a distance between two points."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jqsp_jax.storage import Tree

_USUAL_LOG_HEIGHT = -3.0  # about 5% of the median delay
_SOFTENING = 1e-8  # keeps the gradient of a distance finite at 0

# The numbers of the loss are tuned choices.
_LOSS_WIDTH = 0.1  # errors above this count by their size, and not by their square
_PENALTY_FACTOR_WITH_POSITION = 5
_LOG_PENALTY = 0.02


class Placement(NamedTuple):
    """Where each replica has placed the nodes.

    Attributes:
        point: Each node's coordinates.
        height: The delay that a node adds to all its calls, such as that of its access link.
    """

    point: Float[Array, "node dimension replica"]
    height: Float[Array, "node replica"]

    def log_delay(
        self, user: Int[Array, " pair"], service: Int[Array, " pair"]
    ) -> Float[Array, "pair replica"]:
        """Predicts the logarithm of each pair's delay.

        Args:
            user: The node at one end of each pair.
            service: The node at the other end.

        Returns:
            One prediction per replica, in which 0 stands for the median delay.
        """
        # One table means one gather per end, and so one scatter in the gradient.
        table = jnp.concatenate([self.point, self.height[:, None]], axis=1)
        one_end = table[user]
        other_end = table[service]
        squares = jnp.square(one_end[:, :-1] - other_end[:, :-1]) + _SOFTENING
        distance = jnp.sqrt(jnp.sqrt(jnp.square(squares).sum(axis=1)))
        return jnp.log(distance + one_end[:, -1] + other_end[:, -1])


class NetworkCoordinates(nn.Module):
    """Places each node at a point in space, and at a height above it.

        point_n     = exp(log_stretch) * position_n + offset_n            [node, dimension, replica]
        height_n    = exp(log_height_n - 3)                               [node, replica]
        delay(u, s) = ||point_u - point_s||_4 + height_u + height_s       [pair, replica]

    The 4-norm fits routes along a few long cables better than the Euclidean norm does. The replicas are
    independent fits. They lie along the last axis, so that one step trains them all.

    Attributes:
        dimensions: The number of coordinates, which is at least 3.
        replicas: The number of independent fits.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from jqsp_jax.nn import NetworkCoordinates
        >>> placement, _ = NetworkCoordinates(replicas=2).init_with_output(jax.random.key(0), jnp.eye(3))
        >>> placement.log_delay(jnp.array([0]), jnp.array([1])).shape
        (1, 2)
    """

    dimensions: int = 5
    replicas: int = 16

    @nn.compact
    def __call__(self, position: Float[Array, "node 3"]) -> Placement:
        """Places the nodes.

        Args:
            position: Each node's place on the globe, as a unit vector; zeros if it is unknown.

        Returns:
            Their points and heights.
        """
        n_nodes = len(position)
        offset = self.param("offset", nn.initializers.normal(0.1), (n_nodes, self.dimensions, self.replicas))
        log_height = self.param("log_height", nn.initializers.zeros, (n_nodes, self.replicas))
        log_stretch = self.param("log_stretch", nn.initializers.zeros, (1, 1, self.replicas))
        on_globe = jnp.pad(position, [(0, 0), (0, self.dimensions - 3)])[:, :, None]
        return Placement(jnp.exp(log_stretch) * on_globe + offset, jnp.exp(log_height + _USUAL_LOG_HEIGHT))


def coordinates_loss(
    params: Tree,
    position: Float[Array, "node 3"],
    error: Float[Array, "pair replica"],
    weight: Float[Array, "pair replica"],
    penalty: Float[Array, ""] | float,
) -> Float[Array, ""]:
    """The negative log posterior of all replicas: a smooth absolute error, and Gaussian priors.

    Args:
        params: The parameters of `NetworkCoordinates`.
        position: Its input. A node with a position is held closer to where it starts.
        error: The predicted log delays minus the measured ones.
        weight: How much each pair counts for each replica. A replica never sees a pair of weight 0.
        penalty: Multiplies the squares of the offsets.
    """
    misfit = jnp.sum(weight * jnp.sqrt(jnp.square(error) + _LOSS_WIDTH**2))
    factor = jnp.where(position.any(axis=1), _PENALTY_FACTOR_WITH_POSITION, 1)
    of_offsets = penalty * jnp.sum(factor[:, None, None] * jnp.square(params["offset"]))
    of_logs = jnp.square(params["log_height"]).sum() + jnp.square(params["log_stretch"]).sum()
    return misfit + of_offsets + _LOG_PENALTY * of_logs
