"""A jitted training loop of your own over `jqsp_jax.nn`. This one trains JQSP on logs of the values.

python experiments/examples/own_loop.py [DATA]
"""

import argparse

import jax
import numpy as np
import optax

import jqsp_jax as jq
from jqsp_jax.core.scale import Scale
from jqsp_jax.graph import build_graph, with_rows
from jqsp_jax.nn import Anfm, JqspNetwork, Mgcn, WeightedFusion, draw_edges, jqsp_objective, take_targets


def main(data, steps=400, width=32):
    train, test = jq.split(data, test=0.5, seed=0)
    scale = Scale.of(train.values, log=True).standardising(train.values)
    graph = jax.device_put(with_rows(build_graph(train, scale.transform(train.values))))

    network = JqspNetwork(Mgcn(width=width), WeightedFusion(), Anfm(outputs=len(data.attributes)))
    optimiser = optax.adam(optax.cosine_decay_schedule(1e-2, steps))
    key = jax.random.key(0, impl="unsafe_rbg")  # any key will do; this kind compiles fastest
    variables = jax.jit(network.init)(key, graph, test.user, test.service)
    opt_state = optimiser.init(variables)

    @jax.jit
    def step(variables, opt_state, graph, key):
        key, edge_key, noise_key = jax.random.split(key, 3)
        visible, targets = take_targets(graph, draw_edges(edge_key, graph))
        # The objective's own default for `l0` is 3e-4. Pass `l0=1e-3` for that of the model `Jqsp`.
        grads, terms = jax.grad(jqsp_objective, has_aux=True)(variables, network, visible, targets, noise_key)
        updates, opt_state = optimiser.update(grads, opt_state)
        return optax.apply_updates(variables, updates), opt_state, key, terms

    for number in range(steps):
        variables, opt_state, key, terms = step(variables, opt_state, graph, key)
        if number % 50 == 0:
            print(f"step {number:4}  error {terms.error:.3f}  open gates {terms.penalty:.0%}")

    scaled = jax.jit(network.apply)(variables, graph, test.user, test.service)
    error = np.nanmean(np.abs(scale.inverse(np.asarray(scaled)) - test.values), axis=0)
    print("test MAE:", dict(zip(data.attribute_names, error.round(3).tolist(), strict=True)))
    return error


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", help="measurements above 0; simulated ones by default")
    path = parser.parse_args().data
    main(jq.read(path) if path else jq.simulate())
