"""The model of the JQSP paper, `jqsp`, and its ablations. Its network is in `jqsp_jax.nn.jqsp`.

Read the files in this order:

1. `predictor.py`: the settings, `fit` and the scorer.
2. `inputs.py`: how measurements become the scaled graph that the network reads. `context.py` adds the
   context, if the model is asked to use it.
3. `task.py`: what the training loop gets, which is the loss, the validation error and the optimiser.

`ablations.py` has the variants with one part removed, and `inspection.py` collects the attention weights.
"""
