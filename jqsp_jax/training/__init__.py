"""The one jitted training loop, which every neural model uses.

Read the files in this order:

1. `task.py`: `Task`, the five pure functions that a model gives to the loop.
2. `schedule.py`: how long to train, and how the learning rate changes.
3. `loop.py`: `train`, which alternates between training and validation, and stops early.
4. `steps.py`: the compiled optimiser steps between two validations.

`run.py` has `Run` and `Fit`, the options and the result of any predictor's fit; it does not import JAX.
`progress.py` has what the loop carries between validations, and `checkpoint.py` the file that keeps it.
`ensemble.py` trains several copies of a network, and `limits.py` refuses sizes that cannot work.
`devices.py` and `cluster.py` share a fit among several devices and several processes. `float64.py` runs a
function in double precision.
"""
