"""What the neural baselines `dnm`, `ldcf` and `lightgcn` share. Each learns from batches of pairs.

1. `task`: the data, the batches, the loss and the optimiser that the training loop gets.
2. `fields`: from context tables to the codes that a network embeds.
3. `scoring`: predictions from a network over such codes.
"""
