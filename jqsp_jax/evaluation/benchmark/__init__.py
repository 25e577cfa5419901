"""Comparing models on identical splits, by the WS-DREAM protocol.

A *run* is one fit of one model on one split, with its scores. A *job* is all the runs of one model on one
split: a single run, or a sweep and the refit of its winner. The *grid* is the jobs of all models, densities
and seeds.

Read the modules in this order:

- `main`: `benchmark`, which plans the grid, does the missing jobs and writes the report.
- `model_specs`: the models to compare, with their settings and sweeps.
- `splits`: the training and test pairs; `conditions` makes them harder.
- `fitting`: one run; `extra_scores` has the scores that it adds on request.
- `jobs`: the runs of a job, the winner of its sweep, and its rows of results.
- `job_runner` and `workers`: doing jobs, in one process and in several.
- `results`, `significance` and `published`: the results as DataFrames, their tests, and published figures.
- `external_predictions`: scoring a model that runs elsewhere.
- `output_folder`: which files the benchmark may replace.
- `store/`: the finished runs on disk.
- `report/`: the tables and plots.
"""
