"""JQSP's fusion of the attributes' embeddings."""

import flax.linen as nn
from jaxtyping import Array, Float


class WeightedFusion(nn.Module):
    """Sums the attributes' embeddings, with one learned weight for each attribute (equation 11).

    ```
    x = sum_a softmax(phi)_a x_a      phi: [attribute], which starts at 0
    ```

    The module sows `softmax(phi)` as "weights".

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from jqsp_jax.nn import WeightedFusion
        >>> vectors = jnp.array([[[0.0, 2.0]], [[4.0, 4.0]]])  # two attributes of one node
        >>> fused, _ = jax.jit(WeightedFusion().init_with_output)(jax.random.key(0), vectors)
        >>> fused.tolist()
        [[2.0, 3.0]]
    """

    @nn.compact
    def __call__(self, vectors: Float[Array, "attribute node width"]) -> Float[Array, "node width"]:
        """Fuses the embeddings.

        Args:
            vectors: The embedding `x_a` of each node, from the encoder of each attribute.

        Returns:
            One embedding for each node.
        """
        n_attributes = len(vectors)
        weights = nn.softmax(self.param("logits", nn.initializers.zeros, (n_attributes,)))
        self.sow("intermediates", "weights", weights)
        fused = weights[0] * vectors[0]
        for attribute in range(1, n_attributes):
            fused += weights[attribute] * vectors[attribute]
        return fused
