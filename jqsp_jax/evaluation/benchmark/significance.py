"""Tests of whether one model's errors differ from another's across the splits."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float


def paired_p_value(differences: Float[np.ndarray, " split"]) -> float:
    """Gives the two-sided p-value of a paired t-test.

    It is NaN where the differences do not vary, as with one split, or with two deterministic models on a
    given split. Repeating the same result is no evidence for it.
    """
    if len(differences) < 2 or np.ptp(differences) == 0:
        return np.nan
    from scipy.stats import ttest_1samp  # slow to import

    return float(ttest_1samp(differences, 0).pvalue)


def holm_correction(p_values: Sequence[float]) -> Float[np.ndarray, " test"]:
    """Corrects the p-values of a family of tests by Holm's step-down method. A NaN is no test, and stays."""
    raw = np.asarray(p_values, float)
    test_count = np.count_nonzero(~np.isnan(raw))
    order = np.argsort(raw)[:test_count]  # NaN sorts last
    corrected = raw.copy()
    corrected[order] = np.minimum(1, np.maximum.accumulate(raw[order] * np.arange(test_count, 0, -1)))
    return corrected
