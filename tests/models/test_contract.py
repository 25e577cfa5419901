"""What every model must do."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from small_models import EVERY_MODEL, SETTINGS, small_split

import jqsp_jax as jq
from jqsp_jax.models.interface import HasDistribution, HasVectors, Updatable

# The small settings, with just enough training to learn. The length of training compiles nothing new.
_LONGER = {"steps": 400, "passes": 30, "epochs": 60}
LEARNING = {
    name: {key: _LONGER.get(key, value) for key, value in small.items()} for name, small in SETTINGS.items()
}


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


def test_a_model_learns_who_is_slow(model):
    """A constant predictor fails this. One user and one service in two are ten times slower."""
    data = model.data
    slowness = 10.0 ** (data.user % 2 + data.service % 2)
    planted = replace(data, values=np.column_stack([slowness, 100 / slowness]))
    test = small_split()[1]
    predicted = jq.fit(planted, model.name, **LEARNING[model.name]).score(test.user, test.service)
    slow_sides = test.user % 2 + test.service % 2
    slowest, fastest = (predicted[slow_sides == count].mean(axis=0) for count in (2, 0))
    assert slowest[0] > 2 * fastest[0]
    assert fastest[1] > 2 * slowest[1]


def test_an_update_counts_and_equals_a_fit_where_nothing_is_trained(model):
    if not model.has(Updatable):
        pytest.skip("this model cannot be updated")
    train, test = small_split()
    slow = test.frame().assign(rt=lambda pairs: 5 * pairs.rt)
    updated = model.update(slow)
    assert updated.predict(slow).rt_measured.tolist() == slow.rt.tolist()
    assert updated.predict(slow).rt.mean() > 1.1 * model.predict(slow).rt.mean()
    assert len(model.data) == len(train)
    if not model.state:
        whole = jq.fit(jq.read(pd.concat([train.frame(), slow])), model.predictor)
        pd.testing.assert_frame_equal(updated.predict(), whole.predict())


def test_several_threads_can_use_one_model(model, pairs):
    fresh = replace(model)  # with nothing cached yet
    with ThreadPoolExecutor(4) as pool:
        for predicted in pool.map(fresh.predict, [pairs] * 4):
            pd.testing.assert_frame_equal(predicted, model.predict(pairs))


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
