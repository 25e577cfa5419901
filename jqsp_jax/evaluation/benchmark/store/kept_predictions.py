"""A run's predictions for the test pairs, as a Parquet file beside its record."""

from pathlib import Path

import numpy as np
import pandas as pd

from jqsp_jax.evaluation.benchmark.splits import Split
from jqsp_jax.files import make_folder
from jqsp_jax.io.writing import write_table
from jqsp_jax.models.interface import Values
from jqsp_jax.readers import Readers


def predictions_name(run: str) -> str:
    """Gives the path of a run's predictions within the benchmark's folder."""
    return f"predictions/{run.removesuffix('.json')}.parquet"


def write_predictions(file: Path, split: Split, predicted: Values, readers: Readers) -> None:
    """Writes a row for each measured test value, with the truth beside the prediction."""
    train = split.train
    test = split.test
    column, row = np.nonzero(~np.isnan(test.values.T))
    table = {
        "user": train.users.ids[test.user[row]],
        "service": train.services.ids[test.service[row]],
        "attribute": pd.Index(train.attribute_names)[column],
        "measured": test.values[row, column],
        "predicted": predicted[row, column].astype(float),
        "weight": test.weight[row],
        "scored": split.scored[row, column],
    }
    make_folder(file.parent)
    write_table(pd.DataFrame(table), file, readers)
