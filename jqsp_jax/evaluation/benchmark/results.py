"""What a benchmark found, as tables."""

from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from jqsp_jax.evaluation.benchmark.significance import holm_correction, paired_p_value
from jqsp_jax.evaluation.metrics import METRICS

_KEY = ["attribute", "density", "model"]
_WITH_DEVIATION = [*METRICS, "ndcg"]
_MEAN_ONLY = ["pairs", "coverage", "width", "cold_pairs", "cold_mae", "cold_rmse"]
_SECONDS = ["fit_seconds", "predict_seconds"]
RUN_COLUMNS = [*_KEY, "seed", "context", "learned_from", "chosen", *_WITH_DEVIATION, *_MEAN_ONLY, *_SECONDS]
OUTLIER_COLUMNS = ["outlier_share", "inlier_pairs", "inlier_mae", "inlier_rmse"]
_OTHER_COLUMNS = ["run", "runs", "predictions", "setting", "value", "validation_mae"]


def is_built_in_column(name: str) -> bool:
    """Tells whether a table of `Results` may have a column of this name, apart from the user's metrics."""
    name = name.lower()  # the report's headings differ from these only by case
    is_derived = name.endswith(("_sd", "_gain", "_p")) or name in ("published_mae", "published_rmse")
    return is_derived or name in (*RUN_COLUMNS, *OUTLIER_COLUMNS, *_OTHER_COLUMNS)


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """The results of a benchmark, as DataFrames. `benchmark` and `report` return them.

    Attributes:
        runs: One row per attribute, density, model and seed. If predictions were kept, `predictions` is
            the path of their file within the benchmark's folder.
        sweeps: The same for each candidate of a sweep, with its `validation_mae`.
        curves: The training histories, one row per validation.
        calibration: The `coverage` of intervals at each `level`, for models with a distribution.
        published: Published figures; empty unless the data is the full WS-DREAM set.
        gains_over: The model that Gains are measured against.
        given_split: Whether the runs share one split, and so differ only in the seed of the fit.
        missing: How many jobs (one model on one split) are not finished, such as those left to other shards.
        by_time: Whether the split is by time, so that the test values come from later calls.
        against: The model that the p-values and the improvement row refer to, if one was named.
        conditions: The options that made the splits harder, such as `{"lying_users": 0.1}`.
        cold_start: Whether the figures are those of cold test values.
        metrics: The names of your own metrics, which are columns of `runs` and `summary`.
        units: The unit of each attribute that has one.
        settings: The `value` of each `setting` of each `model`, as text.

    Examples:
        >>> import jqsp_jax as jq
        >>> data = jq.simulate(12, 30, attributes=["rt"])
        >>> results = jq.benchmark(data, "means", models=["imean"], densities=[0.4], runs=2, report=False)
        >>> results.runs[["attribute", "model", "seed"]]
          attribute  model  seed
        0        rt  imean     0
        1        rt  imean     1
        >>> results.summary["runs"].tolist()
        [2]
    """

    runs: pd.DataFrame
    sweeps: pd.DataFrame
    curves: pd.DataFrame
    calibration: pd.DataFrame
    published: pd.DataFrame
    gains_over: str = "dnm"
    given_split: bool = False
    missing: int = 0
    by_time: bool = False
    against: str | None = None
    conditions: dict[str, float] = field(default_factory=dict)
    cold_start: bool = False
    metrics: tuple[str, ...] = ()
    units: dict[str, str] = field(default_factory=dict)
    settings: pd.DataFrame = field(default_factory=pd.DataFrame)

    def __repr__(self) -> str:
        return self.summary[[*_KEY, "runs", *METRICS]].to_string(index=False)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row per attribute, density and model.

        Each metric has its mean, its population standard deviation (`mae_sd`), its Gains in percent
        (`mae_gain`) and its Holm-corrected p-value (`mae_p`). That is against the model `against`, or else
        the best one. Times are medians, since a process's first run also compiles.
        """
        groups = self.runs.groupby(_KEY, sort=False)
        extra = [name for name in (*OUTLIER_COLUMNS, *self.metrics) if name in self.runs]
        varying = [name for name in extra if name not in ("outlier_share", "inlier_pairs")]
        parts = [
            groups[["context", "learned_from"]].first(),
            groups.size().rename("runs"),
            groups[[*_WITH_DEVIATION, *_MEAN_ONLY]].mean(),
            groups[_WITH_DEVIATION].std(ddof=0).add_suffix("_sd"),
            groups[_SECONDS].median(),
            groups[extra].mean(),
            groups[varying].std(ddof=0).add_suffix("_sd"),
        ]
        summary = pd.concat(parts, axis=1).reset_index()
        compared = [self._compare(runs) for _, runs in self.runs.groupby(["attribute", "density"])]
        summary = summary.merge(pd.concat(compared), how="left") if compared else summary
        published = self.published.rename(columns={"mae": "published_mae", "rmse": "published_rmse"})
        return summary if published.empty else summary.merge(published.drop(columns="source"), how="left")

    def _compare(self, runs: pd.DataFrame) -> pd.DataFrame:
        """Computes the Gains and p-values among the models of one attribute and density."""
        columns = {}
        for metric in METRICS:
            by_seed = runs.pivot(index="seed", columns="model", values=metric)
            means = by_seed.mean()
            reference = means.get(self.gains_over) or float("nan")
            rival = self.against or means.fillna(float("inf")).idxmin()
            differences = by_seed.sub(by_seed.reindex(columns=[rival])[rival], axis=0)
            p_values = holm_correction(
                [paired_p_value(differences[model].dropna().to_numpy()) for model in differences]
            )
            columns[f"{metric}_gain"] = 100 * (reference - means) / reference
            columns[f"{metric}_p"] = pd.Series(p_values, means.index)
        table = pd.DataFrame(columns).reset_index()
        return table.assign(attribute=runs["attribute"].iloc[0], density=runs["density"].iloc[0])
