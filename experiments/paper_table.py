"""The main table of the JQSP paper, its Gains, and the evidence for its claims C1 to C9.

    python experiments/paper_table.py wsdream
    python experiments/paper_table.py wsdream --models pmf,dnm,dnm-equal,jqsp --densities 0.05,0.2 --runs 3

The folder holds rtMatrix.txt, tpMatrix.txt, userlist.txt and wslist.txt; see `jqsp download wsdream`.
PMF's official penalty suits only the full set, so on any other data validation pairs choose it.
The improvement row is about the last model.
"""

from claims import ABLATIONS, BASELINES, TABLE_CLAIMS, AcrossSplits, evidence_table, other_comparisons_table
from study_options import PAPER_DENSITIES, parse, show, stop_unless_complete, with_variants

import jqsp_jax as jq
from jqsp_jax.evaluation.benchmark.published import published_figures
from jqsp_jax.evaluation.benchmark.report.tables import overview_table, percent, published_table
from jqsp_jax.evaluation.benchmark.report.typesetting import ReportTable

MODELS = [
    "imean",
    *BASELINES,
    "dnm-equal",
    *ABLATIONS,
    "jqsp-no-l0",
    "jqsp-no-attention",
    "jqsp-sum-keys",
    "jqsp-tuned",
    "jqsp-plus",
    "jqsp",
]
PMF_PENALTIES = [0.3, 1, 2, 5, 10, 20, 40, 100, 200, 400, 800]


def gains(results):
    """JQSP's Gains over DNM, with the one figure that the paper states (C4)."""
    ours = results.summary.query("model == 'jqsp'")
    rows = [
        [f"{attribute} {metric.upper()}", *(f"{gain:+.2f}%" for gain in cells[f"{metric}_gain"])]
        for attribute, cells in ours.groupby("attribute", sort=False)
        for metric in ("mae", "rmse")
    ]
    note = "C4: the paper states +28.94% for TP RMSE at 30%."
    if results.published.empty:
        note += " That is for the full set, so it is not testable on this data."
    header = ["Error", *map(percent, ours["density"].unique())]
    return ReportTable("Gains of jqsp over dnm", header, rows, note=note)


def main():
    arguments = parse(__doc__, "paper-table", densities=PAPER_DENSITIES, models=MODELS)
    data = jq.read(arguments.data)
    grid = {"models": with_variants(arguments.models), "densities": arguments.densities}
    grid["against"] = "dnm" if "dnm" in arguments.models else None
    tuned = "pmf" in arguments.models and published_figures(data, PAPER_DENSITIES).empty
    grid["sweep"] = {"pmf.penalty": PMF_PENALTIES} if tuned else {}
    results = jq.benchmark(data, arguments.output, **grid, **arguments.options)
    stop_unless_complete(results)
    show(*(overview_table(results, name) for name in data.attribute_names))
    if tuned:
        print("PMF's penalty is chosen on validation pairs, for each split and attribute.\n")
    if {"jqsp", "dnm"} <= set(arguments.models):
        show(gains(results))
    if not results.published.empty:
        show(*(published_table(results, name) for name in data.attribute_names))
    evidence = AcrossSplits(results.runs)
    show(evidence_table(evidence, TABLE_CLAIMS), other_comparisons_table(evidence))


if __name__ == "__main__":
    main()
