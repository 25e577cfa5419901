"""Times jqsp_jax beside each peer, on JAX's default device. Run it on an idle machine.

    pip install ".[peers]"
    python experiments/speed.py DATA [--rows quick standard ...]

DATA holds the folders wsdream/ and movielens/ that data/README.md describes. L is the wall time of the
LightGBM peer's whole process. "Cold" starts from an empty compile cache.
"""

import argparse
import os
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import jax
import pandas as pd
from plus_accuracy import wsdream_sample
from timing import call, process

import jqsp_jax as jq

HERE = Path(__file__).parent
FIT = """
import sys, time, jqsp_jax as jq
folder, output, model, names, *effort = sys.argv[1:]
data = jq.read(f"{folder}/train.csv.gz", attributes=names.split(","),
               users=f"{folder}/userlist.txt", services=f"{folder}/wslist.txt")
start = time.perf_counter()
model = jq.fit(data, model, **dict(zip(["effort"], effort)))
print(f"fit alone {time.perf_counter() - start:.1f} s", end="")
model.save(output)
for name in data.attribute_names:
    score = jq.evaluate(model, f"{folder}/test-{name}.csv.gz", weight="weight" if name == "rt" else None)
    print(f"; {name} {score.mae[name]:.4f} / {score.rmse[name]:.4f}", end="")
"""


class Bench:
    """Each public method yields rows of (work, seconds, remark)."""

    def __init__(self, data, scratch):
        self._data, self._sample, self._scratch = data, data / "wsdream", scratch

    def quick(self):
        yield from self._fit("quick", "jqsp-plus", "rt", "quick")

    def standard(self):
        yield from self._fit("standard", "jqsp-plus", "rt", "standard")

    def jqsp(self):
        yield from self._fit("jqsp", "jqsp", "rt,tp", caches=["cold"])

    def step(self):
        from peers.torch_jqsp import compare_steps

        times = compare_steps(wsdream_sample(self._data, "rt", "tp")[0], steps=30)
        yield (
            "jqsp, one training step",
            times["jax_seconds"],
            _beside("PyTorch", times["torch_seconds"], times["jax_seconds"]),
        )

    def baselines(self):
        from peers.surprise_peers import item_knn, user_knn

        train, (test,) = wsdream_sample(self._data, "rt")
        seconds, _ = call(lambda: jq.fit(train, "pmf"), 3)
        yield "pmf, fit", seconds, self._in_l(seconds)
        seconds, _ = call(lambda: jq.fit(train, "uipcc").score(test.user, test.service), 3)
        theirs = sum(sum(peer(train, test)[:2]) for peer in (user_knn, item_knn))
        yield (
            "uipcc, fit and test pairs",
            seconds,
            f"{self._in_l(seconds)}; {_beside('Surprise', theirs, seconds)}",
        )

    def predict(self):
        from peers.lightgbm_peer import Peer

        path, pairs = self._standard_model(), self._scratch / "pairs.csv"
        model = jq.load(path)
        one_user = pd.DataFrame({"user": model.data.users.ids[0], "service": model.data.services.ids})
        yield "one user, every service", call(lambda: model.predict(one_user), 9)[0], "model loaded"
        one_user[:10].to_csv(pairs, index=False)
        yield "jqsp --help", call(lambda: self._process("-m", "jqsp_jax", "--help"), 5)[0], ""
        yield (
            "jqsp predict, ten pairs",
            call(lambda: self._process("-m", "jqsp_jax", "predict", path, pairs), 3)[0],
            "",
        )

        ours = self._process("-m", "jqsp_jax", "predict", path, "-o", self._scratch / "all.parquet").seconds
        every = pd.read_parquet(self._scratch / "all.parquet", columns=["user", "service"]).astype(int)
        peer = Peer(self._sample, "rt")
        theirs, _ = call(lambda: peer.predict(every))
        yield (
            f"jqsp predict, {len(every):,} pairs to Parquet",
            ours,
            _beside("LightGBM, in process,", theirs, ours),
        )

    def newcomer(self):
        examples = HERE.parent / "data"
        probes = jq.read(
            examples / "probes.csv", users=examples / "users.csv", services=examples / "services.csv"
        )
        jq.fit(jq.simulate_log().data).save(self._scratch / "fortnight.jqsp")
        jq.fit(probes).save(self._scratch / "probes.jqsp")
        for name, path in (
            ("a simulated fortnight", self._scratch / "fortnight.jqsp"),
            ("the example probes", self._scratch / "probes.jqsp"),
            ("the WS-DREAM sample", self._standard_model()),
        ):
            yield f"recommend for a newcomer, {name}", *_time_newcomer(jq.load(path))

    def towers(self):
        from peers.surprise_peers import svdpp

        train, test = jq.split(jq.read(self._data / "movielens" / "ml-1m"), test=0.2, seed=0)
        seconds, model = call(lambda: jq.fit(train, "two-tower"))
        peer, rmse = svdpp(train, test), jq.evaluate(model, test).rmse.item()
        remark = f"RMSE {rmse:.4f}; {_beside(f'SVD++ (RMSE {peer.rmse:.4f})', peer.fit_seconds, seconds)}"
        yield "two-tower, fit on MovieLens 1M, cold", seconds, remark

    @cached_property
    def _yardstick(self):
        run = self._process(HERE / "peers" / "lightgbm_peer.py", self._sample)
        _show("L: LightGBM", run.seconds, run.output)
        return run.seconds

    def _standard_model(self):
        path = self._scratch / "standard.jqsp"
        if not path.exists():
            self._process("-c", FIT, self._sample, path, "jqsp-plus", "rt")
        return path

    def _in_l(self, seconds):
        return f"{seconds / self._yardstick:.2f} L"

    def _process(self, *arguments, cache="shared"):
        return process(*arguments, cache=self._scratch / cache)

    def _fit(self, name, *arguments, caches=("cold", "warm")):
        for cache in caches:
            run = self._process(
                "-c", FIT, self._sample, self._scratch / f"{name}.jqsp", *arguments, cache=name
            )
            yield (
                f"{name}, {cache}",
                run.seconds,
                f"{self._in_l(run.seconds)}; {run.gib:.1f} GiB; {run.output}",
            )


def _time_newcomer(model):
    known = model.data.users.ids[0]
    jq.recommend(model, known)
    compilations = []

    def count(event, seconds, **details):
        compilations.append(event.endswith("backend_compile_duration"))

    jax.monitoring.register_event_duration_secs_listener(count)
    seconds, _ = call(lambda: jq.recommend(model, {"country": "Germany"}), 9)
    jax.monitoring.unregister_event_duration_listener(count)
    ordinary, _ = call(lambda: jq.recommend(model, known), 9)
    return seconds, f"{sum(compilations)} compilations; a known user takes {ordinary:.3g} s"


def _beside(peer, theirs, ours):
    return f"{peer} takes {theirs:.3g} s, {theirs / ours:.1f} times as long"


def _show(work, seconds, remark):
    print(f"| {work} | {seconds:.3g} s | {remark} |", flush=True)


def main():
    rows = [name for name in vars(Bench) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", nargs="+", choices=rows, default=rows)
    arguments = parser.parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the processes and the peers share a GPU
    with TemporaryDirectory() as scratch:
        bench = Bench(arguments.data, Path(scratch))
        for name in arguments.rows:
            for row in getattr(bench, name)():
                _show(*row)


if __name__ == "__main__":
    main()
