"""Paired tests across splits."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy.special import stdtr


def paired_p(differences: Float[np.ndarray, " split"]) -> float:
    """The two-sided p-value of a paired t-test.

    It is NaN where the differences do not vary, as with one split or with two deterministic models on
    a given split: repeating a result is no evidence for it.
    """
    count = len(differences)
    if count < 2 or np.ptp(differences) == 0:
        return np.nan
    t = np.mean(differences) / np.std(differences, ddof=1) * np.sqrt(count)
    return float(2 * stdtr(count - 1, -abs(t)))


def holm(p_values: Sequence[float]) -> Float[np.ndarray, " test"]:
    """Holm's step-down correction for a family of tests. NaN is no test, and stays NaN."""
    raw = np.asarray(p_values, float)
    order = np.argsort(raw)[: np.count_nonzero(~np.isnan(raw))]
    corrected = raw.copy()
    corrected[order] = np.minimum(1, np.maximum.accumulate(raw[order] * np.arange(len(order), 0, -1)))
    return corrected
