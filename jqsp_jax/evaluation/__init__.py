"""Measuring how well models predict.

Read the modules in this order:

- `metrics`: the error measures, on plain arrays.
- `held_out`: test pairs, numbered like the training data.
- `protocol`: which test values are warm and which are cold, and the one function that scores predictions.
- `scoring`: `evaluate`, which scores one fitted model on one test table.
- `figures`: the style and the layout of the plots.
- `backtest/`: `backtest`, which replays the last periods of a log.
- `benchmark/`: `benchmark` and `report`, which compare many models on many splits.
"""
