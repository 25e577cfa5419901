"""The list of a benchmark's runs. With it, the stored runs give the results without the data."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path

import pandas as pd

from jqsp_jax.evaluation.benchmark.jobs import CandidateRuns, Job, JobResult, ResultRow
from jqsp_jax.evaluation.benchmark.model_specs import setting_text
from jqsp_jax.evaluation.benchmark.results import OUTLIER_COLUMNS, RUN_COLUMNS, Results
from jqsp_jax.evaluation.benchmark.store.kept_predictions import predictions_name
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
        against: The model that the p-values and the improvement row refer to, if the user named one.
        conditions: How the splits depart from the official protocol.
        cold_start: Whether the figures are those of cold test values.
        metrics: The names of the user's own metrics.
        units: The unit of each attribute that has one.
        keeps_predictions: Whether the runs' predictions are stored.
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
    against: str | None = None
    conditions: dict[str, float] = field(default_factory=dict)
    cold_start: bool = False
    metrics: list[str] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)
    keeps_predictions: bool = False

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
        # What an earlier release did not store gets its default.
        return cls(**{part.name: record[part.name] for part in fields(cls) if part.name in record})

    def results(self, job_results: Iterable[JobResult | None]) -> Results:
        """Gathers the rows of the jobs into tables. None stands for a job that is not finished."""
        done = [result for result in job_results if result is not None]
        scored = pd.DataFrame([row for result in done for row in result.runs] + self.outside)
        columns = [*RUN_COLUMNS, *(OUTLIER_COLUMNS if "outlier_share" in scored else ()), *self.metrics]
        runs = scored.reindex(columns=columns)
        if self.keeps_predictions and done:
            runs["predictions"] = scored["run"].map(predictions_name, na_action="ignore")
        return Results(
            runs=self._ordered(runs),
            sweeps=pd.DataFrame([row for result in done for row in result.sweeps]),
            curves=pd.DataFrame([row for result in done for row in result.curves]),
            calibration=pd.DataFrame([row for result in done for row in result.calibration]),
            published=_published_table(self.published),
            gains_over=self.gains_over,
            given_split=self.given_split,
            missing=len(self.jobs) - len(done),
            by_time=self.by_time,
            against=self.against,
            conditions=self.conditions,
            cold_start=self.cold_start,
            metrics=tuple(self.metrics),
            units=self.units,
            settings=_settings_table(done),
        )

    def _ordered(self, runs: pd.DataFrame) -> pd.DataFrame:
        """Sorts the rows. Attributes and models keep the order in which they were given."""
        orders = {"attribute": pd.Index(self.attributes), "model": pd.Index(self.labels)}
        keys = runs.assign(
            **{name: order.get_indexer(pd.Index(runs[name])) for name, order in orders.items()}
        )
        order = keys.sort_values(["attribute", "density", "model", "seed"]).index
        return runs.loc[order].reset_index(drop=True)


def _settings_table(done: list[JobResult]) -> pd.DataFrame:
    """Lists the settings of the runs that the tables show. A sweep can give one setting several values."""
    rows = [
        (result.runs[0]["model"], record["model"], setting, setting_text(value))
        for result in done
        for record in result.records
        if not record["sweep_candidate"]
        for setting, value in record["settings"].items()
    ]
    return pd.DataFrame(list(dict.fromkeys(rows)), columns=["model", "predictor", "setting", "value"])


def _published_table(rows: list[ResultRow]) -> pd.DataFrame:
    """Makes a table that has its columns and types even without rows, since the report joins on them."""
    table = pd.DataFrame(rows, columns=_PUBLISHED_COLUMNS)
    return table.astype({"attribute": "str", "density": float, "model": "str", "mae": float, "rmse": float})
