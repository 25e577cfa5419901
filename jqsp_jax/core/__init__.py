"""The values that hold a user's data. Nothing here opens a file or guesses.

Read them in this order:

1. `attributes` and `units`: what is measured.
2. `ids`, `fields` and `nodes`: the users and the services, with their context.
3. `calls`: the log, with a row per call. `repeats` and `summaries` keep it right and small as it grows.
4. `aggregation` and `measurements`: the snapshot of the log with a row per pair, which models learn from.
5. `outcomes`: how each pair's calls went. `mesh`: which users and services are the same nodes.
6. `schema`: what the columns of the user's log mean.
7. `splits`: training and test data.

`column_names`, `credentials` and `times` are small helpers for all of these.
"""
