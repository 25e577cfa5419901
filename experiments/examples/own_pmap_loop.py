"""A training loop of your own on several devices, with `jax.pmap`. docs/graph.md explains it.

JAX_NUM_CPU_DEVICES=2 python experiments/examples/own_pmap_loop.py [DATA]
"""

import argparse

import jax
import numpy as np
import optax

import jqsp_jax as jq
from jqsp_jax.core.scale import Scale
from jqsp_jax.graph import build_graph, with_rows
from jqsp_jax.nn import Shard, draw_edges, jqsp_objective, take_targets


def main(data, devices=2, steps=400, width=32):
    train, test = jq.split(data, test=0.5, seed=0)
    scale = Scale.of(train.values, log=True).standardising(train.values)
    graph = jax.device_put(with_rows(build_graph(train, scale.transform(train.values))))

    network = jq.Jqsp(width=width).network(attributes=len(data.attributes))
    optimiser = optax.adam(optax.cosine_decay_schedule(1e-2, steps))
    key = jax.random.key(0, impl="unsafe_rbg")  # any key will do; this kind compiles fastest
    variables = jax.jit(network.init)(key, graph, test.user, test.service)
    opt_state = optimiser.init(variables)
    shard = Shard(devices)

    def step(_device, variables, opt_state, graph, key):
        # Every device has the same key, so all hide the same edges and draw the same gates.
        key, edge_key, noise_key = jax.random.split(key, 3)
        visible, targets = take_targets(graph, draw_edges(edge_key, graph))
        gradient = jax.grad(jqsp_objective, has_aux=True)
        grads, terms = gradient(variables, network, visible, targets, noise_key, shard=shard)
        # The mean, not the sum: each device has differentiated its own copy of the whole loss.
        grads = shard.mean(grads)  # which is `jax.lax.pmean(grads, shard.axis)`
        updates, opt_state = optimiser.update(grads, opt_state)
        return optax.apply_updates(variables, updates), opt_state, key, terms.error, optax.tree.norm(grads)

    # The network's own sums over devices look for the axis name `shard.axis`. Only the first argument is
    # mapped, to give `pmap` the number of devices. All devices get the rest whole, and return equal results.
    step = jax.pmap(step, axis_name=shard.axis, in_axes=(0, None, None, None, None), out_axes=None)

    norms = []
    for number in range(steps):
        variables, opt_state, key, error, norm = step(np.arange(devices), variables, opt_state, graph, key)
        norms.append(float(norm))
        if number % 50 == 0:
            print(f"step {number:4}  error {error:.3f}  gradient norm {norm:.3f}")

    scaled = jax.jit(network.apply)(jax.device_get(variables), graph, test.user, test.service)
    error = np.nanmean(np.abs(scale.inverse(np.asarray(scaled)) - test.values), axis=0)
    print("test MAE:", dict(zip(data.attribute_names, error.round(3).tolist(), strict=True)))
    return error, norms


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", help="measurements above 0; simulated ones by default")
    path = parser.parse_args().data
    main(jq.read(path) if path else jq.simulate(), devices=jax.local_device_count())
