"""Files that a release wrote must open in every later one. Add to `saved/`; never rewrite it.

A new model's files come from `python tests/models/test_saved_models.py NAME`, with `PYTHONPATH=tests`.
"""

import sys
from pathlib import Path

import pandas as pd
import pytest
from small_models import EVERY_MODEL, SETTINGS, small_split

import jqsp_jax as jq

SAVED = Path(__file__).parent / "saved"


@pytest.mark.parametrize("name", EVERY_MODEL)
def test_a_saved_model_gives_its_saved_predictions(name):
    expected = pd.read_csv(SAVED / f"{name}.csv")
    predicted = jq.load(SAVED / f"{name}.jqsp").predict(expected)
    pd.testing.assert_frame_equal(predicted[expected.columns], expected, rtol=2e-3)


if __name__ == "__main__":
    train, test = small_split()
    for name in sys.argv[1:]:
        model = jq.fit(train, name, **SETTINGS[name])
        model.save(SAVED / f"{name}.jqsp")
        predicted = model.predict(test.frame()[::15]).drop(columns="cold").dropna(axis=1)
        predicted.to_csv(SAVED / f"{name}.csv", index=False)
