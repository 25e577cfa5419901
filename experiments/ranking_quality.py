"""How fast is the service that each model recommends?

    python experiments/ranking_quality.py FOLDER --density 0.1

FOLDER is in WS-DREAM's format. Each model ranks, for every user, the services whose response time was held
out. The table gives the true response time of its first choice, averaged over users and seeds: among all
those services, and among random shortlists of ten, as when only a few do the job.
"""

import argparse

import numpy as np
import pandas as pd

import jqsp_jax as jq
from jqsp_jax.models.registry import MODELS

SHORTLIST = 10  # the services on one shortlist
DRAWS = 100  # the shortlists drawn for each user


def places(model):
    """Each service's place in each user's ranking."""
    users = model.data.users
    services = model.data.services
    ranking = jq.recommend(model, k=len(services), by="rt", include_measured=False)
    place = np.full((len(users), len(services)), np.inf)
    place[users.rows(ranking["user"]), services.rows(ranking["service"])] = ranking["rank"]
    return place


def first_choice_quality(place, truth, seed):
    """The mean true value of the first choice. The seed alone fixes the shortlists."""
    random = np.random.default_rng(seed)
    overall = []
    shortlisted = []
    for order, values in zip(place, truth, strict=True):
        offered = np.flatnonzero(~np.isnan(values))
        if len(offered):
            overall.append(values[offered[order[offered].argmin()]])
            lists = random.permuted(np.tile(offered, (DRAWS, 1)), axis=1)[:, :SHORTLIST]
            shortlisted.append(values[lists[np.arange(DRAWS), order[lists].argmin(axis=1)]].mean())
    return {"among all": np.mean(overall), f"among {SHORTLIST}": np.mean(shortlisted)}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder")
    parser.add_argument("--density", type=float, default=0.1)
    parser.add_argument("--models", default=",".join(MODELS), help="imean always runs")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()

    data = jq.read(options.folder)
    results = []
    for seed in range(options.seeds):
        train, test = jq.split(data, density=options.density, seed=seed)
        truth = np.full((len(data.users), len(data.services)), np.nan)
        truth[test.user, test.service] = test.values[:, data.attribute("rt")]
        results.append({"model": "best possible", **first_choice_quality(truth, truth, seed)})
        for name in dict.fromkeys(["imean", *options.models.split(",")]):
            results.append(
                {"model": name, **first_choice_quality(places(jq.fit(train, name, seed=seed)), truth, seed)}
            )
            print(f"seed {seed}:", *results[-1].values(), flush=True)

    means = pd.DataFrame(results).groupby("model", sort=False).mean()
    ratios = {f"times {name}": means / means.loc[name] for name in ("best possible", "imean")}
    print(f"\n{pd.concat({'response time': means, **ratios}, axis=1).round(3).to_string()}")


if __name__ == "__main__":
    main()
