"""How many probes does a plan save?

    python experiments/probe_plans.py DATA -o results/probe_plans

DATA holds `networks/skyplane-rt` and `wsdream/block`. Every value of these networks, and of a simulated one,
is known. A model is fitted on two random probes per user. Then each round picks probes, looks up their
values, updates the model, and compares its first choices and its predictions with the truth.

The regret is the mean, over the users, of the logarithm of the first choice's time over the best time. The
error is the mean absolute error of the logarithm, over a tenth of the pairs that are never probed.
Finished runs are kept in the output folder, and are not repeated.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import jqsp_jax as jq
from jqsp_jax.core.pair_keys import pair_keys
from jqsp_jax.plotting import BASE_STYLE

START = 2  # random probes per user
# The probes per user after each round, beyond the start.
ROUNDS = {
    "random": [2, 4, 6, 9, 12],
    "predicted best": [1, 2, 3, 4, 6],
    "choice": [1, 2, 3, 4, 6],
    "accuracy": [2, 4, 6, 9, 12, 16],
}
TARGETS = [6, 9, 12]  # a strategy must reach what random probing has after so many probes per user
RANKED = 20  # services per user, which is more than are ever probed or held out
HELD_OUT = 0.1
CUT = 40, 120  # the users and the services of the simulated network, and of each seed's part of the block


def networks(folder, seed):
    skyplane = Path(folder, "networks/skyplane-rt")
    yield (
        "skyplane-rt",
        jq.read(skyplane / "complete.csv", users=skyplane / "users.csv", services=skyplane / "services.csv"),
    )
    block = jq.read(Path(folder, "wsdream/block"), attributes="rt")
    random = np.random.default_rng(seed)
    users, services = (random.permutation(len(nodes)) for nodes in (block.users, block.services))
    yield "block", block.take((users[block.user] < CUT[0]) & (services[block.service] < CUT[1]))
    yield "simulated", jq.simulate(*CUT, seed=seed, attributes=["rt"])


def rows_of(truth, table):
    """The rows of `truth` that a table of pairs names; -1 for a pair that it lacks."""
    keys = pair_keys(truth.users.rows(table["user"]), truth.services.rows(table["service"]))
    return pd.Index(pair_keys(truth.user, truth.service)).get_indexer(keys)


def ranking(model, truth, allowed):
    """The best of the allowed rows of `truth`, with each user's in the order that `recommend` gives."""
    users, services = truth.users.ids[np.unique(truth.user)], truth.services.ids[np.unique(truth.service)]
    rows = rows_of(truth, jq.recommend(model, users, k=RANKED, among=services))
    return rows[(rows >= 0) & allowed[rows]]


def pick(strategy, model, truth, allowed, order, is_probed, budget, random):
    """The rows of `truth` to probe next."""
    if strategy == "random":
        return random.choice(np.flatnonzero(allowed & ~is_probed), budget, replace=False)
    if strategy == "predicted best":
        rows = order[~is_probed[order]]
        place = pd.Series(rows).groupby(truth.user[rows]).cumcount()
        return rows[np.argsort(place.to_numpy(), kind="stable")[:budget]]
    return rows_of(truth, jq.plan(model, budget, goal=strategy, among=truth.take(allowed).frame()))


def curves(truth, predictor, seed):
    """Yields each strategy's name, and its regret and its error after each round."""
    random = np.random.default_rng(seed)
    allowed = random.random(len(truth)) > HELD_OUT
    users = len(np.unique(truth.user))
    start = random.choice(np.flatnonzero(allowed), START * users, replace=False)
    logs = pd.Series(np.log(truth.values[:, 0]))
    best = logs[allowed].groupby(truth.user[allowed]).min()
    first_model = jq.fit(truth.take(start), predictor, seed=seed)
    for strategy in ROUNDS:
        model = first_model
        is_probed = np.isin(np.arange(len(truth)), start)
        order = None
        points = []
        for budget in np.diff([0, 0, *ROUNDS[strategy]]) * users:
            if budget:
                rows = pick(strategy, model, truth, allowed, order, is_probed, budget, random)
                assert not is_probed[rows].any()
                is_probed[rows] = True
                model = model.update(truth.take(rows))
            regret = np.nan
            if strategy != "accuracy":
                order = ranking(model, truth, allowed)
                regret = (logs[order].groupby(truth.user[order]).first() - best).mean()
            predicted = model.score(truth.user[~allowed], truth.service[~allowed])[:, 0]
            error = np.abs(np.log(predicted) - logs[~allowed]).mean()
            points.append((is_probed.sum() // users - START, regret, error))
        yield strategy, pd.DataFrame(points, columns=["probes", "regret", "error"])


def probes_needed(curve, level):
    """Where a curve first falls to `level`, by linear interpolation; NaN if it never does."""
    reached = np.flatnonzero(curve.to_numpy() <= level)
    if not len(reached):
        return np.nan
    step = curve.iloc[max(reached[0] - 1, 0) : reached[0] + 1][::-1]
    return np.interp(level, step.to_numpy(), step.index)


def savings(means):
    """The probes that each strategy needs, as a fraction of those that random probing needs."""
    rows = {}
    for measure, strategy in ("regret", "choice"), ("regret", "predicted best"), ("error", "accuracy"):
        for network, curve in means[measure].groupby("network", sort=False):
            own, at_random = (curve[network, name] for name in (strategy, "random"))
            levels = at_random[TARGETS]
            ratios = [probes_needed(own, level) / probes_needed(at_random, level) for level in levels]
            rows.setdefault(f"{measure}: {strategy}", {})[network] = np.exp(np.log(ratios).mean())
    table = pd.DataFrame(rows).T
    return table.assign(**{"geometric mean": np.exp(np.log(table).mean(axis=1, skipna=False))})


def draw(means, path):
    """Regret above and error below, with a column for each network."""
    styles = {
        "random": ("random", "#777777", "o--"),
        "predicted best": ("always the predicted best", "#E69F00", "s:"),
        "choice": ("plan", "#0072B2", "D-"),
        "accuracy": ("plan --goal accuracy", "#009E73", "^-"),
    }
    names = means.index.unique("network")
    with plt.rc_context(BASE_STYLE):
        figure, axes = plt.subplots(2, len(names), figsize=(10, 5.6), sharex=True, layout="constrained")
        for column, network in zip(axes.T, names, strict=True):
            for plot, measure in zip(column, ["regret", "error"], strict=True):
                for strategy, (label, colour, line) in styles.items():
                    curve = means[measure][network, strategy]
                    plot.plot(curve.index, curve, line, color=colour, label=label, markersize=4)
            column[0].set(title=network, ylim=(0, None))
            column[1].set(xlabel="probes per user, after the random start")
        axes[0, 0].set(ylabel="regret (log of chosen / best)")
        axes[1, 0].set(ylabel="error (mean absolute, of the log)")
        figure.legend(*axes[1, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
        figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("-o", "--output", type=Path, default="results/probe_plans")
    parser.add_argument("--model", default="jqsp-plus")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)

    runs = []
    for seed in range(options.seeds):
        for network, truth in networks(options.data, seed):
            path = options.output / f"{options.model}-{network}-{seed}.csv"
            if not path.exists():
                tables = dict(curves(truth, options.model, seed))
                pd.concat(tables, names=["strategy", "round"]).to_csv(path)
                print(f"seed {seed}: {network}", flush=True)
            runs.append(pd.read_csv(path).assign(network=network))
    means = pd.concat(runs).groupby(["network", "strategy", "probes"])[["regret", "error"]].mean()
    print(means.unstack("probes").round(3).to_string())
    print(f"\nProbes needed, as a fraction of random probing's:\n{savings(means).round(2).to_string()}")
    draw(means, options.output / f"{options.model}.png")


if __name__ == "__main__":
    main()
