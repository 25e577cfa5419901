from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from jqsp_jax.errors import InputError
from jqsp_jax.evaluation.scoring import evaluate
from jqsp_jax.models.baselines.means import UserMean
from jqsp_jax.models.interface import Forecast
from jqsp_jax.models.model import fit
from jqsp_jax.reading import read

TRAIN = pd.DataFrame(
    {"user": list("bbcc"), "service": list("xyxz"), "rt": [1, 3, 5, 7.0], "tp": [8, 8, 9, 9.0]}
)
# UMEAN predicts 2 for b and 6 for c. The unknown user sorts first, which shifts this table's own numbers.
TEST = pd.DataFrame({"user": list("abc"), "service": list("yzy"), "rt": [4, 4, 3.0], "count": [5, 1, 3.0]})


@dataclass(frozen=True)
class Banded(UserMean):
    def forecaster(self, state, data):
        score = self.scorer(state, data)
        return lambda user, service, level: Forecast(
            *(score(user, service) + 5 * level * np.array([0, 0, -1, 1])[:, None, None])
        )


@pytest.mark.parametrize("prepare", [lambda table: table, lambda table: read(table, weight="count")])
def test_pairs_are_matched_by_id_and_weighted(prepare):
    scores = evaluate(fit(read(TRAIN), "umean"), prepare(TEST), weight="count")
    assert list(scores.index) == ["rt"]
    assert scores.loc["rt", ["pairs", "mae", "cold", "unknown"]].tolist() == [2, (2 + 3 * 3) / 4, 0, 1]


def test_a_described_newcomer_is_cold_and_scored():
    scores = evaluate(
        fit(read(TRAIN), "umean"), TEST, users=pd.DataFrame({"user": ["a"], "country": ["Peru"]})
    )
    assert scores.loc["rt", ["pairs", "mae", "cold", "unknown"]].tolist() == [3, (1 + 2 + 3) / 3, 1, 0]


def test_intervals_have_coverage_and_width():
    scores = evaluate(fit(read(TRAIN), Banded), TEST, level=0.5)
    assert scores.loc["rt", ["coverage", "width"]].tolist() == [0.5, 5]


def test_testing_on_training_pairs_is_flagged(monkeypatch):
    notes = []
    monkeypatch.setattr("jqsp_jax.evaluation.scoring.logger.warning", notes.append)
    evaluate(fit(read(TRAIN), "umean"), TRAIN)
    assert notes == ["4 test pairs were also trained on, so the errors are too low."]


def test_nothing_to_score_is_an_error():
    model = fit(read(TRAIN), "umean")
    with pytest.raises(InputError, match="no test pair"):
        evaluate(model, TEST[:1])
    with pytest.raises(InputError, match="attribute in common"):
        evaluate(model, read(TEST.rename(columns={"rt": "reliability"})))
