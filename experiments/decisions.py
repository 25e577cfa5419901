"""How good and how steady the choices are, and whether `chance` is calibrated.

    python experiments/decisions.py DATA [--parts steady simulated czech] [--model NAME] [--seeds 0 1 2 3 4]

DATA holds the folder timed/czech that data/README.md describes. All else is simulated.
"""

import argparse
import logging
from pathlib import Path

import numpy as np
import pandas as pd

import jqsp_jax as jq

PAIR = ["user", "service"]
BINS = [0, 0.2, 0.5, 0.8, 1]
HOURS = 24


def fortnight(seed, model):
    """12 offices and 48 mirrors of four APIs. The model knows 14 days, and one more day is to come."""
    log = jq.simulate_log(days=15, seed=seed)
    now = log.end - pd.Timedelta(hours=HOURS)
    mirrors = pd.DataFrame({"service": log.data.services.ids, "api": np.arange(48) % 4})
    return log, now, jq.fit(jq.split(log.data, before=str(now))[0], model), mirrors


def steadiness(log, now, model, mirrors):
    """Updates every hour. Gives the dead and the slow choices at the end and at the worst hour."""
    kept = free = jq.recommend(model, among=mirrors, per="api")
    coming, rows = jq.split(log.data, before=str(now))[1], []
    for hour in range(HOURS):
        until = now + pd.Timedelta(hours=hour + 1)
        calls, coming = jq.split(coming, before=str(until)) if hour < HOURS - 1 else (coming, None)
        model = model.update(calls)
        kept = jq.recommend(model, among=mirrors, per="api", current=kept)
        before, free = free, jq.recommend(model, among=mirrors, per="api")
        truth = log.truth(until).merge(mirrors)
        truth["best"] = (
            truth["rt"].where(truth["availability"] > 0).groupby([truth.user, truth.api]).transform("min")
        )
        chosen = kept[PAIR].merge(truth)
        rows.append(
            {
                "dead": (chosen["availability"] == 0).sum(),
                "slow": (chosen["rt"] > 1.25 * chosen["best"]).sum(),
                "changes": kept["changed"].sum(),
                "changes without current": (free["service"] != before["service"]).sum(),
            }
        )
    hours = pd.DataFrame(rows)
    worst = hours[["dead", "slow"]].max().add_suffix(", worst hour")
    return pd.concat([hours[["dead", "slow"]].iloc[-1], worst, hours.filter(like="changes").sum()])


def cases(model, truth, limits):
    """Each pair's chance and outcome for every limit. A limit is a list of (quantity, sign, number)."""
    tables = []
    for limit in limits:
        texts = [f"{name}{sign}{number}" for name, sign, number in limit]
        table = jq.recommend(model, k=10**6, require=texts, min_chance=0)[[*PAIR, "chance"]].merge(truth)
        kind = " and ".join(name for name, _, _ in limit)
        tables.append(table.assign(kind=kind, met=table.eval(" and ".join(texts)))[["kind", "chance", "met"]])
    return pd.concat(tables)


def limits_for(truth, name, availability):
    """Limits at the deciles of the true values."""
    levels = np.arange(1, 10) / 10
    usual = [[(name, "<", limit)] for limit in truth[name].quantile(levels)]
    tails = [[(f"{name}_p95", "<", limit)] for limit in truth[f"{name}_p95"].quantile(levels)]
    return usual + tails + [[*tail, ("availability", ">", availability)] for tail in tails if availability]


def simulated_cases(log, now, model, _):
    """The truth is the simulator's own, over the next 20 hours. A service that is down meets nothing."""
    hours = [log.truth(now + pd.Timedelta(hours=hour + 0.5)) for hour in range(20)]
    medians = np.stack([hour["rt"] for hour in hours])
    calls = medians * np.random.default_rng(0).lognormal(0, 0.1, (100, *medians.shape))
    truth = hours[0].assign(rt=np.median(medians, axis=0), rt_p95=np.quantile(calls, 0.955, axis=(0, 1)))
    limits = limits_for(truth, "rt", 0.99)
    truth.loc[truth["availability"] == 0, ["rt", "rt_p95"]] = np.inf
    return cases(model, truth, limits)


def czech_cases(folder, model, hidden):
    """The truth is the median and the 95th percentile of the next 20 calls. Some pairs may be hidden."""
    past, coming = (pd.read_csv(folder / f"{name}.csv.gz").iloc[:, :4] for name in ("past", "next"))
    name = past.columns[3]
    pairs = past[PAIR].drop_duplicates().sample(frac=1 - hidden, random_state=0)
    fitted = jq.fit(jq.read(past.merge(pairs), attributes=name), model)
    calls = coming[coming[name] > 0].astype({"user": str, "service": str}).groupby(PAIR)[name]
    truth = pd.DataFrame({name: calls.median(), f"{name}_p95": calls.quantile(0.95)}).reset_index()
    return cases(fitted, truth, limits_for(truth, name, None))


def calibration(table):
    table = pd.concat([table, table.assign(kind="all")], ignore_index=True)
    bins = table.groupby(["kind", pd.cut(table["chance"], BINS, include_lowest=True)], observed=True)
    return bins.agg(cases=("met", "size"), given=("chance", "mean"), true=("met", "mean")).round(3)


def main():
    parts = ["steady", "simulated", "czech"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--model", default="jqsp-plus")
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    arguments = parser.parse_args()
    logging.getLogger("jqsp_jax").setLevel(logging.ERROR)
    if {"steady", "simulated"} & set(arguments.parts):
        logs = {seed: fortnight(seed, arguments.model) for seed in arguments.seeds}
    if "steady" in arguments.parts:
        print(pd.DataFrame({seed: steadiness(*log) for seed, log in logs.items()}), flush=True)
    if "simulated" in arguments.parts:
        print(calibration(pd.concat(simulated_cases(*log) for log in logs.values())), flush=True)
    for hidden in (0, 0.25) if "czech" in arguments.parts else ():
        print(f"czech, with {hidden:.0%} of the pairs hidden")
        print(calibration(czech_cases(arguments.data / "timed" / "czech", arguments.model, hidden)))


if __name__ == "__main__":
    main()
