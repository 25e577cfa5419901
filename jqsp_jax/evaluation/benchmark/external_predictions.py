"""Letting a model that runs elsewhere join the table: splits go out as files, and predictions come back."""

from pathlib import Path

import numpy as np
import pandas as pd

from jqsp_jax.errors import InputError, listing
from jqsp_jax.evaluation.benchmark.cells import Row
from jqsp_jax.evaluation.benchmark.report.ledger import Ledger
from jqsp_jax.evaluation.benchmark.splits import Split
from jqsp_jax.files import PathLike, as_path
from jqsp_jax.ingest.infer.ids import find_id_column
from jqsp_jax.io.formats import read_table
from jqsp_jax.io.writing import write_table
from jqsp_jax.models.interface import Values
from jqsp_jax.readers import Readers


def export_split(split: Split, ledger: Ledger, readers: Readers) -> None:
    """Writes `splits/<split>-train.csv` and `splits/<split>-test.csv`.

    Args:
        split: The split.
        ledger: The benchmark's folder.
        readers: Who may read the measurements, and so these files.
    """
    for part, table in {"train": split.train.frame(), "test": split.test_frame()}.items():
        with ledger.writing(f"splits/{split.name}-{part}.csv", readers) as draft:
            write_table(table, draft, readers)


def score_outside(label: str, folder: PathLike, split: Split) -> list[Row]:
    """Scores `<split>.csv` or `<split>.parquet` in `folder`, on each attribute that it has a column for."""
    folder = as_path(folder)
    files = [file for end in ("csv", "parquet") if (file := folder / f"{split.name}.{end}").is_file()]
    if len(files) != 1:
        raise InputError(f"{folder} must hold either {split.name}.csv or {split.name}.parquet, for {label}")
    names, predicted = _read_predictions(files[0], split)
    place = {"model": label, "density": split.density, "seed": split.seed}
    return [
        place | {"attribute": name} | found
        for name, found in split.scores(predicted).items()
        if name in names
    ]


def _read_predictions(file: Path, split: Split) -> tuple[list[str], Values]:
    table, train, test = read_table(file), split.train, split.test
    if not (names := [name for name in train.attribute_names if name in table.columns]):
        raise InputError(
            f"{file} needs a column of predictions named {' or '.join(train.attribute_names)}; its columns "
            f"are {listing(table.columns)}"
        )
    user = train.users.rows(table.text(find_id_column(table, "user")))
    service = train.services.rows(table.text(find_id_column(table, "service")))
    width = np.int64(len(train.services))
    given = pd.DataFrame({name: table.numbers(name) for name in names}).set_axis(user * width + service)
    by_pair = given[(user >= 0) & (service >= 0)].replace([np.inf, -np.inf], np.nan).groupby(level=0)
    wanted = test.user * width + test.service
    low, high = (
        bound.reindex(index=wanted, columns=list(train.attribute_names)).to_numpy(float)
        for bound in (by_pair.min(), by_pair.max())
    )
    needed = split.warm & np.isin(train.attribute_names, names)
    for wrong, problem in (np.isnan(low), "no prediction"), (low < high, "two different predictions"):
        if len(places := np.argwhere(wrong & needed)):
            row, column = places[0]
            raise InputError(
                f"{file} has {problem} of {train.attribute_names[column]} for user "
                f"{train.users.ids[test.user[row]]!r} and service {train.services.ids[test.service[row]]!r} "
                f"({len(places):,} such values in all); every model is scored on the same test pairs"
            )
    return names, low
