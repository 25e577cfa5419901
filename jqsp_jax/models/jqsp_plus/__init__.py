"""jqsp-plus, the default model: its settings, its training, and its predictions.

The network, in `jqsp_jax.nn.jqsp_plus`, learns to predict hidden pairs from the measurements around them. Its
output is a distribution, whose intervals are then calibrated on validation pairs. `docs/jqsp-plus.md`
explains the whole model.

Start with `predictor`, which holds the settings, and whose `fit` calls the other files in this order:

1. `scaling` turns values into standardised logarithms, and back.
2. `context` chooses the context columns, and builds the graph with its index.
3. `schedule` chooses the number of validation pairs, the batch size and the length of training.
4. `task` is what the training loop runs: it hides pairs, and maximises their censored likelihood.
5. `forecasting` runs the trained ensemble, and gives medians, means and intervals.
6. `calibration` corrects the levels of the intervals (split conformal calibration).

`embeddings` makes the vectors by which similar users and services are found.
"""
