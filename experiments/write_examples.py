"""Writes the simulated example tables: python experiments/write_examples.py [FOLDER]"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import jqsp_jax as jq
from jqsp_jax.io.writing import write_table

USERS, SERVICES, NEWCOMERS = 24, 80, 4
START = pd.Timestamp("2026-03-02")
DAY, HOUR, MINUTE = 86_400, 3600, 60
TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"
TIMEOUT = 20.0
# A fast service with many users and no earlier failure. It answers in the first late round, and never again.
DEAD_SERVICE, LATE_ROUNDS, OTHER_SERVICES = "api-28", 7, 3


def probe_log(pairs: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """One to four calls per pair, over a day. A call that fails is refused at once, or times out."""
    calls = pairs.loc[pairs.index.repeat(rng.integers(1, 5, len(pairs)))]
    calls = calls.iloc[rng.permutation(len(calls))]
    size = len(calls)
    success, jitter = rng.random(size) < calls["reliability"], rng.lognormal(0, 0.1, size)
    moments = START + pd.to_timedelta(np.sort(rng.integers(DAY, size=size)), "s")
    return log_rows(calls, success, jitter, rng.choice([0.002, TIMEOUT], size), moments)


def late_rounds(pairs: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Hourly rounds after that day, in which one service dies while its users' other calls go on."""
    dead = pairs[pairs["service"] == DEAD_SERVICE]
    sound = pairs[pairs["user"].isin(dead["user"]) & (pairs["reliability"] == 1)].drop(
        dead.index, errors="ignore"
    )
    probed = pd.concat([dead, sound.groupby("user").tail(OTHER_SERVICES)])
    calls = pd.concat([probed.assign(hour=hour) for hour in range(LATE_ROUNDS)])
    calls["second"] = DAY + HOUR * calls["hour"] + rng.integers(5 * MINUTE, size=len(calls))
    calls = calls.sort_values("second", kind="stable")
    success = (calls["service"] != DEAD_SERVICE) | (calls["hour"] == 0)
    moments = START + pd.to_timedelta(calls["second"].to_numpy(), "s")
    return log_rows(calls, success, rng.lognormal(0, 0.1, len(calls)), TIMEOUT, moments)


def log_rows(
    calls: pd.DataFrame,
    success: pd.Series,
    jitter: np.ndarray,
    time_to_fail: np.ndarray | float,
    moments: pd.DatetimeIndex,
) -> pd.DataFrame:
    """The calls as a probe would write them."""
    return calls[["user", "service"]].assign(
        rt=np.where(success, calls["rt"] * jitter, time_to_fail).round(3),
        tp=np.where(success, calls["tp"] / jitter, 0).round(2),
        success=success.to_numpy(int),
        timestamp=moments.strftime(TIME_FORMAT),
    )


def write_examples(folder: Path) -> None:
    rng = np.random.default_rng(0)
    network = jq.simulate(USERS, SERVICES + NEWCOMERS, 0.35, seed=0, attributes=("rt", "tp", "reliability"))
    services = network.services.context.reset_index(names="service")
    pairs = {"user": network.users.ids[[0, 3, 7]].repeat(4), "service": list(services["service"][:4]) * 3}
    called = network.take(network.service < SERVICES).frame()
    tables = {
        "probes": pd.concat([probe_log(called, rng), late_rounds(called, rng)]),
        "users": network.users.context.reset_index(names="user"),
        "services": services[:SERVICES],
        "newcomers": services[SERVICES:],
        "mirrors": services[:SERVICES][["service"]].assign(api=services["address"].str.split("/").str[-1]),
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
