"""Does joint training help, at equal numbers of measured pairs?

    python experiments/joint_training.py wsdream

Each model is fitted twice on every split: on both attributes together, and on each one alone. The two see the
very same pairs, and are scored on the same rows, so the second attribute brings no further pair with it.
"""

import pandas as pd
from claims import CONFIDENCE, AcrossSplits, beats, evidence_table, interval_text
from study_options import parse, show, stop_unless_complete, with_variants

import jqsp_jax as jq
from jqsp_jax.evaluation.benchmark.report.tables import percent
from jqsp_jax.evaluation.benchmark.report.typesetting import ReportTable


def paired_table(runs, models):
    """Each model's errors alone and jointly, with the gain and its interval."""
    rows = []
    for model in models:
        joint = f"{model} joint"
        alone = f"{model} alone"
        for (attribute, density), cell in runs.groupby(["attribute", "density"]):
            means = cell.groupby("model")[["mae", "rmse"]].mean()
            evidence = AcrossSplits(cell)
            errors = ["{:#.4g} / {:#.4g}".format(*means.loc[way]) for way in (alone, joint)]
            gains = [evidence.outcome(joint, alone, attribute, metric) for metric in ("mae", "rmse")]
            rows.append([model, attribute, percent(density), *errors, *map(interval_text, gains)])
    header = ["Model", "Attribute", "Density", "Alone", "Joint", "Gain in MAE", "Gain in RMSE"]
    note = (
        "Errors are MAE / RMSE. A gain is by how many percent the joint fit's error is lower, with a "
        f"{CONFIDENCE:.0%} t interval over the paired splits."
    )
    return ReportTable("Joint against separate training", header, rows, label_columns=3, note=note)


def main():
    arguments = parse(__doc__, "joint-training", densities=[0.05, 0.1, 0.3], models=["jqsp", "jqsp-plus"])
    data = jq.read(arguments.data)
    models = with_variants(arguments.models)
    options = {
        "models": models,
        "densities": arguments.densities,
        "report": False,
        **arguments.options,
    }
    # One folder for both, which may be that of paper_table.py: its joint runs are then reused.
    results = {
        way: jq.benchmark(data, arguments.output, separate=way == "alone", **options)
        for way in ("joint", "alone")
    }
    stop_unless_complete(*results.values())
    runs = pd.concat(
        result.runs.assign(model=result.runs["model"] + f" {way}") for way, result in results.items()
    )
    claims = {f"It helps {model}": [(f"{model} joint", beats, f"{model} alone")] for model in models}
    show(paired_table(runs, models), evidence_table(AcrossSplits(runs), claims))


if __name__ == "__main__":
    main()
