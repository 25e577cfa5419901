"""A job is one model on one split. This module finds the winner of its sweep, and its rows of results."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from jqsp_jax.evaluation.benchmark.store.records import Record

ResultRow = dict[str, Any]
"""A row of one of the DataFrames in `Results`."""


class CandidateRuns(NamedTuple):
    """The runs of one candidate of a sweep, on one split.

    Attributes:
        setting: The setting that the candidate changes.
        value: Its value, as the tables show it.
        validation_run: The file name of the fit without the validation pairs.
        refit: The file name of the fit on all training pairs, which is needed only if the candidate wins.
    """

    setting: str
    value: str
    validation_run: str
    refit: str


class Job(NamedTuple):
    """One model on one split, which is the unit of work for processes and shards.

    Attributes:
        label: The model's name in the tables.
        density: The split's density.
        seed: The split's seed.
        run: The file name of the model's run. It is empty with a sweep, whose winner is refitted instead.
        sweep: The candidates, if there are any.
    """

    label: str
    density: float
    seed: int
    run: str
    sweep: tuple[CandidateRuns, ...] = ()

    @property
    def files(self) -> set[str]:
        """The file names of all the runs that the job may need."""
        if not self.sweep:
            return {self.run}
        return {name for candidate in self.sweep for name in (candidate.validation_run, candidate.refit)}


class JobResult(NamedTuple):
    """A job's rows of the four tables in `Results`, and the records that they come from."""

    runs: list[ResultRow]
    sweeps: list[ResultRow]
    curves: list[ResultRow]
    calibration: list[ResultRow]
    records: list[Record]


def gather_job_result(
    job: Job, get_run: Callable[[str], Record | None], attributes: Sequence[str] | None = None
) -> JobResult | None:
    """Picks the winner of the job's sweep for each attribute, and gathers the figures.

    Each split picks its own winner, because one split's validation pairs are another's test pairs.

    Args:
        job: The job.
        get_run: Gives the record of the run with this file name, or None if there is none.
        attributes: All attributes of the training data; by default those that were scored.

    Returns:
        The job's rows, or None if one of its runs is missing.
    """
    validated = {
        candidate: record
        for candidate in job.sweep
        if (record := get_run(candidate.validation_run)) is not None
    }
    if len(validated) < len(job.sweep):
        return None
    first_run = validated[job.sweep[0]] if job.sweep else get_run(job.run)
    if first_run is None:
        return None

    scored = list(first_run["result"]["scores"])
    winners = {attribute: _winner(validated, attribute) for attribute in scored}
    refit_names = dict.fromkeys(winner.refit for winner in winners.values() if winner)
    refits = {name: record for name in refit_names if (record := get_run(name)) is not None}
    if len(refits) < len(refit_names):
        return None
    final_runs = refits or {job.run: first_run}

    records = [*validated.values(), *final_runs.values()]
    result = JobResult(runs=[], sweeps=[], curves=[], calibration=[], records=records)
    job_columns = {"model": job.label, "density": job.density, "seed": job.seed}
    for attribute, winner in winners.items():
        final = final_runs[winner.refit if winner else job.run]
        key_columns = job_columns | {"attribute": attribute}
        learned_from = ", ".join(attributes or scored) if final["joint"] else attribute
        inputs = {"context": final["context"], "learned_from": learned_from, "run": final["name"]}
        chosen = {"chosen": f"{winner.setting}={winner.value}"} if winner else {}
        result.runs.append(key_columns | inputs | chosen | _figures(final, attribute))
        result.sweeps.extend(key_columns | row for row in _sweep_rows(validated, winner, attribute))
        points = final["result"]["calibration"]
        result.calibration.extend(job_columns | point for point in points if point["attribute"] == attribute)
    histories = [history for final in final_runs.values() for history in final["result"]["histories"]]
    for fit, history in enumerate(histories):
        result.curves.extend(job_columns | {"fit": fit} | step for step in history)
    return result


def _winner(validated: dict[CandidateRuns, Record], attribute: str) -> CandidateRuns | None:
    """Finds the candidate with the lowest validation MAE, or None if there is no sweep."""

    def validation_mae(candidate: CandidateRuns) -> float:
        return float(validated[candidate]["result"]["validation"].get(attribute, math.inf))

    return min(validated, key=validation_mae, default=None)


def _sweep_rows(
    validated: dict[CandidateRuns, Record], winner: CandidateRuns | None, attribute: str
) -> Iterator[ResultRow]:
    for candidate, record in validated.items():
        yield {
            "setting": candidate.setting,
            "value": candidate.value,
            "chosen": candidate == winner,
            "validation_mae": record["result"]["validation"].get(attribute, math.nan),
            **_figures(record, attribute),
        }


def _figures(record: Record, attribute: str) -> ResultRow:
    """Gives a run's scores of one attribute, and its times."""
    result = record["result"]
    return {
        **result["scores"][attribute],
        "fit_seconds": result["fit_seconds"],
        "predict_seconds": result["predict_seconds"],
    }
