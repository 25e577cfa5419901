"""The means, the neighbourhood methods and PMF, against the official code's outputs and plain loops."""

import subprocess
import sys
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd
import pytest

from jqsp_jax.errors import InputError
from jqsp_jax.evaluation.scoring import evaluate
from jqsp_jax.models.baselines import measured_pairs, pearson, pmf_descent
from jqsp_jax.models.baselines.neighbours import Uipcc, Upcc
from jqsp_jax.models.baselines.pmf import Pmf
from jqsp_jax.models.model import fit
from jqsp_jax.reading import read

_ = np.nan
R = np.array([[1, 2, 4, _, 6], [2, 3, 7, 1, _], [1.5, _, 3, 6, 8], [5, 4, _, 1, 0.5], [_, 0.3, 0.9, _, 1.1]])
CELLS = np.array([(0, 3), (1, 4), (2, 1), (3, 2), (4, 0), (4, 3)]).T


def measurements(**matrices):
    """Ids sort as the matrices' rows and columns do."""
    user, service = np.indices(next(iter(matrices.values())).shape).reshape(2, -1)
    ids = {"user": [f"u{i:03}" for i in user], "service": [f"s{i:03}" for i in service]}
    return read(pd.DataFrame(ids | {name: matrix.ravel() for name, matrix in matrices.items()}))


def random_matrix(users, services):
    random = np.random.default_rng(0)
    return np.where(random.random((users, services)) < 0.6, random.lognormal(size=(users, services)), np.nan)


def predict_all(model, shape):
    return model.score(*np.indices(shape).reshape(2, -1))[:, 0].reshape(shape)


def test_means():
    data = measurements(rt=R)
    by_user, by_service = (predict_all(fit(data, name), R.shape) for name in ("umean", "imean"))
    assert by_user[:, 2] == pytest.approx([3.25, 3.25, 4.625, 2.625, 0.766667], abs=1e-6)
    assert by_service[1] == pytest.approx(np.nanmean(R, axis=0))


@pytest.mark.parametrize("name", ["umean", "imean", "upcc", "ipcc", "uipcc", "pmf", "cloudpred"])
def test_a_node_without_values_of_an_attribute_gets_the_other_sides_mean(name):
    tp = 10 * R
    tp[0], tp[:, 1] = np.nan, np.nan
    model = fit(measurements(rt=R, tp=tp), name)
    scores = model.score(np.array([0, 2, 0]), np.array([2, 1, 1]))
    assert scores[:, 1] == pytest.approx([np.nanmean(tp[:, 2]), np.nanmean(tp[2]), np.nanmean(tp)])
    assert scores[:, 0] == pytest.approx(
        predict_all(fit(measurements(rt=R), name), R.shape)[[0, 2, 0], [2, 1, 1]]
    )


@pytest.mark.parametrize("name", ["umean", "imean", "upcc", "ipcc", "uipcc"])
def test_an_update_equals_a_fit_on_all_the_data(name):
    matrix = random_matrix(8, 9)
    is_early = np.random.default_rng(1).random(matrix.shape) < 0.6
    early = fit(measurements(rt=np.where(is_early, matrix, np.nan)), name)
    updated = early.update(measurements(rt=np.where(is_early, np.nan, matrix)).frame())
    expected = predict_all(fit(measurements(rt=matrix), name), matrix.shape)
    np.testing.assert_allclose(predict_all(updated, matrix.shape), expected)
    assert not np.allclose(predict_all(early, matrix.shape), expected)


@pytest.mark.parametrize(
    ("predictor", "setting", "value"),
    [
        (Upcc, "neighbours", 0),
        (Upcc, "max_gib", -1),
        (Uipcc, "user_weight", 1.5),
        (Pmf, "rank", 2.5),
        (Pmf, "penalty", -1),
    ],
)
def test_a_bad_setting_is_refused_when_the_predictor_is_made(predictor, setting, value):
    with pytest.raises(InputError, match=f"setting {setting} cannot be"):
        predictor(**{setting: value})


def test_default_baselines_load_neither_jax_nor_pydantic(tmp_path):
    script = """
import sys
import jqsp_jax as jq
data = jq.simulate(6, 8)
for name in "umean", "imean", "upcc", "ipcc", "uipcc", "pmf", "nmf", "biased-mf", "ln-lfm", "cmf":
    jq.fit(data, name).save(f"{name}.jqsp")
    jq.load(f"{name}.jqsp").predict()
print(sorted({"jax", "pydantic"} & set(sys.modules)))
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout.strip() == "[]", result.stderr


def test_similarities_match_the_official_code():
    user, service = np.nonzero(~np.isnan(R))
    deviation = (R - np.nanmean(R, axis=1, keepdims=True))[user, service]
    similar = pearson.similarities(user, service, deviation, R.shape) / pearson.FIXED_POINT_ONE
    assert similar[0] == pytest.approx([0, 0.559162, 0.852032, 0, 0.873088], abs=1e-6)
    assert similar[1, 2:] == pytest.approx([0, 0.041678, 0.338072], abs=1e-6)


@pytest.mark.parametrize(
    ("name", "count", "expected"),
    [
        ("upcc", 10, [3.188654, 4.913435, 3.721387, 6.375, 0.766667, 0.932498]),
        ("ipcc", 10, [4.766667, 3.537573, 1.525021, 3.907237, 0.35, 2.666667]),
        ("uipcc", 10, [4.608865, 3.675160, 1.744657, 4.154013, 0.391667, 2.493250]),
        ("upcc", 1, [4.625, 6, 3.375, 6.375, 0.766667, 2.141667]),
        ("ipcc", 1, [4.766667, 2.233333, 1.6, 5.4, 0.35, 2.666667]),
    ],
)
def test_neighbourhood_predictions_match_the_official_code(name, count, expected):
    assert fit(measurements(rt=R), name, neighbours=count).score(*CELLS)[:, 0] == pytest.approx(
        expected, abs=1e-6
    )


def plain_upcc(matrix, count, factors=None):
    means, seen = np.nanmean(matrix, axis=1), ~np.isnan(matrix)
    centred, predicted = matrix - means[:, None], np.empty(matrix.shape)
    for u in range(len(matrix)):
        similar = np.zeros(len(matrix))
        for v in range(len(matrix)):
            a, b = centred[u, seen[u] & seen[v]], centred[v, seen[u] & seen[v]]
            if u != v and len(a) > 1:
                similar[v] = a @ b / np.sqrt((a @ a) * (b @ b))
            if u != v and factors is not None:
                similar[v] = np.corrcoef(factors[u], factors[v])[0, 1]
        for s in range(matrix.shape[1]):
            peers = [v for v in np.argsort(-similar, kind="stable") if similar[v] > 0 and seen[v, s]][:count]
            value = means[u] + (np.average(centred[peers, s], weights=similar[peers]) if peers else 0)
            predicted[u, s] = value if value > 0 else means[u]
    return predicted


def test_tiles_and_chunks_give_what_plain_loops_give(monkeypatch):
    monkeypatch.setattr(pearson, "_TILE_NODES", 7)
    monkeypatch.setattr(pearson, "_CHUNK_SIMILARITIES", 50)
    matrix = random_matrix(18, 23)
    expected = 0.9 * plain_upcc(matrix, 3) + 0.1 * plain_upcc(matrix.T, 3).T
    model = fit(measurements(tp=matrix), "uipcc", neighbours=3)
    np.testing.assert_allclose(predict_all(model, matrix.shape), expected, atol=1e-6)


def test_cloudpred_finds_neighbours_by_the_correlation_of_nmfs_factors():
    matrix = random_matrix(9, 12)
    settings = {"rank": 4, "penalty": 0.1, "iterations": 10}
    users, services = fit(measurements(rt=matrix), "nmf", **settings).vectors()
    expected = 0.3 * plain_upcc(matrix, 3, users) + 0.7 * plain_upcc(matrix.T, 3, services).T
    model = fit(measurements(rt=matrix), "cloudpred", neighbours=3, user_weight=0.3, **settings)
    np.testing.assert_allclose(predict_all(model, matrix.shape), expected, atol=1e-6)


def test_tied_neighbours_go_to_the_lower_index_in_any_unit():
    # Users 1 and 2 both follow user 0 exactly, and disagree about the last two services.
    matrix = np.array([[1, 3, _, _], [4, 6, 7, 3], [2, 8, 4, 6]])
    for unit in (1, 0.1, 1e3 / 3):
        model = fit(measurements(rt=matrix * unit), "upcc", neighbours=1)
        assert model.score(np.array([0]), np.array([2])).item() == pytest.approx(4 * unit)


def test_similarities_that_cannot_fit_are_refused_with_their_size():
    data = measurements(rt=R)
    wide = replace(data, services=data.services.extended([f"new{i}" for i in range(100_000 - 5)]))
    with pytest.raises(InputError, match=r"100,000 services need 37\.3 GiB.*max_gib"):
        fit(wide, "ipcc")
    assert fit(wide, "upcc").score(*CELLS)[0, 0] == pytest.approx(3.188654)


def descent(matrix, users, services, penalty, rate):
    service, user = np.nonzero(~np.isnan(matrix.T))
    return pmf_descent.descend(user, service, matrix[user, service], users, services, penalty, rate)


def test_a_pmf_iteration_matches_the_official_code():
    start, first = islice(
        descent(R, np.tile([0.5, 0.25], (5, 1)), np.tile([0.25, 0.75], (5, 1)), 0.5, 1.0), 2
    )
    assert (start.loss, first.step, first.loss) == pytest.approx((121.998359, 0.25, 70.260269), abs=1e-6)
    assert (first.users @ first.services.T)[[0, 1], [3, 4]] == pytest.approx([3.949280, 6.119873], abs=1e-6)


@pytest.mark.parametrize("sparse", [0, 1])
def test_pmf_follows_finite_differences_and_a_plain_line_search(monkeypatch, sparse):
    monkeypatch.setattr(measured_pairs, "_SPARSE_DENSITY", sparse)
    monkeypatch.setattr(measured_pairs, "_MULTIPLICATIONS_PER_BLOCK", 40)
    matrix, factors = random_matrix(6, 9), np.random.default_rng(1).random((15, 2))

    def loss(factors):
        return (np.nansum((matrix - factors[:6] @ factors[6:].T) ** 2) + 0.3 * np.sum(factors**2)) / 2

    for iterate in islice(descent(matrix, factors[:6], factors[6:], 0.3, 1.0), 1, 9):
        nudges = 1e-6 * np.eye(30).reshape(30, 15, 2)
        slope = (
            np.reshape([loss(factors + nudge) - loss(factors - nudge) for nudge in nudges], (15, 2)) / 2e-6
        )
        step = next(step for step in 0.5 ** np.arange(20) if loss(factors - step * slope) <= loss(factors))
        factors = factors - step * slope
        assert (iterate.step, iterate.loss) == pytest.approx((step, loss(factors)))
        np.testing.assert_allclose(np.vstack([iterate.users, iterate.services]), factors, atol=1e-6)


def test_pmf_descends_on_huge_values():
    losses = [entry["loss"] for entry in fit(measurements(rt=R * 1e9), "pmf", penalty=40).history]
    assert losses == sorted(losses, reverse=True)
    assert losses[-1] < 0.01 * np.nansum((R * 1e9) ** 2)


def test_pmf_keeps_the_true_loss_on_huge_values():
    matrix, factors = 1e12 * random_matrix(6, 9), np.random.default_rng(1).random((15, 2))
    for users, services, loss, _ in islice(descent(matrix, factors[:6], factors[6:], 0.0, 0.01), 50):
        assert loss == pytest.approx(np.nansum((matrix - users @ services.T) ** 2) / 2, rel=1e-8)


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("attribute", "name", "official"),
    [
        ("rt", "umean", (0.8773, 1.8448)),
        ("rt", "imean", (0.7008, 1.5572)),
        ("rt", "uipcc", (0.6268, 1.3914)),
        ("rt", "pmf", (0.5696, 1.5366)),
        ("tp", "umean", (54.85, 110.32)),
        ("tp", "imean", (28.71, 68.95)),
        ("tp", "uipcc", (29.52, 64.81)),
        ("tp", "pmf", (21.18, 61.77)),
    ],
)
def test_the_sample_gives_the_official_codes_errors(real_data, attribute, name, official):
    model = fit(read(real_data / "wsdream/train.csv.gz", attributes=[attribute]), name)
    weight, tolerance = ("weight", 0.01) if attribute == "rt" else (None, 0.02)
    scores = evaluate(model, real_data / f"wsdream/test-{attribute}.csv.gz", weight=weight)
    assert tuple(scores.loc[attribute, ["mae", "rmse"]]) == pytest.approx(official, rel=tolerance)
