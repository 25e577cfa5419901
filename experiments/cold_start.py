"""Errors on known pairs, new users and new services, against a baseline of biases.

    python experiments/cold_start.py ml-1m --seeds 1
    python experiments/cold_start.py wsdream --density 0.05 --models two-tower,jqsp-plus

A tenth of the users and a tenth of the services lose all their pairs. A fifth of the other pairs are the
known test pairs, and the rest is for training. Each attribute is fitted alone. The error is the RMSE for
ratings and the MAE for all else.
"""

import argparse
from dataclasses import dataclass

import numpy as np
import pandas as pd

import jqsp_jax as jq

COLD_FRACTION = 0.1
TEST_FRACTION = 0.2
ROUNDS = 10  # of fitting the services' biases and the users' in turn
SHRINKAGE = {"user": 15, "service": 10}  # for ratings, as in Surprise's BaselineOnly


@dataclass(frozen=True)
class Biases:
    """A centre plus a user's and a service's bias: shrunk means of ratings, or medians of log QoS.

    A new node gets 0 for ratings, and for QoS the median bias of its provider, else AS, else country.
    """

    def fit(self, data, run):
        is_rating = data.attributes[0].kind == "rating"
        values = data.values[:, 0] if is_rating else np.log(data.values[:, 0])
        centre = values.mean() if is_rating else np.median(values)
        nodes = {"user": data.users, "service": data.services}
        rows = {"user": data.user, "service": data.service}
        bias = {side: np.zeros(len(nodes[side])) for side in nodes}
        for _ in range(ROUNDS):
            for side, other in (("service", "user"), ("user", "service")):
                groups = pd.Series(values - centre - bias[other][rows[other]]).groupby(rows[side])
                found = groups.sum() / (groups.size() + SHRINKAGE[side]) if is_rating else groups.median()
                bias[side] = found.reindex(range(len(nodes[side]))).to_numpy()
        for side in nodes:
            bias[side] = np.nan_to_num(
                bias[side] if is_rating else with_group_medians(bias[side], nodes[side])
            )
        return jq.Fit({"centre": centre, **bias})

    def scorer(self, state, data):
        def score(user, service):
            total = (state["centre"] + state["user"][user] + state["service"][service])[:, None]
            values = total if data.attributes[0].kind == "rating" else np.exp(total)
            return values.clip(data.values.min(), data.values.max())

        return score


def with_group_medians(bias, nodes):
    """Fills each missing bias with the median of the node's provider, else its AS, else its country."""
    own = pd.Series(bias, nodes.ids)
    filled = own
    for role in ("provider", "system", "country"):
        if (group := nodes.role(role)) is not None:
            filled = filled.fillna(own.groupby(group).transform("median"))
    return filled.to_numpy()


def cold_split(data, seed):
    """The training pairs, and the three test sets by name."""
    random = np.random.default_rng(seed)
    new_user = (random.permutation(len(data.users)) < round(COLD_FRACTION * len(data.users)))[data.user]
    new_service = (random.permutation(len(data.services)) < round(COLD_FRACTION * len(data.services)))[
        data.service
    ]
    train, known = jq.split(data.take(~new_user & ~new_service), test=TEST_FRACTION, seed=seed)
    return train, {
        "known": known,
        "new user": data.take(new_user & ~new_service),
        "new service": data.take(new_service & ~new_user),
    }


def error(model, test):
    """The RMSE for ratings, and the MAE for any other attribute."""
    residuals = model.score(test.user, test.service) - test.values
    return (
        np.sqrt(np.mean(residuals**2)) if test.attributes[0].kind == "rating" else np.mean(np.abs(residuals))
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", help="a WS-DREAM or MovieLens folder, or a table of measurements")
    parser.add_argument("--users", help="the users' context table")
    parser.add_argument("--services", help="the services' context table")
    parser.add_argument("--attributes", help="A,B; by default all times, rates and ratings")
    parser.add_argument("--density", type=float, help="first thin the data to this fraction of all pairs")
    parser.add_argument("--models", default="two-tower,jqsp-plus")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()

    everything = jq.read(options.data, users=options.users, services=options.services)
    names = [
        attribute.name for attribute in everything.attributes if attribute.kind in ("time", "rate", "rating")
    ]
    models = {"biases": Biases} | {name: name for name in options.models.split(",")}
    results = []
    for attribute in options.attributes.split(",") if options.attributes else names:
        for seed in range(options.seeds):
            data = everything.select([attribute])
            if options.density:
                data = jq.split(data, density=options.density, seed=seed)[0]
            train, tests = cold_split(data, seed)
            for name, predictor in models.items():
                model = jq.fit(train, predictor, seed=seed)
                errors = {part: error(model, test) for part, test in tests.items()}
                results.append({"attribute": attribute, "model": name, **errors})
                print(
                    attribute,
                    name,
                    f"seed {seed}:",
                    *(f"{value:.4g}" for value in errors.values()),
                    flush=True,
                )

    means = pd.DataFrame(results).groupby(["attribute", "model"], sort=False).mean()
    gains = 100 * (1 - means.div(means.xs("biases", level="model"), level="attribute"))
    print(f"\nMean error over {options.seeds} seeds\n{means.to_string(float_format='{:.4g}'.format)}")
    print(f"\nPercent below the baseline\n{gains.drop(index='biases', level='model').round(1).to_string()}")


if __name__ == "__main__":
    main()
