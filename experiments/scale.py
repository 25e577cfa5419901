"""Time and peak memory of `jqsp fit` and `jqsp predict` as simulated data grows. Run it on an idle machine.

python experiments/scale.py [--cases plus-1m plus-10m] [--set KEY=VALUE]...
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import process

CASES = {
    "plus-1m": ("jqsp-plus", 10_000, 200_000, 0.0005, ("rt",)),
    "plus-10m": ("jqsp-plus", 10_000, 200_000, 0.005, ("rt",)),
    "jqsp-5": ("jqsp", 339, 5825, 0.05, ("rt", "tp")),
    "jqsp-30": ("jqsp", 339, 5825, 0.3, ("rt", "tp")),
}
SIMULATE = """
import sys, jqsp_jax as jq
folder, users, services, density, *attributes = sys.argv[1:]
data = jq.simulate(int(users), int(services), float(density), attributes=tuple(attributes))
train, test = jq.split(data, test=20_000 / len(data))
for name, table in [("train", train.frame()), ("test", test.frame())]:
    table.to_parquet(f"{folder}/{name}.parquet")
for side in ("user", "service"):
    data.nodes(side).context.reset_index(names=side).to_parquet(f"{folder}/{side}s.parquet")
"""


def measure(name, settings, folder):
    model, *shape, attributes = CASES[name]
    # In a process of its own, since a child's peak memory starts from its parent's.
    process("-c", SIMULATE, folder, *shape, *attributes, cache=folder)
    context = [f"--{side}={folder / side}.parquet" for side in ("users", "services")]
    commands = {
        "fit": [folder / "train.parquet", *context, "--model", model, *settings, "-o", folder / "m.jqsp"],
        "predict": [folder / "m.jqsp", folder / "test.parquet", "-o", folder / "out.parquet"],
    }
    for command, arguments in commands.items():
        run = process("-m", "jqsp_jax", command, *arguments, cache=folder / "cache")
        print(f"| {name} | {command} | {run.seconds:.0f} s | {run.gib:.1f} GiB |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    for name in arguments.cases:
        with TemporaryDirectory() as folder:
            measure(name, [f"--set={text}" for text in arguments.set], Path(folder))


if __name__ == "__main__":
    main()
