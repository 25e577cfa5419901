"""An ablation of jqsp-plus: one change at a time, tested on pairs held out from the training file.

python experiments/plus_parts.py DATA [--seeds 0]
"""

import argparse
from pathlib import Path

import pandas as pd
from plus_accuracy import wsdream_sample

import jqsp_jax as jq

CHANGES = {
    "one network": {},
    "two networks (the default)": {"members": 2},
    "no raters": {"raters": 0},
    "no siblings": {"siblings": 0},
    "no cells": {"cells": False},
    "no context": {"context": False},
    "no decoder blocks": {"layers": 0},
    "one logistic, no mixture": {"mixture": 1},
    "no hidden nodes": {"hidden_users": 0, "hidden_services": 0},
}


def measure(train, known, newcomers, seed, context=True, members=1, **settings):
    model = jq.fit(train if context else train.without_context(), seed=seed, members=members, **settings)
    scores = jq.evaluate(model, known).loc["rt", ["mae", "rmse", "width"]]
    return {**scores, "mae of new services": jq.evaluate(model, newcomers).mae["rt"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    arguments = parser.parse_args()

    pairs, _ = wsdream_sample(arguments.data, "rt")
    rest, newcomers = jq.split_cold(pairs, "service", 0.05, seed=0)
    train, known = jq.split(rest, test=0.15, seed=0)
    table = {
        name: pd.DataFrame(
            measure(train, known, newcomers, seed, **change) for seed in arguments.seeds
        ).mean()
        for name, change in CHANGES.items()
    }
    print(pd.DataFrame(table).T.to_string(float_format="%.4f"))


if __name__ == "__main__":
    main()
