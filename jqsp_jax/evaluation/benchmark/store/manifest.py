"""The list of a benchmark's runs. With it, the stored runs give the results without the data."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import pandas as pd

from jqsp_jax.evaluation.benchmark.jobs import CandidateRuns, Job, JobResult, ResultRow
from jqsp_jax.evaluation.benchmark.results import RUN_COLUMNS, Results
from jqsp_jax.evaluation.benchmark.store.records import read_record, write_record

MANIFEST_FILE = ".benchmark/contents.json"
_JOBS_KEY = "cells"  # what the file calls the jobs
_PUBLISHED_COLUMNS = ["attribute", "density", "model", "mae", "rmse", "source"]


@dataclass(frozen=True)
class Manifest:
    """What a benchmark consists of.

    Attributes:
        attributes: The attributes, in the order of the tables.
        labels: The models, in the order of the tables.
        jobs: Each model on each split, with the names of its runs.
        outside: The scores of predictions made elsewhere.
        published: Published figures for this data.
        gains_over: The model that Gains are measured against.
        given_split: Whether all runs share one split, which the user gave or cut by time.
        stale: How many jobs rest on stale runs.
        by_time: Whether that split is by time.
    """

    attributes: list[str]
    labels: list[str]
    jobs: list[Job]
    outside: list[ResultRow]
    published: list[ResultRow]
    gains_over: str
    given_split: bool
    stale: int = 0
    by_time: bool = False

    def save(self, folder: Path) -> None:
        """Stores this manifest as that of the latest benchmark in `folder`."""
        content = asdict(self)
        content[_JOBS_KEY] = content.pop("jobs")
        write_record(folder / MANIFEST_FILE, content)

    @classmethod
    def load(cls, folder: Path) -> "Manifest | None":
        """Reads the manifest of the latest benchmark in `folder`, or gives None if there is none."""
        record = read_record(folder / MANIFEST_FILE)
        if record is None:
            return None
        record["jobs"] = [
            Job(label, density, seed, run, tuple(CandidateRuns(*candidate) for candidate in sweep))
            for label, density, seed, run, sweep in record[_JOBS_KEY]
        ]
        record.setdefault("by_time", False)  # earlier releases had no such split
        return cls(**{field.name: record[field.name] for field in fields(cls)})

    def results(self, job_results: Iterable[JobResult | None]) -> Results:
        """Gathers the rows of the jobs into tables. None stands for a job that is not finished."""
        done = [result for result in job_results if result is not None]
        scored = pd.DataFrame([row for result in done for row in result.runs] + self.outside)
        return Results(
            runs=self._ordered(scored.reindex(columns=RUN_COLUMNS)),
            sweeps=pd.DataFrame([row for result in done for row in result.sweeps]),
            curves=pd.DataFrame([row for result in done for row in result.curves]),
            calibration=pd.DataFrame([row for result in done for row in result.calibration]),
            published=_published_table(self.published),
            gains_over=self.gains_over,
            given_split=self.given_split,
            missing=len(self.jobs) - len(done),
            by_time=self.by_time,
        )

    def _ordered(self, runs: pd.DataFrame) -> pd.DataFrame:
        """Sorts the rows. Attributes and models keep the order in which they were given."""
        orders = {"attribute": pd.Index(self.attributes), "model": pd.Index(self.labels)}
        keys = runs.assign(
            **{name: order.get_indexer(pd.Index(runs[name])) for name, order in orders.items()}
        )
        order = keys.sort_values(["attribute", "density", "model", "seed"]).index
        return runs.loc[order].reset_index(drop=True)


def _published_table(rows: list[ResultRow]) -> pd.DataFrame:
    """Makes a table that has its columns and types even without rows, since the report joins on them."""
    table = pd.DataFrame(rows, columns=_PUBLISHED_COLUMNS)
    return table.astype({"attribute": "str", "density": float, "model": "str", "mae": float, "rmse": float})
