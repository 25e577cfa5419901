"""The two-tower model, which embeds users and services from their descriptions.

Its network is in `jqsp_jax.nn.two_tower`. Read the files in this order:

1. `predictor`: the settings, `fit` and the scorer.
2. `presets`: the default settings, and every way in which the paper's model differs from ours.
3. `inputs`: from context tables to the arrays that a tower reads.
4. `batches`: cutting the training pairs into batches.
5. `task`: the loss and the optimiser that the training loop gets.
6. `flat_weights`: the one vector that holds all weights during training.
"""
