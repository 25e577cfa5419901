"""Scores that a benchmark adds on request: errors without outliers, and the user's own metrics."""

import inspect
import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float

from jqsp_jax.errors import InputError, argument, listing
from jqsp_jax.evaluation.benchmark.conditions import check_share
from jqsp_jax.evaluation.benchmark.results import is_built_in_column
from jqsp_jax.evaluation.benchmark.splits import Split
from jqsp_jax.evaluation.benchmark.store.digests import digest
from jqsp_jax.evaluation.benchmark.store.fingerprints import function_digest
from jqsp_jax.evaluation.metrics import PerPair, errors
from jqsp_jax.models import registry
from jqsp_jax.models.interface import Values

logger = logging.getLogger(__name__)
Metric = Callable[..., float]
"""A function of the true values and the predictions, as in scikit-learn. It may take `sample_weight`."""
AnyMetrics = str | Metric | Iterable[str | Metric] | Mapping[str, str | Metric]
_FOREST_SEED = 42  # that of Ye et al.; the outliers belong to the data set, and not to a run


@dataclass(frozen=True, eq=False)
class ExtraScores:
    """The scores that go beyond the built-in ones. By default there are none.

    Attributes:
        outliers: The fraction of each attribute's values that count as outliers, or 0.
        values: All true values of the data set, among which the outliers are found.
        metrics: The user's metrics, by name.
        identity: What a stored run must agree in, as JSON values. It is empty without extra scores.
    """

    outliers: float = 0.0
    values: Values | None = None
    metrics: dict[str, Metric] = field(default_factory=dict)
    identity: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, outliers: float, metrics: AnyMetrics, values: Iterable[Values]) -> "ExtraScores":
        """Checks what `benchmark` got. `values` are the true values of its training and test data."""
        check_share("outliers", outliers)
        named = _named(metrics)
        digests = {name: function_digest(metric) for name, metric in named.items()}
        if unidentified := [name for name, (_, reusable) in digests.items() if not reusable]:
            logger.warning(f"Runs cannot be reused for a metric outside any module: {listing(unidentified)}.")
        identity: dict[str, Any] = {}
        if named:
            identity["metrics"] = {name: code for name, (code, _) in digests.items()}
        if not outliers:
            return cls(metrics=named, identity=identity)
        all_values = np.concatenate(list(values))
        identity |= {"outliers": float(outliers), "among": digest(all_values)}
        return cls(float(outliers), all_values, named, identity)

    def check(self, split: Split) -> None:
        """Tries the user's metrics on a constant prediction, so that a mistake shows before any training."""
        for column in np.flatnonzero(split.scored.any(axis=0)):
            rows = split.scored[:, column]
            truth = split.test.values[rows, column]
            with np.errstate(all="ignore"):
                self._own_scores(truth, np.full_like(truth, truth.mean()), split.test.weight[rows])

    def score(self, split: Split, predicted: Values, column: int) -> dict[str, float]:
        """Scores one attribute, on the test values that the headline figures cover."""
        rows = split.scored[:, column]
        truth = split.test.values[rows, column]
        prediction = predicted[rows, column]
        weight = split.test.weight[rows]
        figures = self._own_scores(truth, prediction, weight)
        if self.outliers:
            kept = ~np.isin(truth, self._outlying_values[column])
            inliers = errors(truth[kept], prediction[kept], weight[kept])
            figures |= {
                "outlier_share": self.outliers,
                "inlier_pairs": int(kept.sum()),
                "inlier_mae": inliers["mae"],
                "inlier_rmse": inliers["rmse"],
            }
        return figures

    @cached_property
    def _outlying_values(self) -> list[Float[np.ndarray, " outlier"]]:
        assert self.values is not None
        return [outlying_values(values[~np.isnan(values)], self.outliers) for values in self.values.T]

    def _own_scores(self, truth: PerPair, predicted: PerPair, weight: PerPair) -> dict[str, float]:
        is_weighted = bool(np.ptp(weight))
        figures = {}
        for name, metric in self.metrics.items():
            if is_weighted and not _takes_weights(metric):
                raise InputError(f"the test pairs have weights, so the metric {name} needs `sample_weight`")
            # Copies, since a metric that changed its arguments would change the scores after it.
            weights = {"sample_weight": weight.copy()} if is_weighted else {}
            try:
                figures[name] = float(metric(truth.copy(), predicted.copy(), **weights))
            except Exception as error:
                raise InputError(
                    f"the metric {name} failed with {error!r}; it must take the true values and the "
                    "predictions, and return one number"
                ) from error
        return figures


def outlying_values(values: PerPair, share: float) -> Float[np.ndarray, " outlier"]:
    """Finds the outliers among an attribute's values as Ye et al. (2021) do.

    One isolation forest sees the values alone, without their users and services, and each tree sees them all.

    Args:
        values: Every measured value of the attribute.
        share: The fraction of them that are outliers. Equal values share their fate, so it may be fewer.

    Returns:
        The distinct values that are outliers.
    """
    from sklearn.ensemble import IsolationForest  # slow to import

    forest = IsolationForest(max_samples=1.0, random_state=_FOREST_SEED).fit(values[:, None])
    # The forest's own `contamination` would score every value, and measured values repeat a lot.
    distinct, place = np.unique(values, return_inverse=True)
    normality = forest.score_samples(distinct[:, None])
    return np.asarray(distinct[normality < np.quantile(normality[place], share)])


def _named(metrics: AnyMetrics) -> dict[str, Metric]:
    """Finds the functions, and gives each the name of its column."""
    if isinstance(metrics, str) or not isinstance(metrics, Iterable):
        metrics = [metrics]
    entries = metrics.items() if isinstance(metrics, Mapping) else (("", metric) for metric in metrics)
    named: dict[str, Metric] = {}
    for label, metric in entries:
        found: Any = metric
        if isinstance(metric, str):
            written, _, path = (part.strip() for part in metric.rpartition("="))
            label = label or written
            found = _imported(path)
        if not callable(found):
            raise InputError(f"the metric {metric!r} is no function; give a function or package:name")
        name = str(label or getattr(found, "__name__", type(found).__name__))
        if name in named or is_built_in_column(name):
            raise InputError(
                f"the results already have a column {name}; give this metric a label, as in "
                f"{argument('metrics', 'LABEL=package:name')}"
            )
        named[name] = found
    return named


def _imported(path: str) -> Any:
    if ":" not in path:
        raise InputError(f"write the metric {path!r} as package:name, such as sklearn.metrics:r2_score")
    try:
        return registry.import_named(path)
    except InputError as error:
        raise InputError(f"cannot import the metric {path}: {error.__cause__}") from error


def _takes_weights(metric: Metric) -> bool:
    with suppress(ValueError):  # a function that is written in C may have no signature
        return "sample_weight" in inspect.signature(metric).parameters
    return False
