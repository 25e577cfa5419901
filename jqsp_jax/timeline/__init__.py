"""The course of a log over time: what to expect of the next call, and what has changed. Free of JAX.

A predictor sees one value per pair. This package adds time on top of any predictor. Read it in this order:

1. `cells`: a log as one value per pair and period, and the latest cells of each pair or node as a matrix.
2. `jumps`: lasting shifts in such a matrix. `node_shifts` finds those of users and services.
3. `levels` describes each pair's times or rates, and `level_rule` learns how the next one follows.
4. `outages` finds users and services whose calls all fail, and `chances` gives each pair's availability.
5. `timeline`: all of these for one log. `last_calls` adds the outages that began within a period.
6. `outlook` weighs them against a predictor's answer.

`docs/time.md` explains the method.
"""
