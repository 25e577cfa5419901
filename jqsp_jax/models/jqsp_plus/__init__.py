"""jqsp-plus, the default model: a pool of a graph network, a Gaussian process and network coordinates.

`jqsp_jax.models.pool` weighs the parts and calibrates the intervals. This package says what the parts are,
and trains the network of `jqsp_jax.nn.jqsp_plus`. `docs/jqsp-plus.md` explains the whole model.

Start with `predictor`, which holds the settings. Its fit calls the other files in this order:

1. `choice` says which parts are worth their cost.
2. `network_part` fits and restores the network, with the files below.
3. `context` chooses the context columns, and builds the graph with its index.
4. `schedule` chooses the number of validation pairs, the batch size and the plan of training.
5. `task` is what the training loop runs: it hides pairs, and maximises their censored likelihood.
6. `ensemble` runs the trained networks.
7. `way_back` stands beside the network in a mesh, and predicts a pair from its reverse.
8. `undescribed` takes the vote of the plain process where a node lacks context.
"""
