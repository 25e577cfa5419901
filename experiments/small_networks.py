"""The default model beside its peers on small real networks: log error, and coverage of the 90% interval.

    python experiments/small_networks.py FOLDER [--seeds 0 1 2] [--peers SCRIPT]

FOLDER holds one folder per network, as data/README.md describes. SCRIPT is any other implementation. It is
run with a network's folder as its argument, and prints `NETWORK | NAME ERROR | NAME ERROR ...`.
"""

import argparse
import logging
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from plus_accuracy import ServiceMedian

import jqsp_jax as jq

MODELS = {"service median": ServiceMedian, "gp": "gp", "coordinates": "coordinates", "jqsp-plus": "jqsp-plus"}


def read_network(folder):
    context = {side: path for side in ("users", "services") if (path := folder / f"{side}.csv").exists()}
    train = jq.read(folder / "train.csv", **context)
    return train, pd.read_csv(folder / "test.csv", dtype={"user": str, "service": str})


def score(model, test):
    """The mean absolute error of the natural logarithm, and the coverage if the model gives intervals."""
    (name,) = model.data.attribute_names
    predicted = model.predict(test, allow_unknown=True)
    error = np.abs(np.log(predicted[name] / test[name])).mean()
    if not model.has(jq.HasDistribution):
        return error, np.nan
    return error, test[name].between(predicted[f"{name}_low"], predicted[f"{name}_high"]).mean()


def peer_errors(script, folder):
    output = subprocess.run(
        [sys.executable, script, folder], capture_output=True, text=True, check=True
    ).stdout
    return {f"peer: {name}": float(error) for name, error in re.findall(r"\| ([a-z ]+) ([0-9.]+)", output)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--peers", metavar="SCRIPT")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)

    rows = {}
    for folder in sorted(path.parent for path in arguments.folder.glob("*/train.csv")):
        train, test = read_network(folder)
        peers = peer_errors(arguments.peers, folder) if arguments.peers else {}
        row = {"pairs": len(train), **peers}
        for label, model in MODELS.items():
            runs = [score(jq.fit(train, model, seed=seed), test) for seed in arguments.seeds]
            row[label], coverage = np.mean(runs, axis=0)
        row["coverage"] = coverage
        if peers:
            row["over the best peer"] = row["jqsp-plus"] / min(peers.values())
        rows[folder.name] = row
    table = pd.DataFrame.from_dict(rows, orient="index")
    print(table.to_markdown(floatfmt=".3f"))
    if arguments.peers:
        print(f"Geometric mean over the best peer: {np.exp(np.log(table['over the best peer']).mean()):.3f}")


if __name__ == "__main__":
    main()
