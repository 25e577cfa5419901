"""Every model on the 5% sample of WS-DREAM, and the evidence for claims C3 and C5 at the set's full width.

    python experiments/sample_table.py sample
    python experiments/sample_table.py sample --runs 1 --joint --models uipcc,pmf,dnm,mlp-anfm,jqsp

The folder holds train.csv.gz, test-rt.csv.gz (with weights), test-tp.csv.gz, userlist.txt and wslist.txt.
Its two attributes were sampled independently, so a joint fit sees more than 5% of the pairs, and its errors
cannot stand beside published ones. By default, models are therefore fitted on one attribute at a time.
"""

from pathlib import Path

import pandas as pd
from claims import TABLE_CLAIMS, AcrossUsers, evidence_table, other_comparisons_table
from study_options import VARIANTS, parse, show, stop_unless_complete, with_variants

import jqsp_jax as jq
from jqsp_jax.evaluation.benchmark.report.tables import cold_table, errors_table
from jqsp_jax.models.registry import MODELS

# On one attribute, single-mgcn is jqsp.
EVERY_MODEL = [name for name in (*MODELS, *VARIANTS) if name != "single-mgcn"]
WEIGHTS = {"rt": "weight", "tp": None}
CLAIMS = {name: parts for name, parts in TABLE_CLAIMS.items() if name.startswith(("C3", "C5"))}
OPTIONS = {"--joint": {"action": "store_true", "help": "fit each model once, on both attributes"}}


def main():
    arguments = parse(__doc__, "sample", runs=3, models=EVERY_MODEL, more=OPTIONS)
    folder = Path(arguments.data)
    context = {"users": folder / "userlist.txt", "services": folder / "wslist.txt"}
    options = {"models": with_variants(arguments.models), "keep_predictions": True, **arguments.options}
    fits = {"joint": list(WEIGHTS)} if arguments.joint else {name: [name] for name in WEIGHTS}
    results = {}
    for fit, names in fits.items():
        train = jq.read(folder / "train.csv.gz", attributes=names, **context)
        tests = [jq.read(folder / f"test-{name}.csv.gz", weight=WEIGHTS[name]) for name in names]
        output = Path(arguments.output, fit)
        results[output] = jq.benchmark(train, output, test=tests, **options)
    stop_unless_complete(*results.values())

    for result in results.values():
        for name in result.runs["attribute"].unique():
            show(errors_table(result, name), cold_table(result, name))
    runs = pd.concat(
        result.runs.assign(predictions=result.runs["predictions"].map(output.joinpath))
        for output, result in results.items()
    )
    evidence = AcrossUsers(runs)
    show(evidence_table(evidence, CLAIMS), other_comparisons_table(evidence))


if __name__ == "__main__":
    main()
