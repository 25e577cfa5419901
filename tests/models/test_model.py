from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from jqsp_jax.errors import InputError
from jqsp_jax.evaluation.scoring import evaluate
from jqsp_jax.models.baselines.non_parametric import NonParametric
from jqsp_jax.models.model import fit
from jqsp_jax.reading import read

CALLS = pd.DataFrame({"user": list("aabb"), "service": list("xyxy"), "rt": 1.0, "user_hops": [2, 2, 3, 3]})
LATER = pd.DataFrame({"user": list("nam"), "service": list("xxy"), "rt": 10.0, "User Hops": [7, 9, None]})


@dataclass(frozen=True)
class Hops(NonParametric):
    """Predicts the user's context, or 0 where it is blank."""

    def scorer(self, state, data):
        return lambda user, service: np.nan_to_num(data.users.numbers()["user_hops"])[user, None]


@pytest.fixture(scope="module")
def model():
    return fit(read(CALLS), Hops)


def test_a_table_of_pairs_describes_its_newcomers_and_no_one_else(model):
    predicted = model.predict(LATER[:2])
    assert predicted[["user", "rt", "cold"]].to_numpy().tolist() == [["n", 7, "user"], ["a", 2, ""]]
    assert next(model.stream(LATER, allow_unknown=True))["rt"].tolist() == [7, 2, 0]
    with pytest.raises(InputError, match=r"row 3: unknown user 'm'.*allow_unknown=True"):
        model.predict(LATER)
    scores = evaluate(model, LATER).loc["rt"]
    assert scores[["mae", "cold", "unknown"]].tolist() == [(3 + 8) / 2, 1, 1]


@pytest.mark.parametrize("prepare", [lambda table: table, read])
def test_an_update_describes_everyone(model, prepare):
    assert model.update(prepare(LATER)).timeless().predict(LATER)["rt"].tolist() == [7, 9, 0]


def test_predictions_keep_the_index_of_the_rows_that_are_not_blank(model):
    pairs = pd.DataFrame({"user": ["b", None, "a"], "service": ["x", None, "y"]}, index=[30, 10, 20])
    assert model.predict(pairs)["rt"].to_dict() == {30: 3, 20: 2}
    assert model.predict(pairs[:0]).empty
