"""Every model on the 5% sample of WS-DREAM, fitted on one attribute at a time.

    python experiments/sample_table.py sample

The folder holds train.csv.gz, test-rt.csv.gz (with weights), test-tp.csv.gz, userlist.txt and wslist.txt.
Its two attributes were sampled independently, so a joint fit would see more than 5% of the pairs.
"""

from pathlib import Path

from study_options import parse, show, stop_unless_complete

import jqsp_jax as jq
from jqsp_jax.evaluation.benchmark.report.tables import cold_table, errors_table
from jqsp_jax.models.registry import MODELS

# On one attribute, single-mgcn is jqsp.
EVERY_MODEL = [name for name in MODELS if name != "single-mgcn"]


def main():
    arguments = parse(__doc__, "sample", runs=3, models=EVERY_MODEL)
    folder = Path(arguments.data)
    results = {}
    context = {"users": folder / "userlist.txt", "services": folder / "wslist.txt"}
    for name, weight in {"rt": "weight", "tp": None}.items():
        train = jq.read(folder / "train.csv.gz", attributes=[name], **context)
        test = jq.read(folder / f"test-{name}.csv.gz", weight=weight)
        output = Path(arguments.output, name)
        results[name] = jq.benchmark(train, output, test=test, models=arguments.models, **arguments.options)
    stop_unless_complete(*results.values())
    tables = [table(result, name) for name, result in results.items() for table in (errors_table, cold_table)]
    show(*(table for table in tables if table.rows))


if __name__ == "__main__":
    main()
