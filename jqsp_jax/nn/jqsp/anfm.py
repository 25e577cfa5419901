"""JQSP's decoder, the attentional neural factorisation machine (ANFM).

In the equations, `x` is the embedding of a pair's user followed by that of its service, and `*` multiplies
element by element.
"""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

_glorot = nn.initializers.glorot_uniform()


class Anfm(nn.Module):
    """Predicts every attribute of a pair from the embeddings of its user and its service (equations 12-26).

    ```
    p   = BiInteraction(x)                      [pair, width]
    n_0 = width * SelfAttention(p)              [pair, attention_width]
    n_k = relu(n_(k-1) @ W_k + b_k)             for each hidden layer, up to the last one, L
    y_a = x . w + (n_L @ W_out)[a]              [pair, attribute]
    ```

    All attributes share the linear term `x . w`. `JqspNetwork` adds the global bias.

    Attributes:
        outputs: The number of attributes.
        attention_width: The dimension of the queries, keys and values.
        hidden: The sizes of the hidden layers.
        self_attention: Whether the attention weights are learned. Otherwise they are uniform.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from jqsp_jax.nn import Anfm
        >>> embeddings = jnp.ones((4, 8)), jnp.ones((6, 8))
        >>> pairs = jnp.array([0, 0, 3]), jnp.array([1, 5, 5])
        >>> decoder = Anfm(outputs=2)
        >>> predicted, _ = jax.eval_shape(decoder.init_with_output, jax.random.key(0), *embeddings, *pairs)
        >>> predicted.shape
        (3, 2)
    """

    outputs: int
    attention_width: int = 32
    hidden: tuple[int, ...] = (64, 32)
    self_attention: bool = True

    @nn.compact
    def __call__(
        self,
        users: Float[Array, "user width"],
        services: Float[Array, "service width"],
        user: Int[Array, " pair"],
        service: Int[Array, " pair"],
    ) -> Float[Array, "pair attribute"]:
        """Predicts some pairs.

        Args:
            users: The embeddings of all users.
            services: The embeddings of all services.
            user: Each pair's row in `users`.
            service: Each pair's row in `services`.

        Returns:
            The scaled predictions, without the global bias.
        """
        width = users.shape[1]
        pooled = BiInteraction(width, name="interaction")(users, services, user, service)
        attended = SelfAttention(self.attention_width, self.self_attention, name="attention")(pooled)

        # The softmax shrinks its input by the number of elements, which would stall the layers after it.
        hidden = width * attended
        for size in self.hidden:
            hidden = nn.relu(nn.Dense(size, kernel_init=_glorot)(hidden))

        linear = self.param("linear", nn.initializers.zeros, (2, width))
        linear_term = (users @ linear[0])[user] + (services @ linear[1])[service]
        deep_term = nn.Dense(self.outputs, use_bias=False, kernel_init=_glorot, name="output")(hidden)
        return deep_term + linear_term[:, None]


class BiInteraction(nn.Module):
    """Sums the products of all pairs of features, as a factorisation machine does (equations 13-14).

    ```
    p = sum over n < n' of (x[n] F[n]) * (x[n'] F[n'])      F: [2 * depth, width]
      = ((x @ F)^2 - x^2 @ F^2) / 2
    ```

    Attributes:
        width: The dimension of the result.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from jqsp_jax.nn import BiInteraction
        >>> variables = {"params": {"factors": jnp.ones((4, 1))}}
        >>> users = jnp.array([[1.0, 2.0]])
        >>> services = jnp.array([[3.0, 0.0]])
        >>> first = jnp.array([0])
        >>> jax.jit(BiInteraction(1).apply)(variables, users, services, first, first).tolist()  # 2 + 3 + 6
        [[11.0]]
    """

    width: int

    @nn.compact
    def __call__(
        self,
        users: Float[Array, "user depth"],
        services: Float[Array, "service depth"],
        user: Int[Array, " pair"],
        service: Int[Array, " pair"],
    ) -> Float[Array, "pair width"]:
        """Pools the interactions of some pairs.

        Args:
            users: The embeddings of all users.
            services: The embeddings of all services.
            user: Each pair's row in `users`.
            service: Each pair's row in `services`.

        Returns:
            The interaction vector `p` of each pair.
        """
        factors = self.param("factors", _glorot, (2 * users.shape[1], self.width))

        # Products within one node do not depend on the pair, so all matrix work is done once per node.
        def node_terms(nodes: Array, factors: Array, rows: Array) -> tuple[Array, Array]:
            total = nodes @ factors
            return total[rows], ((total**2 - nodes**2 @ factors**2) / 2)[rows]

        user_factors, service_factors = jnp.split(factors, 2)
        user_total, within_user = node_terms(users, user_factors, user)
        service_total, within_service = node_terms(services, service_factors, service)
        return within_user + within_service + user_total * service_total


class SelfAttention(nn.Module):
    """Attends over the elements of the interaction vector `p` (equations 15-21).

    ```
    u_l    = p[l] T[l]                                       T: [element, width]
    weight = softmax of (u_l @ WQ) . (u_l @ WK) / sqrt(width) over the elements l
    result = sum_l weight_l (u_l @ WV)                       WQ, WK, WV: [width, width]
    ```

    Each element's query meets only its own key. That gives a closed form, which needs no
    `[pair, element, width]` array. The module sows `weight` as "attention".

    Attributes:
        width: The dimension of the queries, keys and values.
        attend: Whether the weights are learned. Otherwise they are uniform, and the module is a linear map.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from jqsp_jax.nn import SelfAttention
        >>> pooled = jnp.ones((3, 8))
        >>> attended, _ = jax.eval_shape(SelfAttention(width=4).init_with_output, jax.random.key(0), pooled)
        >>> attended.shape
        (3, 4)
    """

    width: int
    attend: bool = True

    @nn.compact
    def __call__(self, pooled: Float[Array, "pair element"]) -> Float[Array, "pair width"]:
        """Applies the attention.

        Args:
            pooled: The interaction vector `p` of each pair.

        Returns:
            The weighted sum of the values, for each pair.
        """
        n_elements = pooled.shape[1]
        tokens = self.param("tokens", _glorot, (n_elements, self.width))

        def project(name: str) -> Array:
            return jnp.dot(tokens, self.param(name, _glorot, (self.width, self.width)))

        if not self.attend:
            return pooled @ project("value") / n_elements
        affinity = jnp.vecdot(project("query"), project("key")) / self.width**0.5
        weights = nn.softmax(pooled**2 * affinity[None])
        self.sow("intermediates", "attention", weights)
        return (weights * pooled) @ project("value")
