"""Closed gates against test error, for several weights of JQSP's L0 penalty. Prints a Markdown table.

python experiments/l0_sweep.py wsdream/block
"""

import argparse

import pandas as pd

import jqsp_jax as jq


def sweep(data, weights, density, runs):
    """One row per weight: the mean, over splits, of the fraction of closed gates and of each test error."""
    rows = []
    for l0 in weights:
        for seed in range(runs):
            train, test = jq.split(data, density=density, seed=seed)
            model = jq.fit(train, "jqsp", seed=seed, l0=l0)
            errors = jq.evaluate(model, test)[["mae", "rmse"]].stack()
            row = {f"{attribute} {metric}": error for (attribute, metric), error in errors.items()}
            rows.append({"l0": l0, "closed gates": model.inspect()["closed_gates"]} | row)
    return pd.DataFrame(rows).groupby("l0").mean().reset_index()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="a table of measurements, or a WS-DREAM folder")
    parser.add_argument("--weights", type=float, nargs="+", default=[0, 1e-4, 1e-3, 1e-2])
    parser.add_argument("--density", type=float, default=0.1)
    parser.add_argument("--runs", type=int, default=2)
    options = parser.parse_args()
    table = sweep(jq.read(options.data), options.weights, options.density, options.runs)
    print(table.to_markdown(index=False, floatfmt=".4g"))
