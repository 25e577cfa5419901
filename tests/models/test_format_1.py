"""Files that release 0.2.0 saved, each beside that release's predictions. Never rewrite them."""

from pathlib import Path

import flax.linen as nn
import numpy as np
import pandas as pd
import pytest

import jqsp_jax as jq

SAVED = Path(__file__).parent / "saved" / "format-1"


class MeanFusion(nn.Module):
    def __call__(self, vectors):
        return vectors.mean(axis=0)


@pytest.mark.parametrize(
    "name", ["credentials-dnm", "credentials-plus", "failure-column", "own-fusion", "withheld-edges"]
)
def test_a_model_predicts_as_before_also_once_it_is_saved_again(name, tmp_path):
    predictor = jq.Jqsp(fusion=MeanFusion) if name == "own-fusion" else None
    expected = pd.read_csv(SAVED / f"{name}.csv").select_dtypes("number")
    model = jq.load(SAVED / f"{name}.jqsp", predictor)
    model.save(tmp_path / "again.jqsp")
    for opened in model, jq.load(tmp_path / "again.jqsp", predictor):
        predicted = opened.predict()[: len(expected)]
        np.testing.assert_allclose(predicted[expected.columns], expected, rtol=2e-3, atol=1e-6)
    assert b"s3cret" not in (tmp_path / "again.jqsp").read_bytes()


def test_ids_lose_their_credentials_and_stay_apart():
    model = jq.load(SAVED / "credentials-dnm.jqsp")
    assert model.data.services.ids[:3].tolist() == [
        "https://h0.example/q",
        "https://h0.example/q#2",
        "https://h0.example/v0",
    ]
    assert model.rows("service", ["https://me:s3cret@h0.example/v0"]).tolist() == [2]


def test_another_module_is_refused():
    with pytest.raises(jq.InputError, match="fusion=MeanFusion, not WeightedFusion"):
        jq.load(SAVED / "own-fusion.jqsp")


def test_rules_predict_as_before():
    expected = pd.read_csv(SAVED / "rules.csv")
    predicted = jq.load_rules(SAVED / "rules.jqsp").predict(expected[["a", "b"]])
    np.testing.assert_allclose(predicted, expected[["y"]])


def test_a_pair_is_one_call_and_the_failure_column_is_remembered():
    model = jq.load(SAVED / "failure-column.jqsp")
    first = model.data.frame().query("availability == 1").iloc[0]
    calls = pd.DataFrame({"user": first.user, "url": first.service, "rt": [0.001, first.rt + 2]})
    calls = calls.assign(error=["timeout", ""], timestamp=["2026-03-02", "2026-03-03"])
    updated = model.update(calls).update(calls).predict(calls[:1]).iloc[0]
    assert (updated.rt_measured, updated.availability_measured) == pytest.approx((first.rt + 1, 2 / 3))
