"""The command line that the benchmark scripts share. Each script resumes from the runs in its folder."""

import argparse
import logging
import sys

from jqsp_jax.evaluation.benchmark.report.typesetting import to_markdown
from jqsp_jax.models.registry import find_predictor

PAPER_DENSITIES = [0.05, 0.1, 0.15, 0.2, 0.25, 0.3]
# Built-in models with other settings. The scripts take these labels wherever they take a model's name.
VARIANTS = {
    "jqsp-sum-keys": ("jqsp", {"sum_keys": True}),  # the other reading of equation 9
    "dnm-equal": ("dnm", {"context": False, "loss": "squared"}),  # with JQSP's inputs and loss
}


def parse(description, output, *, runs=5, densities=None, models=None, more=None):
    """The script's arguments. Their `options` go straight into `benchmark`. `more` has further options."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", help="the data folder")
    parser.add_argument("-o", "--output", default=f"results/{output}", help="default: %(default)s")
    parser.add_argument("--runs", type=int, default=runs, help="default: %(default)s")
    if densities:
        parser.add_argument(
            "--densities", type=_list_of(float), default=densities, help="default: %(default)s"
        )
    if models:
        parser.add_argument("--models", type=_list_of(str), default=models, help="default: %(default)s")
    parser.add_argument("--set", action="append", default=[], metavar="[MODEL.]KEY=VALUE", help="a setting")
    parser.add_argument("--jobs", type=int, default=1, help="processes at once, one per GPU")
    parser.add_argument("--shard", type=_list_of(int, "/"), metavar="I/N", help="do one of N parts")
    parser.add_argument("--reuse-stale", action="store_true", help="keep runs that other code made")
    for option, details in (more or {}).items():
        parser.add_argument(option, **details)
    arguments = parser.parse_args()
    arguments.options = {name: getattr(arguments, name) for name in ("runs", "jobs", "shard", "reuse_stale")}
    settings = [text.partition("=") for text in arguments.set]
    arguments.options["settings"] = {key: value for key, _, value in settings}
    logging.basicConfig(format="%(message)s")
    logging.getLogger("jqsp_jax").setLevel(logging.INFO)
    return arguments


def with_variants(names):
    """Gives what `benchmark` takes as its models. A name may be a label of `VARIANTS`, or `LABEL=MODEL`."""
    models = {}
    for entry in names:
        label, _, name = entry.rpartition("=")
        model, settings = VARIANTS.get(name, (name, {}))
        models[label or name] = find_predictor(model, **settings)
    return models


def stop_unless_complete(*results):
    """Ends a shard that finishes before the others, since it has no tables to print."""
    if any(result.missing for result in results):
        sys.exit()


def show(*tables):
    for table in tables:
        if table.rows:
            print(to_markdown(table))


def _list_of(kind, separator=","):
    return lambda text: [kind(part) for part in text.split(separator)]
