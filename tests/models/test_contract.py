"""What every model must do."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from small_models import EVERY_MODEL, SETTINGS, small_split

import jqsp_jax as jq
from jqsp_jax.models.interface import HasDistribution, HasVectors, Updatable


@pytest.fixture(scope="module")
def pairs():
    return small_split()[1].frame()[["user", "service"]].sample(frac=1, random_state=0)


@pytest.fixture(scope="module", params=EVERY_MODEL)
def model(request):
    return jq.fit(small_split()[0], request.param, **SETTINGS[request.param])


def test_predictions_keep_the_order_and_ids_of_the_pairs(model, pairs):
    predicted = model.predict(pairs)
    pd.testing.assert_frame_equal(predicted[["user", "service"]], pairs)
    assert list(predicted.columns[:4]) == ["user", "service", "rt", "tp"]
    assert np.isfinite(predicted[["rt", "tp"]]).all(axis=None)
    assert ("rt_low" in predicted) == model.has(HasDistribution)
    assert (predicted.cold == "").all()
    assert predicted.rt_measured.isna().all()


def test_every_pair_is_predicted_and_measured_ones_show_their_value(model):
    everything = model.predict().set_index(["user", "service"])
    measured = model.data.frame().set_index(["user", "service"])
    assert len(everything) == len(model.data.users) * len(model.data.services)
    pd.testing.assert_series_equal(everything.tp_measured[measured.index], measured.tp, check_names=False)


@given(st.lists(st.integers(0, 99), max_size=6))
def test_a_prediction_does_not_depend_on_the_other_pairs(model, pairs, rows):
    user, service = (model.rows(side, pairs[side]) for side in ("user", "service"))
    np.testing.assert_allclose(model.score(user[rows], service[rows]), model.score(user, service)[rows], 1e-5)


def test_an_unknown_id_is_named_or_treated_as_cold(model, pairs):
    user, service = pairs.iloc[0]
    asked = pd.DataFrame({"user": [user, "nobody", user, "nobody"], "service": [service] * 2 + ["new"] * 2})
    with pytest.raises(jq.InputError, match="unknown user 'nobody'"):
        model.predict(asked)
    predicted = model.predict(asked, allow_unknown=True)
    assert list(predicted.cold) == ["", "user", "service", "both"]
    assert np.isfinite(predicted[["rt", "tp"]]).all(axis=None)
    assert predicted.rt[0] == pytest.approx(model.predict(asked[:1]).rt[0], rel=1e-4)


def test_newcomers_with_one_description_get_one_prediction(model, pairs):
    users = pd.DataFrame({"user": ["new"], "country": model.data.users.context["country"].iloc[:1]})
    asked = pd.DataFrame({"user": ["new"], "service": pairs.service.iloc[:1]})
    first = model.predict(asked, users=users)
    second = model.predict(asked.assign(user="other"), users=users.assign(user="other"))
    assert first.cold.item() == "user"
    assert first.rt.item() == second.rt.item()


def test_a_saved_model_predicts_the_same(model, pairs, tmp_path):
    model.save(tmp_path / "m.jqsp")
    loaded = jq.load(tmp_path / "m.jqsp")
    assert (loaded.name, loaded.predictor, loaded.history) == (model.name, model.predictor, model.history)
    pd.testing.assert_frame_equal(loaded.predict(pairs), model.predict(pairs), check_exact=True)


def test_the_same_seed_gives_the_same_model(model, pairs):
    again = jq.fit(model.data, model.predictor)
    pd.testing.assert_frame_equal(again.predict(pairs), model.predict(pairs), check_exact=True)


def test_a_missing_ability_names_the_models_that_have_it(model):
    if model.has(HasVectors):
        assert [len(vectors) for vectors in model.vectors()] == [
            len(model.data.users),
            len(model.data.services),
        ]
    abilities = {
        HasVectors: model.vectors,
        HasDistribution: lambda: model.forecast([0], [0]),
        Updatable: lambda: model.update(model.data),
    }
    for ability, use in abilities.items():
        if not model.has(ability):
            with pytest.raises(jq.InputError, match=r"these models can: .*jqsp-plus"):
                use()
