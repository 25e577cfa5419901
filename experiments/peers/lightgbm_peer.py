"""LightGBM on out-of-fold group statistics, with an absolute loss on log values: the strongest simple peer.

python experiments/peers/lightgbm_peer.py SAMPLE [rt|tp]

It uses nothing from jqsp_jax, so that its time is its own.
"""

import csv
import sys
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

FOLDS, TREES = 10, 600
SETTINGS = {
    "objective": "l1",
    "learning_rate": 0.05,
    "num_leaves": 127,
    "min_data_in_leaf": 30,
    "feature_fraction": 0.6,
    "verbose": -1,
}
KEYS = [["user"], ["service"], ["provider"]]
KEYS += [["user", group] for group in ("provider", "ip", "system", "country", "host", "folder", "file")]
KEYS += [
    [f"user_{group}", end] for group in ("system", "country", "subnet") for end in ("service", "provider")
]


def read_context(folder):
    """The users' and the services' tables, with each label as a number."""

    def read(name):
        options = {"sep": "\t", "skiprows": [1], "encoding": "latin-1", "quoting": csv.QUOTE_NONE}
        table = pd.read_csv(folder / name, index_col=0, na_values="null", **options)
        names = {
            "[IP Address]": "ip",
            "[Country]": "country",
            "[AS]": "system",
            "[Service Provider]": "provider",
        }
        return table.rename(columns=names | {"[Latitude]": "lat", "[Longitude]": "lon"})

    def numbered(labels):
        codes = pd.factorize(labels)[0]
        return np.where(codes < 0, -1 - np.arange(len(codes)), codes)  # each blank is a group of its own

    users, services = read("userlist.txt"), read("wslist.txt")
    users["subnet"] = users["ip"].str.rpartition(".")[0]
    address = services["[WSDL Address]"]
    services["host"] = address.str.split("/").str.get(2)
    services["folder"], _, services["file"] = address.str.lower().str.rpartition("/").T.to_numpy()
    users, services = (
        table.apply(lambda cells: cells if cells.dtype.kind == "f" else numbered(cells))
        for table in (users, services)
    )
    return users.add_prefix("user_"), services


class Peer:
    def __init__(self, folder, attribute):
        self.users, self.services = read_context(folder)
        table = pd.read_csv(folder / "train.csv.gz").dropna(subset=attribute)
        self.known = self.joined(table).assign(log=np.log(table[attribute]))
        fold = np.random.default_rng(0).integers(FOLDS, size=len(table))
        inputs = np.vstack([features(self.known[fold != k], self.known[fold == k]) for k in range(FOLDS)])
        target = self.known["log"].to_numpy()[np.argsort(fold, kind="stable")]
        self.booster = lightgbm.train(SETTINGS, lightgbm.Dataset(inputs, target), TREES)

    def joined(self, pairs):
        return pairs[["user", "service"]].join(self.users, on="user").join(self.services, on="service")

    def predict(self, pairs):
        return np.exp(self.booster.predict(features(self.known, self.joined(pairs))))


def features(known, pairs):
    log = known["log"]
    of_user = (log - log.groupby(known["service"]).transform("mean")).groupby(known["user"]).mean()
    of_service = (log - known["user"].map(of_user)).groupby(known["service"]).mean()
    known = known.assign(residual=log - known["user"].map(of_user) - known["service"].map(of_service))
    user, service = pairs["user"].map(of_user), pairs["service"].map(of_service)
    columns = [user, service, user + service, pairs[["user_lat", "user_lon", "lat", "lon"]]]
    for keys in KEYS:
        summary = known.groupby(keys).agg(
            {"log": ["median", "min", "max"], "residual": ["mean", "std", "size"]}
        )
        columns.append(pairs[keys].join(summary.set_axis(range(6), axis=1), on=keys).drop(columns=keys))
    return np.column_stack(columns)


if __name__ == "__main__":
    folder, attribute = Path(sys.argv[1]), (sys.argv[2:] or ["rt"])[0]
    test = pd.read_csv(folder / f"test-{attribute}.csv.gz")
    error = Peer(folder, attribute).predict(test) - test[attribute]
    mae, mse = (np.average(x, weights=test.get("weight")) for x in (error.abs(), error**2))
    print(f"{attribute} {mae:.4f} / {mse**0.5:.4f}")
