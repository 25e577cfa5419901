"""The table of contents of a benchmark. With it, the stored runs give the results without the data."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import pandas as pd

from jqsp_jax.evaluation.benchmark.cells import Cell, Outcome, Row, SweepPoint
from jqsp_jax.evaluation.benchmark.records import read_record, write_record
from jqsp_jax.evaluation.benchmark.results import RUN_COLUMNS, Results

CONTENTS_FILE = ".benchmark/contents.json"
_PUBLISHED_COLUMNS = ["attribute", "density", "model", "mae", "rmse", "source"]


@dataclass(frozen=True)
class Contents:
    """What a benchmark consists of.

    Attributes:
        attributes, labels: The attributes and the models, in the order of the tables.
        cells: Each model on each split, with the names of its runs.
        outside: The scores of predictions made elsewhere.
        published: Published figures for this data.
        gains_over: The model that Gains are measured against.
        given_split: Whether the user gave the test pairs.
        stale: How many cells rest on stale runs.
    """

    attributes: list[str]
    labels: list[str]
    cells: list[Cell]
    outside: list[Row]
    published: list[Row]
    gains_over: str
    given_split: bool
    stale: int = 0

    def save(self, folder: Path) -> None:
        """Stores these contents as those of the folder's latest benchmark.

        Args:
            folder: The benchmark's folder.
        """
        write_record(folder / CONTENTS_FILE, asdict(self))

    @classmethod
    def load(cls, folder: Path) -> "Contents | None":
        """Reads what `save` wrote.

        Args:
            folder: The benchmark's folder.

        Returns:
            The contents of its latest benchmark, or None if it has no such file.
        """
        record = read_record(folder / CONTENTS_FILE)
        if record is None:
            return None
        record["cells"] = [
            Cell(label, density, seed, run, tuple(SweepPoint(*point) for point in sweep))
            for label, density, seed, run, sweep in record["cells"]
        ]
        return cls(**{one.name: record[one.name] for one in fields(cls)})

    def results(self, outcomes: Iterable[Outcome | None]) -> Results:
        """Gathers the cells' rows into tables.

        Args:
            outcomes: The outcome of each cell, or None where it is not finished.

        Returns:
            The results of the finished cells.
        """
        done = [outcome for outcome in outcomes if outcome is not None]
        scored = pd.DataFrame([row for outcome in done for row in outcome.runs] + self.outside)
        return Results(
            runs=self._ordered(scored.reindex(columns=RUN_COLUMNS)),
            sweeps=pd.DataFrame([row for outcome in done for row in outcome.sweeps]),
            curves=pd.DataFrame([row for outcome in done for row in outcome.curves]),
            calibration=pd.DataFrame([row for outcome in done for row in outcome.calibration]),
            published=_published_table(self.published),
            gains_over=self.gains_over,
            given_split=self.given_split,
            missing=len(self.cells) - len(done),
        )

    def _ordered(self, runs: pd.DataFrame) -> pd.DataFrame:
        """Attributes and models keep the order in which they were given."""
        places = {"attribute": pd.Index(self.attributes), "model": pd.Index(self.labels)}
        keys = runs.assign(
            **{name: order.get_indexer(pd.Index(runs[name])) for name, order in places.items()}
        )
        order = keys.sort_values(["attribute", "density", "model", "seed"]).index
        return runs.loc[order].reset_index(drop=True)


def _published_table(rows: list[Row]) -> pd.DataFrame:
    """Even without rows it has its columns and their types, since the report joins on them."""
    table = pd.DataFrame(rows, columns=_PUBLISHED_COLUMNS)
    return table.astype({"attribute": "str", "density": float, "model": "str", "mae": float, "rmse": float})
