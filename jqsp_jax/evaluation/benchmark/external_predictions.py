"""Scoring a model that runs elsewhere: the splits go out as files, and its predictions come back as files."""

from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Bool

from jqsp_jax.core.pair_keys import pair_keys
from jqsp_jax.errors import InputError, listing
from jqsp_jax.evaluation.benchmark.extra_scores import ExtraScores
from jqsp_jax.evaluation.benchmark.fitting import score_on_split
from jqsp_jax.evaluation.benchmark.jobs import ResultRow
from jqsp_jax.evaluation.benchmark.output_folder import OutputFolder
from jqsp_jax.evaluation.benchmark.splits import Split
from jqsp_jax.files import PathLike, as_path
from jqsp_jax.ingest.infer.ids import find_id_column
from jqsp_jax.io.formats import read_table
from jqsp_jax.io.writing import write_table
from jqsp_jax.models.interface import Values
from jqsp_jax.readers import Readers


def export_split(split: Split, output: OutputFolder, readers: Readers) -> None:
    """Writes `splits/<split>-train.csv` and `splits/<split>-test.csv`.

    Args:
        split: The split.
        output: The benchmark's folder.
        readers: Who may read the measurements, and so these files.
    """
    for part, table in {"train": split.train.frame(), "test": split.test.table(split.train)}.items():
        with output.writing(f"splits/{split.name}-{part}.csv", readers) as draft:
            write_table(table, draft, readers)


def score_external(label: str, folder: PathLike, split: Split, extra: ExtraScores) -> list[ResultRow]:
    """Scores `<split>.csv` or `<split>.parquet` in `folder`, on each attribute that it has a column for."""
    folder = as_path(folder)
    files = [file for end in ("csv", "parquet") if (file := folder / f"{split.name}.{end}").is_file()]
    if len(files) != 1:
        raise InputError(f"{folder} must hold either {split.name}.csv or {split.name}.parquet, for {label}")
    attributes, predicted = _read_predictions(files[0], split)
    return [
        {"model": label, "density": split.density, "seed": split.seed, "attribute": attribute} | figures
        for attribute, figures in score_on_split(split, predicted, extra).items()
        if attribute in attributes
    ]


def _read_predictions(file: Path, split: Split) -> tuple[list[str], Values]:
    """Gives the attributes that the file predicts, and its predictions in the order of the test pairs."""
    table = read_table(file)
    train = split.train
    attributes = [name for name in train.attribute_names if name in table.columns]
    if not attributes:
        raise InputError(
            f"{file} needs a column of predictions named {' or '.join(train.attribute_names)}; its columns "
            f"are {listing(table.columns)}"
        )
    user = train.users.rows(table.text(find_id_column(table, "user")))
    service = train.services.rows(table.text(find_id_column(table, "service")))
    given = pd.DataFrame({name: table.numbers(name) for name in attributes})
    given = given.set_axis(pair_keys(user, service)).replace([np.inf, -np.inf], np.nan)
    by_pair = given[(user >= 0) & (service >= 0)].groupby(level=0)

    def for_test_pairs(values: pd.DataFrame) -> Values:
        test_keys = pair_keys(split.test.user, split.test.service)
        return values.reindex(index=test_keys, columns=list(train.attribute_names)).to_numpy(float)

    lowest = for_test_pairs(by_pair.min())
    highest = for_test_pairs(by_pair.max())
    needed = split.scored & np.isin(train.attribute_names, attributes)
    _refuse_any(needed & np.isnan(lowest), f"{file} has no prediction", split)
    _refuse_any(needed & (lowest < highest), f"{file} has two different predictions", split)
    return attributes, lowest


def _refuse_any(wrong: Bool[np.ndarray, "pair attribute"], problem: str, split: Split) -> None:
    """Raises an error that names the first wrong test value, if there is one."""
    if not wrong.any():
        return
    row, column = np.argwhere(wrong)[0]
    user = split.train.users.ids[split.test.user[row]]
    service = split.train.services.ids[split.test.service[row]]
    raise InputError(
        f"{problem} of {split.train.attribute_names[column]} for user {user!r} and service {service!r} "
        f"({wrong.sum():,} such values in all); every model is scored on the same test pairs"
    )
