"""The results in a benchmark's folder, with no data and no fitting."""

import logging
from dataclasses import replace
from pathlib import Path

from jqsp_jax.errors import InputError, argument, unknown
from jqsp_jax.evaluation.benchmark.jobs import gather_job_result
from jqsp_jax.evaluation.benchmark.report.writing import write_report
from jqsp_jax.evaluation.benchmark.results import Results
from jqsp_jax.evaluation.benchmark.store.manifest import Manifest
from jqsp_jax.evaluation.benchmark.store.reconstruction import reconstruct
from jqsp_jax.evaluation.benchmark.store.records import DamagedError, RunReader, run_files
from jqsp_jax.files import PathLike, as_path

logger = logging.getLogger(__name__)


def report_folder(
    source: PathLike,
    output: PathLike | None,
    *,
    all_runs: bool,
    gains_over: str | None,
    against: str | None = None,
) -> Results:
    """Gives the results that a benchmark has stored. `jqsp_jax.report` describes the arguments."""
    folder = as_path(source)
    runs = RunReader(folder / "runs")
    results = None if all_runs else _of_latest_benchmark(folder, runs)
    if results is None:
        results = _of_all_runs(runs)
    if results is None:
        raise InputError(f"{source} holds no finished run; give the folder that a benchmark wrote to")
    labels = results.runs["model"].unique().tolist()
    for name in (gains_over, against):
        if name is not None and name not in labels:
            raise unknown("model", name, labels, "The reference must be a model of this report.")
    results = replace(
        results, gains_over=gains_over or against or results.gains_over, against=against or results.against
    )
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
        manifest = Manifest.load(folder)
    except DamagedError as error:
        logger.warning(f"{error}, so this report rests on the runs alone.")
        return None
    if manifest is None:
        return None
    results = manifest.results(
        gather_job_result(job, runs.read, manifest.attributes) for job in manifest.jobs
    )
    if results.runs.empty:
        logger.warning("The folder's latest benchmark has no result, so this report covers all its runs.")
        return None
    if manifest.stale:
        logger.warning(
            f"{manifest.stale} of these results were stale, and kept with {argument('reuse_stale', True)}."
        )
    covered = {name for job in manifest.jobs for name in job.files}
    if others := sum(file.name not in covered for file in run_files(runs.folder)):
        logger.info(
            f"{others} stored runs are not part of the latest benchmark; "
            f"{argument('all_runs', True)} covers them."
        )
    return results


def _of_all_runs(runs: RunReader) -> Results | None:
    records = {record["name"]: record for record in runs.read_all()}
    if not records:
        return None
    manifest = reconstruct(list(records.values()))
    results = manifest.results(gather_job_result(job, records.get) for job in manifest.jobs)
    return None if results.runs.empty else results
