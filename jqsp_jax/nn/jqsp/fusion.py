"""JQSP's fusion of the attributes' embeddings."""

import flax.linen as nn
from jaxtyping import Array, Float


class WeightedFusion(nn.Module):
    """A sum with one learned weight per attribute (equation 11). Sows the weights, which add up to 1."""

    @nn.compact
    def __call__(self, vectors: Float[Array, "attribute node width"]) -> Float[Array, "node width"]:
        weights = nn.softmax(self.param("logits", nn.initializers.zeros, (len(vectors),)))
        self.sow("intermediates", "weights", weights)
        return sum((weights[a] * vectors[a] for a in range(1, len(vectors))), start=weights[0] * vectors[0])
