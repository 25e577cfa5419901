"""Reporting on a benchmark's folder as it is, with no data and no fitting."""

import logging
from dataclasses import replace
from pathlib import Path

from jqsp_jax.errors import InputError, unknown
from jqsp_jax.evaluation.benchmark.cells import outcome_of
from jqsp_jax.evaluation.benchmark.contents import Contents
from jqsp_jax.evaluation.benchmark.reconstruction import reconstruct
from jqsp_jax.evaluation.benchmark.records import DamagedError, RunReader, run_files
from jqsp_jax.evaluation.benchmark.report.writing import write_report
from jqsp_jax.evaluation.benchmark.results import Results
from jqsp_jax.files import PathLike, as_path

logger = logging.getLogger(__name__)


def report(
    source: PathLike,
    output: PathLike | None = None,
    *,
    all_runs: bool = False,
    gains_over: str | None = None,
) -> Results:
    """Gives the results that a benchmark has stored, whatever has happened to the data or the code since.

    Args:
        source: The benchmark's folder. The results are those of the latest benchmark in it. If the folder
            does not say which runs that was, they cover all its runs.
        output: A folder to write the tables and plots to, which may be `source`. By default nothing is
            written.
        all_runs: Cover every stored run. Runs of other settings or code get rows of their own, and labels,
            outside predictions and published figures are left out.
        gains_over: The model that Gains are measured against; by default the benchmark's.

    Returns:
        The results. `missing` counts the cells that are unfinished or damaged.

    Raises:
        InputError: If the folder has no finished run, or if the runs to cover are of several data sets.
    """
    folder = as_path(source)
    runs = RunReader(folder / "runs")
    results = None if all_runs else _of_latest_benchmark(folder, runs)
    if results is None:
        results = _of_all_runs(runs)
    if results is None:
        raise InputError(f"{source} holds no finished run; give the folder that a benchmark wrote to")
    if gains_over is not None:
        labels = results.runs["model"].unique().tolist()
        if gains_over not in labels:
            raise unknown("model", gains_over, labels, "Gains need a model of this report.")
        results = replace(results, gains_over=gains_over)
    if results.missing:
        logger.warning(
            f"{results.missing} results are unfinished or damaged, so some means are over fewer runs; "
            "run the benchmark again to complete them."
        )
    if output is not None:
        write_report(results, output)
    return results


def _of_latest_benchmark(folder: Path, runs: RunReader) -> Results | None:
    try:
        contents = Contents.load(folder)
    except DamagedError as error:
        logger.warning(f"{error}, so this report rests on the runs alone.")
        return None
    if contents is None:
        return None
    results = contents.results(outcome_of(cell, runs.read, contents.attributes) for cell in contents.cells)
    if results.runs.empty:
        logger.warning("The folder's latest benchmark has no result, so this report covers all its runs.")
        return None
    if contents.stale:
        logger.warning(f"{contents.stale} of these results were stale, and kept with --reuse-stale.")
    covered = {name for cell in contents.cells for name in cell.files}
    if others := sum(file.name not in covered for file in run_files(runs.folder)):
        logger.info(f"{others} stored runs are not part of the latest benchmark; --all-runs covers them.")
    return results


def _of_all_runs(runs: RunReader) -> Results | None:
    records = {record["name"]: record for record in runs.read_all()}
    if not records:
        return None
    contents = reconstruct(list(records.values()))
    results = contents.results(outcome_of(cell, records.get) for cell in contents.cells)
    return None if results.runs.empty else results
