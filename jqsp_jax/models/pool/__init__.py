"""What `jqsp-plus`, `gp` and `coordinates` share: each is a pool of one or more parts.

A *part* predicts a distribution for any pair. It also predicts measured pairs without their own values, and
these *held-out* predictions decide how much each part counts and how wide the intervals are.

Start with `predictor`, whose `fit` calls the other files in this order:

1. `scaling` turns values into standardised logarithms, and finds the bounds of predictions.
2. `parts` says what a part is. `columns` and `node_table` prepare the context for the parts.
3. `weighting` fits the parts' weights, and the shape of a part's errors.
4. `calibration` corrects the levels of the intervals (conformal calibration).
5. `held_out_errors` measures how far to trust the result.
6. `forecasting` turns the pooled distribution into medians, means and intervals.

`embeddings` makes the vectors by which similar users and services are found.
"""
