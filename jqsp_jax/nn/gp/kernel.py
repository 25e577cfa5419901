"""The covariance between pairs, which is built from how alike their users and their services are."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

# A saved model depends on these numbers, so a change to one needs a new format of the model file.
_NEARNESS_SCALES = (0.02, 0.12, 0.5)  # in radii of the Earth: a city's area, a country and a continent
_LEAST_NOISE = 1e-4  # a variance, which keeps the covariance matrix well conditioned
_MOST_SHARED_NOISE = 0.999
_AMPLITUDE_GAIN = 0.3

# Every parameter is 0 at the centre of its prior. These are the centres, as log variances or as a logit.
_LOG_NODE_EFFECT = -6.0
_LOG_INTERACTION = -3.5
_LOG_FEATURE = -3.0
_LOG_NOISE = -3.5
_LOGIT_SHARED_NOISE = 1.0

AnyArray = Array | np.ndarray


class NodeContext(NamedTuple):
    """What the kernel knows about some nodes.

    Attributes:
        node: A number that no other node has.
        group: Its group in each context column; -1 for none.
        numbers: Its numeric context, from -1 to 1.
        position: Its place on the globe, as a unit vector; zeros if it is unknown.

    Examples:
        >>> import numpy as np
        >>> from jqsp_jax.nn import NodeContext
        >>> one_group = NodeContext(np.arange(2), np.zeros((2, 1), int), np.zeros((2, 0)), np.zeros((2, 3)))
        >>> one_group.group.tolist()
        [[0], [0]]
    """

    node: Int[AnyArray, " node"]
    group: Int[AnyArray, "node column"]
    numbers: Float[AnyArray, "node number"]
    position: Float[AnyArray, "node 3"]


class KernelPairs(NamedTuple):
    """Some pairs, as the kernel takes them.

    Attributes:
        users: The nodes that `user` refers to.
        services: The nodes that `service` refers to. In a mesh, they are the same table as `users`.
        user: Each pair's row in `users`.
        service: Each pair's row in `services`.
        features: Blocks of features that enter linearly, by name. Each block has one learned variance.
        spread_features: The features on which the size of a pair's deviations depends.
        noise_scale: Multiplies the variance of the pair's noise. It is large for an outlier.

    Examples:
        >>> import numpy as np
        >>> from jqsp_jax.nn import KernelPairs, NodeContext
        >>> nodes = NodeContext(np.arange(2), np.zeros((2, 0), int), np.zeros((2, 0)), np.zeros((2, 3)))
        >>> one = np.ones((1, 1))
        >>> pairs = KernelPairs(nodes, nodes, np.array([0]), np.array([1]), {"constant": one}, one, one[0])
        >>> pairs.services.node[pairs.service].tolist()
        [1]
    """

    users: NodeContext
    services: NodeContext
    user: Int[AnyArray, " pair"]
    service: Int[AnyArray, " pair"]
    features: dict[str, AnyArray]
    spread_features: Float[AnyArray, "pair feature"]
    noise_scale: Float[AnyArray, " pair"]


class Covariance(NamedTuple):
    """The result of `PairKernel` for two lists of pairs.

    Attributes:
        signal: The covariance of what pairs have in common.
        link_noise: The covariance of the noise that both directions between two nodes of a mesh share.
        own_noise: For the first list, the variance of the rest of the noise.
    """

    signal: Float[Array, "pair other"]
    link_noise: Float[Array, "pair other"]
    own_noise: Float[Array, " pair"]


class PairKernel(nn.Module):
    """The covariance between pairs `(u, s)` and `(v, t)`.

    Each `k` is a sum of base kernels between nodes, with learned weights. The base kernels say whether two
    nodes are the same, share a group, have similar numbers, or are near on the globe.

        effects     = k1(u, v) + k2(s, t)
        interaction = k3(u, v) * k4(s, t)
        signal      = a(u, s) a(v, t) effects + b(u, s) b(v, t) interaction + features(u, s) · features(v, t)

    `a` and `b` are learned amplitudes, which let short links vary more than long ones. A mesh adds terms
    that do not depend on the direction of a call:

        effects     += k5(u, v) + k5(s, t) + k5(u, t) + k5(s, v)
        interaction += k6(u, v) * k6(s, t) + k6(u, t) * k6(s, v)

    Attributes:
        mesh: Whether the users and the services are the same nodes.

    Examples:
        >>> import jax
        >>> import numpy as np
        >>> from jqsp_jax.nn import KernelPairs, NodeContext, PairKernel
        >>> nothing = np.zeros((2, 3))
        >>> nodes = NodeContext(np.arange(2), np.zeros((2, 0), int), nothing, nothing)
        >>> there_and_back = np.array([0, 1]), np.array([1, 0])
        >>> pairs = KernelPairs(nodes, nodes, *there_and_back, {"none": nothing}, nothing, np.ones(2))
        >>> covariance, _ = PairKernel(mesh=True).init_with_output(jax.random.key(0), pairs, pairs)
        >>> bool(covariance.signal[0, 1] > 0)
        True
    """

    mesh: bool = False

    @nn.compact
    def __call__(self, a: KernelPairs, b: KernelPairs) -> Covariance:
        """Computes the covariance.

        Args:
            a: The pairs of the rows.
            b: The pairs of the columns.

        Returns:
            The parts of the covariance.
        """
        of_users = _base_kernels(a.users, b.users)
        of_services = of_users if self.mesh else _base_kernels(a.services, b.services)

        def kernel(name: str, bases: Array, centre: float) -> Array:
            return jnp.tensordot(jnp.exp(centre + self._free(name, len(bases))), bases, axes=1)

        user_effect = kernel("user_effect", of_users, _LOG_NODE_EFFECT)
        service_effect = kernel("service_effect", of_services, _LOG_NODE_EFFECT)
        user_factor = kernel("user_factor", of_users, _LOG_INTERACTION)
        service_factor = kernel("service_factor", of_services, _LOG_INTERACTION)
        effects = _between(user_effect, a.user, b.user) + _between(service_effect, a.service, b.service)
        interaction = _between(user_factor, a.user, b.user) * _between(service_factor, a.service, b.service)
        if self.mesh:
            node_effect = kernel("node_effect", of_users, _LOG_NODE_EFFECT)
            node_factor = kernel("node_factor", of_users, _LOG_INTERACTION)
            of_either_end = node_effect[a.user] + node_effect[a.service]
            effects += (of_either_end.T[b.user] + of_either_end.T[b.service]).T
            for first, second in (b.user, b.service), (b.service, b.user):
                interaction += _between(node_factor, a.user, first) * _between(node_factor, a.service, second)

        slopes = _AMPLITUDE_GAIN * self._free("amplitudes", a.spread_features.shape[1], 3)
        a_effects, a_interaction, a_noise = jnp.exp(a.spread_features @ slopes).T
        b_effects, b_interaction, b_noise = jnp.exp(b.spread_features @ slopes).T
        signal = (
            jnp.outer(a_effects, b_effects) * effects + jnp.outer(a_interaction, b_interaction) * interaction
        )
        signal += self._linear(a, b)

        noise = jnp.exp(_LOG_NOISE + self._free("noise", 1))
        a_variance = (noise * jnp.square(a_noise) + _LEAST_NOISE) * a.noise_scale
        b_variance = (noise * jnp.square(b_noise) + _LEAST_NOISE) * b.noise_scale
        if not self.mesh:
            return Covariance(signal, jnp.zeros_like(signal), a_variance)
        shared = _MOST_SHARED_NOISE * nn.sigmoid(_LOGIT_SHARED_NOISE + self._free("shared_noise", 1))
        link_noise = jnp.outer(shared * jnp.sqrt(a_variance), jnp.sqrt(b_variance)) * _is_same_link(a, b)
        return Covariance(signal, link_noise, (1 - shared) * a_variance)

    def _linear(self, a: KernelPairs, b: KernelPairs) -> Float[Array, "pair other"]:
        names = sorted(a.features)
        variances = jnp.exp(_LOG_FEATURE + self._free("features", len(names)))
        weighted = jnp.hstack([variances[at] * a.features[name] for at, name in enumerate(names)])
        return weighted @ jnp.hstack([b.features[name] for name in names]).T

    def _free(self, name: str, *shape: int) -> Array:
        return jnp.asarray(self.param(name, nn.initializers.zeros, shape))


def _base_kernels(a: NodeContext, b: NodeContext) -> Float[Array, "base node other"]:
    """The ways in which two nodes can be alike. A node that lacks a description is like itself alone."""
    is_same = a.node[:, None] == b.node[None]
    a_group = a.group.T[:, :, None]
    share_group = (a_group == b.group.T[:, None]) & (a_group >= 0)
    similar_numbers = jnp.exp(-jnp.abs(a.numbers.T[:, :, None] - b.numbers.T[:, None]))

    distance = jnp.sqrt(jnp.maximum(2 - 2 * a.position @ b.position.T, 0))
    are_placed = jnp.outer(jnp.any(a.position, axis=1), jnp.any(b.position, axis=1))
    in_scales = distance[None] / np.reshape(_NEARNESS_SCALES, (-1, 1, 1))
    near_on_globe = are_placed[None] * (1 + in_scales) * jnp.exp(-in_scales)  # Matérn 3/2

    bases = [is_same[None], share_group, similar_numbers, near_on_globe]
    return jnp.maximum(jnp.concatenate(bases), is_same[None])


def _between(kernel: Array, rows: AnyArray, columns: AnyArray) -> Float[Array, "pair other"]:
    """`kernel[rows][:, columns]`. Gathering whole rows twice is more than twice as fast on a CPU."""
    return kernel.T[columns].T[rows]


def _is_same_link(a: KernelPairs, b: KernelPairs) -> Array:
    def ends(pairs: KernelPairs) -> tuple[Array, Array]:
        node = jnp.asarray(pairs.users.node)
        return jnp.minimum(node[pairs.user], node[pairs.service]), jnp.maximum(
            node[pairs.user], node[pairs.service]
        )

    (a_low, a_high), (b_low, b_high) = ends(a), ends(b)
    return (a_low[:, None] == b_low[None]) & (a_high[:, None] == b_high[None])
