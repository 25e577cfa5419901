"""Times every feature through the command line and the API, on simulated data. Run it on an idle machine.

    python experiments/features.py [--sizes small large] [--features fit predict]

A command's time is its whole process: "first" with the compile cache that the commands above it left, and
then once more. The API's time is that of a call in a running process that has made it before. What takes
over 20 s is timed only once, since starting and compiling are a small part of it.
"""

import argparse
import shlex
from contextlib import chdir
from pathlib import Path
from shutil import copy, rmtree
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
import pandas as pd
from timing import call, process

import jqsp_jax as jq

NET = Path(__file__).parents[1] / "data" / "preferences.toml"
SIZES = {  # users, services, measured pairs, candidates, choices
    "small": (50, 300, 2_500, 100, 20),
    "large": (1_000, 20_000, 300_000, 1_000_000, 2_000),
}
LONG = 20  # seconds
CONTEXT = "--users users.csv --services services.csv"


def write_files(users, services, pairs, candidates, choices):
    """Writes the inputs, and returns the id of a user and of a service."""
    data = jq.simulate(users, services, pairs / (users * services), seed=7)
    for name, part in zip(("train", "test"), jq.split(data, test=0.2), strict=True):
        part.frame().to_csv(f"{name}.csv", index=False)
    for side in ("user", "service"):
        data.nodes(side).context.to_csv(f"{side}s.csv", index_label=side)

    random = np.random.default_rng(7)
    offers = data.frame().dropna().sample(candidates, replace=True, random_state=7)
    offers["country"] = data.services.context["country"][offers["service"]].to_numpy()
    offers.drop(columns="user").assign(service=range(candidates)).to_csv("candidates.csv", index=False)
    shown = np.stack([random.choice(candidates, 4, replace=False) for _ in range(choices)])
    chosen = shown[range(choices), offers["tp"].to_numpy()[shown].argmax(axis=1)]
    offered = ["|".join(map(str, row)) for row in shown]
    pd.DataFrame({"chosen": chosen, "offered": offered}).to_csv("choices.csv", index=False)
    copy(NET, "net.toml")
    return data.users.ids[0], data.services.ids[0]


def features(user, service):
    """Yields each feature's name, command and Python call. A call runs only after its command."""

    def read():
        return jq.read("train.csv", users="users.csv", services="services.csv")

    def fitting(name, **settings):
        options = "".join(f" --{key} {value}" for key, value in settings.items())
        command = f"fit train.csv {CONTEXT} --model {name}{options} -o {name}.jqsp"
        return f"fit --model {name}{options}", command, lambda: jq.fit(read(), name, **settings)

    yield from map(fitting, ["imean", "uipcc", "pmf", "dnm", "two-tower"])
    yield fitting("jqsp-plus", effort="quick")

    path, net = "jqsp-plus.jqsp", jq.load_net("net.toml")
    model = jq.load(path)
    yield "info", f"info {path}", lambda: jq.load(path)
    yield "predict", f"predict {path} test.csv -o out.csv", lambda: model.predict("test.csv")
    yield "evaluate", f"evaluate {path} test.csv", lambda: jq.evaluate(model, "test.csv")
    yield "update", f"update {path} test.csv -o new.jqsp", lambda: model.update("test.csv")
    yield "recommend", f"recommend {path} --user {user}", lambda: jq.recommend(model, user)
    yield (
        "recommend --prefer",
        f"recommend {path} --user {user} --prefer net.toml",
        lambda: jq.recommend_preferred(model, user, net),
    )
    yield "similar", f"similar {path} --service {service}", lambda: jq.similar(model, service=service)
    yield "explain", f"explain {path}", lambda: jq.explain(model)
    yield "select", "select net.toml candidates.csv -k 10", lambda: jq.select(net, "candidates.csv", k=10)
    yield (
        "reweight",
        "reweight net.toml candidates.csv --choices choices.csv -o mine.toml",
        lambda: jq.reweight(net, "candidates.csv", choices="choices.csv"),
    )
    yield (
        "benchmark of imean and umean, 2 runs",
        "benchmark train.csv --test test.csv --models imean,umean --runs 2 -o runs",
        lambda: jq.benchmark(
            data := jq.read("train.csv"),
            mkdtemp(dir="."),
            models=["imean", "umean"],
            test=jq.read_more("test.csv", data),
            runs=2,
        ),
    )


def run(command):
    rmtree("runs", ignore_errors=True)  # or the benchmark would resume
    return process("-m", "jqsp_jax", *shlex.split(command), cache=Path("cache").resolve())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--features", nargs="+", default=[""], help="those whose names start like this")
    arguments = parser.parse_args()
    print("| Size | Feature | Command, first | Command, again | API |\n|---|---|---|---|---|")
    for size in arguments.sizes:
        with TemporaryDirectory() as folder, chdir(folder):
            for name, command, function in features(*write_files(*SIZES[size])):
                if name.startswith(tuple(arguments.features)):
                    times = [run(command).seconds]
                    if times[0] < LONG:
                        function()
                        times += [run(command).seconds, call(function)[0]]
                    print(f"| {size} | {name} |", *(f"{time:.3g} s |" for time in times), flush=True)
                elif "jqsp-plus" in name:  # the later features need its file
                    run(command)


if __name__ == "__main__":
    main()
