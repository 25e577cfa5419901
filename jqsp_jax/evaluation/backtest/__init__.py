"""Replaying the last periods of a log: predict a period's calls, take them in, and go on to the next.

Read the modules in this order:

- `main`: `backtest`, which fits once and gathers the scores.
- `schedule`: which calls are trained on, which are replayed, and which are hidden.
- `replay`: the model's predictions, period by period.
- `simple_rules`: those of the last value, the pair's median and the service's median.
- `scores`: the errors and the coverage.
- `choices`: the regret.
- `results` and `plot`: the outcome, as tables and as a figure.
"""
