"""JQSP with a fusion module of your own: compare it with the paper's, then save it and load it again.

python experiments/examples/own_fusion.py [DATA] [-o FOLDER]
"""

import argparse
from pathlib import Path

import flax.linen as nn
import jax.numpy as jnp

import jqsp_jax as jq


class GatedFusion(nn.Module):
    """Each node weighs the attributes for itself, where the paper has one set of weights for all."""

    @nn.compact
    def __call__(self, vectors):  # [attribute, node, width] -> [node, width]
        weights = nn.softmax(nn.Dense(1)(vectors), axis=0)
        return jnp.sum(weights * vectors, axis=0)


def main(data, folder, density=0.3, runs=3, **settings):
    models = {"jqsp": jq.Jqsp(**settings), "gated": jq.Jqsp(fusion=GatedFusion, **settings)}
    results = jq.benchmark(data, folder, models=models, densities=[density], runs=runs, report=False)
    print(results)

    train, test = jq.split(data, density=density, seed=0)
    model = jq.fit(train, models["gated"])
    model.save(folder / "gated.jqsp")
    # The file holds the weights and the plain settings, but no code: name your module again to open it.
    loaded = jq.load(folder / "gated.jqsp", jq.Jqsp(fusion=GatedFusion))
    print(jq.evaluate(loaded, test))
    return results, model, loaded


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", help="measurements; simulated ones by default")
    parser.add_argument("-o", "--output", type=Path, default="results/own-fusion")
    options = parser.parse_args()
    main(jq.read(options.data) if options.data else jq.simulate(), options.output)
