"""The network of the two-tower model. `jqsp_jax.models.two_tower` trains it.

Read the files in this order:

1. `network`: a tower, which embeds a user or a service, and the head, which joins two embeddings.
2. `feature_encoders`: the first layers of a tower, one for each kind of field.
"""
