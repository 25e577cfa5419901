"""Writes the simulated example tables: python experiments/write_examples.py [FOLDER]"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import jqsp_jax as jq
from jqsp_jax.io.writing import write_table

USERS, SERVICES, NEWCOMERS = 24, 80, 4


def probe_log(pairs: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """One to four calls per pair, over a day. A call that fails is refused at once, or times out."""
    calls = pairs.loc[pairs.index.repeat(rng.integers(1, 5, len(pairs)))]
    calls = calls.iloc[rng.permutation(len(calls))]
    size = len(calls)
    success, jitter = rng.random(size) < calls["reliability"], rng.lognormal(0, 0.1, size)
    moments = pd.Timestamp("2026-03-02") + pd.to_timedelta(np.sort(rng.integers(86_400, size=size)), "s")
    return calls[["user", "service"]].assign(
        rt=np.where(success, calls["rt"] * jitter, rng.choice([0.002, 20.0], size)).round(3),
        tp=np.where(success, calls["tp"] / jitter, 0).round(2),
        success=success.to_numpy(int),
        timestamp=moments.strftime("%Y-%m-%dT%H:%M:%SZ"),
    )


def write_examples(folder: Path) -> None:
    rng = np.random.default_rng(0)
    network = jq.simulate(USERS, SERVICES + NEWCOMERS, 0.35, seed=0, attributes=("rt", "tp", "reliability"))
    services = network.services.context.reset_index(names="service")
    pairs = {"user": network.users.ids[[0, 3, 7]].repeat(4), "service": list(services["service"][:4]) * 3}
    tables = {
        "probes": probe_log(network.take(network.service < SERVICES).frame(), rng),
        "users": network.users.context.reset_index(names="user"),
        "services": services[:SERVICES],
        "newcomers": services[SERVICES:],
        "pairs": pd.DataFrame(pairs),
    }
    # The office stands where the first probe does, at another address, so that probe's calls can be its own.
    calls = tables["probes"].query("user == 'probe-00'")
    tables["office"] = tables["users"][:1].assign(user="office", ip="198.18.88.200")
    tables["office_probes"] = calls[:8].assign(user="office")
    for name, table in tables.items():
        write_table(table, folder / f"{name}.csv")


if __name__ == "__main__":
    write_examples(Path(sys.argv[1] if sys.argv[1:] else "data"))
