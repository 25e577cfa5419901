"""The next call on real logs with times: fit on the past, then predict each coming round and update with it.

    python experiments/timed_logs.py FOLDER... [--model NAME] [--hide 0.2]

Each FOLDER holds past.csv.gz and next.csv.gz, as data/README.md describes. The log error is the mean absolute
error of the natural logarithm, over the successful calls of pairs that have an earlier value. With --hide,
that fraction of the pairs is left out of the fit and of the updates, and only those pairs are scored.
"""

import argparse
import logging
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd

import jqsp_jax as jq

PAIR = ["user", "service"]


def replay(folder, model_name, hide):
    """Returns every coming call with its predictions, and the median time of a round."""
    past, coming = (
        pd.read_csv(folder / f"{part}.csv.gz", dtype=dict.fromkeys(PAIR, str)) for part in ("past", "next")
    )
    pairs = past[PAIR].drop_duplicates()
    hidden = pd.MultiIndex.from_frame(pairs.sample(frac=hide, random_state=0))
    past = past[~pd.MultiIndex.from_frame(past[PAIR]).isin(hidden)]
    context = {side: path for side in ("users", "services") if (path := folder / f"{side}.csv").exists()}
    model = jq.fit(jq.read(past, **context), model_name)

    scored, seconds, last_round = [], [], past[:0]
    for _, calls in coming.groupby("time"):
        is_hidden = pd.MultiIndex.from_frame(calls[PAIR]).isin(hidden)
        asked = calls[is_hidden] if hide else calls
        start = perf_counter()
        model = model.update(last_round)
        predicted = model.predict(asked[PAIR], allow_unknown=True)
        seconds.append(perf_counter() - start)
        name = model.data.attribute_names[0]
        predicted["true"] = asked[name].where(asked[name] > 0)
        if hide:
            predicted["timeless"] = model.timeless().predict(asked[PAIR], allow_unknown=True)[name]
        if "success" in calls:
            last = past.groupby(PAIR)["success"].last().rename("last_outcome")
            predicted = predicted.join(last, on=PAIR).assign(success=asked["success"])
            past = pd.concat([past, calls[~is_hidden]])
        scored.append(predicted)
        last_round = calls[~is_hidden]
    return pd.concat(scored), name, np.median(seconds)


def summarise(table, name, hide):
    calls = table[table["true"].notna() & (table[f"{name}_measured"].notna() | bool(hide))]
    figures = {"calls": len(calls), "log error": np.abs(np.log(calls[name] / calls["true"])).mean()}
    if hide:
        figures["ignoring times"] = np.abs(np.log(calls["timeless"] / calls["true"])).mean()
    if f"{name}_low" in calls:
        figures["coverage"] = calls["true"].between(calls[f"{name}_low"], calls[f"{name}_high"]).mean()
    if f"{name}_p95" in calls:
        figures["below p95"] = (calls["true"] <= calls[f"{name}_p95"]).mean()
    if "success" in table and not hide:
        guesses = {
            "Brier": "availability",
            "of the mean": "availability_measured",
            "of the last": "last_outcome",
        }
        for label, column in guesses.items():
            figures[label] = np.square(table[column] - table["success"]).mean()
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--model", default="jqsp-plus")
    parser.add_argument("--hide", type=float, default=0.0)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)

    rows = {}
    for folder in arguments.folders:
        table, name, seconds = replay(folder, arguments.model, arguments.hide)
        rows[folder.name] = summarise(table, name, arguments.hide) | {"seconds a round": seconds}
    print(pd.DataFrame.from_dict(rows, orient="index").to_markdown(floatfmt=".4f"))


if __name__ == "__main__":
    main()
