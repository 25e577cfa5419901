"""The accuracy and the interval coverage of jqsp-plus, in each setting of docs/results.md.

    python experiments/plus_accuracy.py DATA [--seeds 0 1 2] [--cases rt tp]

DATA holds the folders wsdream/ and reliability/ that data/README.md describes. Each finished fit is kept
in the output folder, so the script resumes; empty that folder after a change to the model.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import jqsp_jax as jq


def wsdream_sample(folder, *attributes):
    """The training pairs of these attributes, and a test set for each."""
    folder = folder / "wsdream"
    context = {"users": folder / "userlist.txt", "services": folder / "wslist.txt"}
    train = jq.read(folder / "train.csv.gz", attributes=attributes, **context)
    weights = {"rt": "weight", "tp": None}
    return train, [
        jq.read_more(folder / f"test-{name}.csv.gz", train, weight=weights[name]) for name in attributes
    ]


def plain(*attributes, fraction=1.0, context=True, **settings):
    """A case that fits on a fraction of the sample. A case returns its model and its test sets."""

    def case(folder, seed):
        train, tests = wsdream_sample(folder, *attributes)
        train = jq.split(train, test=1 - fraction, seed=seed)[0] if fraction < 1 else train
        return jq.fit(train if context else train.without_context(), seed=seed, **settings), tests

    return case


def updated(folder, seed):
    """A case that fits on 70% of the pairs, and adds the rest by `update`."""
    train, tests = wsdream_sample(folder, "rt")
    early, late = jq.split(train, test=0.3, seed=seed)
    return jq.fit(early, seed=seed).update(late), tests


def cold(side):
    """A case that tests on a tenth of the users, or of the services, which it leaves out of training."""

    def case(folder, seed):
        train, (test,) = wsdream_sample(folder, "rt")
        train, held_out = jq.split_cold(train, side, 0.1, seed)
        return jq.fit(train, seed=seed), [test.take(np.isin(getattr(test, side), getattr(held_out, side)))]

    return case


def dense(path, density, model="jqsp-plus"):
    """A case that fits on a dense matrix thinned to `density`, and tests on the other pairs."""

    def case(folder, seed):
        train, test = jq.split(jq.read(folder / path), density=density, seed=seed)
        return jq.fit(train, model, seed=seed), [test]

    return case


class ServiceMedian:
    """A baseline that predicts the median of each service."""

    def fit(self, data, run):
        values = pd.DataFrame(data.values)
        medians = values.groupby(data.service).median().reindex(range(len(data.services)))
        return jq.Fit({"medians": medians.fillna(values.median()).to_numpy()})

    def scorer(self, state, data):
        return lambda user, service: state["medians"][service]


CASES = {
    "rt": plain("rt"),
    "tp": plain("tp"),
    "joint": plain("rt", "tp"),
    "rt-quick": plain("rt", effort="quick"),
    "rt-best": plain("rt", effort="best"),
    "rt-half": plain("rt", fraction=0.5),
    "rt-quarter-best": plain("rt", fraction=0.25, effort="best"),
    "rt-no-context": plain("rt", context=False),
    "rt-updated": updated,
    "rt-cold-services": cold("service"),
    "rt-cold-users": cold("user"),
    "block": dense("wsdream/block", 0.1),
    "reliability": dense("reliability/measurements.csv", 0.2),
    "reliability-median": dense("reliability/measurements.csv", 0.2, ServiceMedian),
    "reliability-mean": dense("reliability/measurements.csv", 0.2, "imean"),
}


def score(model, test):
    """The errors, and the coverage within each quarter of the services by their number of measurements."""
    scores = jq.evaluate(model, test)
    if "coverage" in scores:
        counts = np.bincount(model.data.service, minlength=len(test.services))
        tested = np.unique(test.service)
        least_measured_first = tested[np.argsort(counts[tested], kind="stable")]
        for number, services in enumerate(np.array_split(least_measured_first, 4), start=1):
            quarter = test.take(np.isin(test.service, services))
            scores[f"quarter {number}"] = jq.evaluate(model, quarter).coverage
    return scores


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("-o", "--output", type=Path, default=Path("results/plus"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)

    runs = []
    for seed in arguments.seeds:
        for name in arguments.cases:
            if not (path := arguments.output / f"{name}-{seed}.csv").exists():
                model, tests = CASES[name](arguments.data, seed)
                pd.concat(score(model, test) for test in tests).assign(case=name).to_csv(path)
            runs.append(pd.read_csv(path))
    groups = pd.concat(runs).groupby(["case", "attribute"], sort=False)
    table = groups.mean().filter(regex="^(mae|rmse|coverage|quarter)").assign(mae_sd=groups.mae.std())
    print(table.to_string(float_format="%.4f", na_rep=""))


if __name__ == "__main__":
    main()
