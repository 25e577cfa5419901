"""NMF, biased MF, LN-LFM and CMF, against their losses written out, and their defaults on small data."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jqsp_jax as jq

NAMES = ["nmf", "biased-mf", "ln-lfm", "cloudpred", "cmf"]
PROBES = Path(__file__).parents[2] / "data" / "probes.csv"
USERS, SERVICES, RANK = 5, 7, 2
PROVIDER, COUNTRY = np.array([0, 0, 1, 1, 2, 2, 0]), np.array([0, 1, 0, 1, 0, 0, 0])


@cache
def table():
    """A matrix with gaps, and the same as measurements with each service's provider and country."""
    random = np.random.default_rng(0)
    shape = (USERS, SERVICES)
    matrix = np.where(random.random(shape) < 0.7, random.lognormal(size=shape), np.nan)
    user, service = np.indices(shape).reshape(2, -1)
    groups = {"provider": [f"p{i}" for i in PROVIDER], "country": np.array(["DE", "SE"])[COUNTRY]}
    services = pd.DataFrame({"service": range(SERVICES), **groups})
    return matrix, jq.read(
        pd.DataFrame({"user": user, "service": service, "rt": matrix.ravel()}), services=services
    )


def fitted(name, **settings):
    model = jq.fit(table()[1], name, rank=RANK, **settings)
    return model, model.score(*np.indices((USERS, SERVICES)).reshape(2, -1)).reshape(USERS, SERVICES)


def slope(loss, point):
    nudges = 1e-6 * np.eye(point.size).reshape(-1, *point.shape)
    return np.reshape([loss(point + nudge) - loss(point - nudge) for nudge in nudges], point.shape) / 2e-6


def test_nmf_makes_the_multiplicative_updates_of_the_dense_matrices():
    matrix, _ = table()
    seen, values = ~np.isnan(matrix), np.nan_to_num(matrix)
    u, s = np.split(np.random.default_rng(0).random((USERS + SERVICES, RANK)), [USERS])
    for _ in range(6):
        u = u * (values @ s) / ((seen * (u @ s.T)) @ s + 0.3 * u)
        s = s * (values.T @ u) / ((seen * (u @ s.T)).T @ u + 0.3 * s)
    model, predicted = fitted("nmf", penalty=0.3, iterations=6)
    np.testing.assert_allclose(predicted, u @ s.T)
    loss = np.nansum((matrix - predicted) ** 2) + 0.3 * (np.sum(u**2) + np.sum(s**2))
    assert model.history[-1]["loss"] == pytest.approx(loss / 2)


def test_biased_mf_follows_finite_differences_and_a_plain_line_search():
    matrix, _ = table()

    def predict(rows):  # each row has its factors, and then its bias
        u, s = rows[:USERS], rows[USERS:]
        return np.nanmean(matrix) + u[:, -1:] + s[:, -1] + u[:, :-1] @ s[:, :-1].T

    def loss(rows):
        return (np.nansum((matrix - predict(rows)) ** 2) + 0.3 * np.sum(rows**2)) / 2

    drawn = np.random.default_rng(0).random((USERS + SERVICES, RANK + 2))
    rows = np.vstack([np.delete(drawn[:USERS], -1, axis=1), np.delete(drawn[USERS:], -2, axis=1)])
    for _ in range(5):
        gradient = slope(loss, rows)
        step = next(step for step in 0.5 ** np.arange(20) if loss(rows - step * gradient) <= loss(rows))
        rows = rows - step * gradient
    model, predicted = fitted("biased-mf", penalty=0.3, rate=1.0, iterations=5)
    np.testing.assert_allclose(predicted, predict(rows), atol=1e-5)
    assert model.history[-1]["loss"] == pytest.approx(loss(rows))
    np.testing.assert_allclose(np.vstack(model.vectors()), rows[:, :-1], atol=1e-5)


def test_cmf_follows_finite_differences_of_the_cauchy_loss():
    matrix, _ = table()

    def loss(rows):
        errors = (matrix - rows[:USERS] @ rows[USERS:].T) / 0.7
        return (np.nansum(np.log(1 + errors**2)) + 0.3 * np.sum(rows**2)) / 2

    rows = np.random.default_rng(0).random((USERS + SERVICES, RANK))
    for number in range(5):
        rows = rows - 0.05 * 0.9 ** (number / 50) * slope(loss, rows)
    model, predicted = fitted("cmf", penalty=0.3, rate=0.05, scale=0.7, iterations=5)
    np.testing.assert_allclose(predicted, rows[:USERS] @ rows[USERS:].T, atol=1e-6)
    assert model.history[-1]["loss"] == pytest.approx(loss(rows))


def test_cmf_resists_outliers_that_mislead_pmf():
    train, test = jq.split(jq.simulate(20, 40, attributes=["rt"]), density=0.5)
    is_wrong = np.random.default_rng(0).random(train.values.shape) < 0.03
    corrupted = replace(train, values=np.where(is_wrong, 20 * train.values.mean(), train.values))
    cmf, pmf = (jq.evaluate(jq.fit(corrupted, name), test).mae.item() for name in ("cmf", "pmf"))
    assert cmf < 0.7 * pmf


def test_cmf_refuses_a_rate_at_which_it_diverges():
    with pytest.raises(jq.InputError, match=r"set `rate` below 0\.001"):
        fitted("cmf", penalty=1000)


def test_ln_lfm_follows_gradient_steps_on_one_pair_at_a_time():
    matrix, _ = table()
    random = np.random.default_rng(0)
    u = np.delete(random.random((USERS, RANK + 2)), -1, axis=1)
    # Each group's first row is for a blank cell. The last column holds the biases.
    rows = np.delete(random.random((SERVICES + 4 + 3, RANK + 2)), -2, axis=1)
    own_rows = np.column_stack([range(SERVICES), SERVICES + 1 + PROVIDER, SERVICES + 5 + COUNTRY])
    weight = np.array([0.6, 0.4, 0.4])

    def predict(user, service):
        own = rows[own_rows[service]]
        return np.nanmean(matrix) + u[user, -1] + own[:, -1].sum() + u[user, :-1] @ (weight @ own[:, :-1])

    for _ in range(300):
        for user, service in random.permutation(np.argwhere(~np.isnan(matrix))):
            error, own = predict(user, service) - matrix[user, service], rows[own_rows[service]]
            by_rows = np.column_stack([np.outer(weight, u[user, :-1]), np.ones(3)])
            u[user] -= 0.001 * (error * np.append(weight @ own[:, :-1], 1) + 0.1 * u[user])
            rows[own_rows[service]] -= 0.001 * (error * by_rows + 0.1 * own)
    expected = [[predict(user, service) for service in range(SERVICES)] for user in range(USERS)]
    model, predicted = fitted("ln-lfm", penalty=0.1)
    np.testing.assert_allclose(predicted, expected, atol=0.02)
    assert model.history[-1]["loss"] < model.history[0]["loss"]


def test_ln_lfm_descends_at_any_rate():
    losses = [entry["loss"] for entry in fitted("ln-lfm", penalty=0.1, rate=1e6, iterations=20)[0].history]
    assert losses == sorted(losses, reverse=True)


@pytest.mark.parametrize("name", NAMES)
def test_the_default_beats_the_service_means_on_a_small_log(name):
    train, test = jq.split(jq.read(PROBES, attributes="rt,tp"), test=0.2)
    assert (jq.evaluate(jq.fit(train, name), test).mae < jq.evaluate(jq.fit(train, "imean"), test).mae).all()


@pytest.mark.parametrize("name", NAMES)
def test_the_default_does_not_depend_on_the_unit(name):
    data = jq.simulate(12, 20, 0.6)
    plain, scaled = (
        jq.fit(replace(data, values=factor * data.values), name, iterations=30).score(data.user, data.service)
        for factor in (1, 1000)
    )
    np.testing.assert_allclose(scaled, 1000 * plain, rtol=1e-3)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("value", [0, 1])
def test_a_constant_is_predicted_as_it_is(name, value):
    log = pd.DataFrame({"user": list("aab"), "service": list("xyx"), "availability": value})
    assert jq.fit(jq.read(log), name, iterations=30).predict().availability.tolist() == [value] * 4


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("name", "official"),
    [
        ("nmf", (0.5456, 1.4727)),
        ("biased-mf", (0.5934, 1.3821)),
        ("ln-lfm", (0.5602, 1.3065)),
        ("cloudpred", (0.5435, 1.3281)),
    ],
)
def test_the_sample_gives_the_published_errors(real_data, name, official):
    folder = real_data / "wsdream"
    model = jq.fit(jq.read(folder / "train.csv.gz", attributes=["rt"], services=folder / "wslist.txt"), name)
    scores = jq.evaluate(model, folder / "test-rt.csv.gz", weight="weight")
    assert tuple(scores.loc["rt", ["warm_mae", "warm_rmse"]]) == pytest.approx(official, rel=0.02)
