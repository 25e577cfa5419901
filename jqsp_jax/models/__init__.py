"""The predictors, and the fitted `Model` that gives each of them ids, tables and a file.

Read it in this order:

1. `interface`: what a predictor must do, and what it may do.
2. `baselines/`: the simplest predictors. `fallback` is their answer to cold start.
3. `model`: `fit`, `load` and `Model`. It uses `prediction_table`, `batches`, `availability`,
   `newcomers` and `trust`, and `next_period` joins a predictor with the timeline of its log.
4. `jqsp_plus/` (the default), `gp/`, `coordinates/`, `jqsp/`, `two_tower/`, `dnm/`, `ldcf/` and `lightgcn/`.
   In each, `predictor` has the settings and the methods. The Flax module is in `nn/`, under the same name.
   `pool/` has what the first three share, and `minibatch/` what the last three do. `separately` fits one
   model for each attribute.
5. `registry`: the predictors by name.
6. `file`, `own_code` and `migrations/`: the model file. `summary` is what `jqsp info` prints.
   `resuming` tells whether a checkpoint belongs to a fit.
"""
