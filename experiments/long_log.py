"""Times reading, saving and updating a long simulated log: 10 million timed calls on 5,000 pairs.

python experiments/long_log.py [--calls N] [--text-times]
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import jqsp_jax as jq

USERS, SERVICES = 50, 100
START = np.datetime64("2026-01-01", "ms")


def simulated_log(calls, first_call=0):
    random = np.random.default_rng(first_call)
    user, service = random.integers(USERS, size=calls), random.integers(SERVICES, size=calls)
    return pd.DataFrame(
        {
            "timestamp": START + 250 * (first_call + np.arange(calls)),
            "user": pd.Categorical.from_codes(user, [f"office-{number}" for number in range(USERS)]),
            "service": pd.Categorical.from_codes(service, [f"api-{number}" for number in range(SERVICES)]),
            "rt_ms": random.lognormal(3 + user / USERS + service / SERVICES, 0.4).round(2),
            "status": np.where(random.random(calls) < 0.02, 503, 200),
        }
    )


def measure(log):
    """Runs in a process of its own, so that its peak memory is that of reading."""
    start = time.perf_counter()
    data = jq.read(log)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    calls, path = len(data.calls), log.with_suffix(".jqsp")
    jq.fit(data, "imean").save(path)
    batch, updates = simulated_log(1000, first_call=calls), []
    for _ in range(5):
        start = time.perf_counter()
        jq.load(path).update(batch).save(path.with_name("updated.jqsp"))
        updates.append(time.perf_counter() - start)
    size = path.stat().st_size / 1e6
    print(f"| {calls:,} | {seconds:.1f} s, {peak:.2f} GiB | {size:.0f} MB | {np.median(updates):.2f} s |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--calls", type=int, default=10_000_000)
    parser.add_argument("--text-times", action="store_true", help="write the times as ISO text")
    parser.add_argument("--write", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.write:
        log = simulated_log(options.calls)
        if options.text_times:
            log["timestamp"] = np.datetime_as_string(log["timestamp"].to_numpy(), timezone="UTC")
        log.to_parquet(options.write)
    elif options.measure:
        measure(options.measure)
    else:
        print(
            "| Calls | Read from Parquet | Model file | Load, update with 1,000 calls, save "
            "|\n|---|---|---|---|",
            flush=True,
        )
        with tempfile.TemporaryDirectory() as folder:
            for calls in options.calls // 10, options.calls:
                for step in "--write", "--measure":
                    arguments = [*sys.argv, "--calls", str(calls), step, f"{folder}/log.parquet"]
                    subprocess.run([sys.executable, *arguments], check=True)
