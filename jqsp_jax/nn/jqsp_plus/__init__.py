"""The network of jqsp-plus, the default model. `jqsp_jax.models.jqsp_plus` trains it and predicts with it.

The network predicts a distribution for a pair from the measurements around that pair. No weight belongs to
a user or a service, so the model is inductive: the same weights serve a graph that has grown.

Start with `network`, which joins the stages. Then read the stages in the order in which the data flows:

1. `node_features` computes biases, residuals and histograms from the visible edges. It has no weights.
2. `cell_features` averages the edges between groups, such as a user and a provider. It has no weights.
3. `neighbour_attention` attends over the service's other users, and over the user's other services.
4. `head` gives the output, a mixture of logistic distributions.

`constants` names the fixed numbers of all stages; they are saved with each model.
`jqsp_jax.graph.neighbourhoods` defines groups, cells and windows, and finds them for a pair.
"""
