import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ttest_rel

from jqsp_jax.evaluation.benchmark.significance import holm_correction, paired_p_value
from jqsp_jax.evaluation.metrics import errors, ndcg, weighted_quantiles


def test_the_official_example():
    found = errors(np.array([1, 2, 4, 10.0]), np.array([1.5, 1, 4, 6]))
    assert found == pytest.approx(
        {"mae": 1.375, "rmse": 2.076656, "nmae": 0.323529, "mre": 0.45, "npre": 0.5}, abs=1e-6
    )


@given(st.lists(st.floats(0, 100), min_size=1, max_size=20), st.floats(0.01, 50))
def test_equal_weights_give_numpys_quantiles(values, weight):
    levels = [0, 0.5, 0.9, 1]
    found = weighted_quantiles(np.array(values), levels, np.full(len(values), weight))
    assert found == pytest.approx(np.quantile(values, levels), abs=1e-9)


def test_weights_count_as_repeats():
    random = np.random.default_rng(0)
    truth, predicted = random.lognormal(size=(2, 5000))
    repeats = np.where(truth > 1, 4, random.integers(0, 2, 5000))
    weighted, repeated = (
        errors(truth, predicted, repeats / 7),
        errors(truth.repeat(repeats), predicted.repeat(repeats)),
    )
    assert weighted == pytest.approx(repeated, rel=2e-3)


def test_a_truth_of_zero_counts_in_absolute_errors_only():
    found = errors(np.array([0, 2.0]), np.array([3, 1.0]))
    assert (found["mae"], found["mre"], found["npre"]) == (2, 0.5, 0.5)


def test_ndcg_by_hand():
    # User 0 is ranked 3, 1, 2 by true value, user 1 perfectly, and user 2 has no choice to make.
    user, truth = np.array([0, 1, 0, 0, 1, 2]), np.array([1, 5, 2, 3, 4, 9.0])
    predicted = np.array([2, 9, 1, 3, 8, 1.0])
    first = (3 + 1 / np.log2(3)) / (3 + 2 / np.log2(3))
    assert ndcg(user, truth, predicted, lower_is_better=False, k=2) == pytest.approx((first + 1) / 2)
    assert ndcg(user, 7 / truth, 1 / predicted, lower_is_better=True, k=2) == pytest.approx((first + 1) / 2)


def test_equal_predictions_rank_as_a_random_order_would():
    user, truth = np.zeros(3, int), np.array([6, 2, 1.0])
    for order in (truth, truth[::-1]):
        assert ndcg(user, order, np.ones(3), lower_is_better=False, k=1) == pytest.approx(3 / 6)


def test_the_paired_test_is_scipys():
    a, b = np.random.default_rng(0).normal(size=(2, 6))
    assert paired_p_value(a - b) == pytest.approx(ttest_rel(a, b).pvalue)
    assert np.isnan([paired_p_value(np.array([0.3])), paired_p_value(np.full(5, 0.3))]).all()


def test_holm_by_hand():
    corrected = holm_correction([0.04, np.nan, 0.01, 0.03, 0.005])
    assert corrected == pytest.approx([0.06, np.nan, 0.03, 0.06, 0.02], nan_ok=True)
