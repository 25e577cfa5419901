"""What a backtest found, as tables."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from jqsp_jax.files import PathLike
from jqsp_jax.readers import EVERYONE, Readers

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """The results of a backtest, as DataFrames. `backtest` returns them.

    Attributes:
        summary: One row per `attribute`, group of `pairs` ("measured", "unmeasured" or "all") and `method`
            ("model", "last value", "pair's median" or "service's median"). `calls` says how many were scored,
            `error` is their mean error by the `metric`, and `coverage` the fraction inside the model's
            interval. Of the method's `choices`, the fraction `failed` gave no answer, and `regret` says how
            much worse than the best service the others did. A group with no calls has no rows.
        by_period: The same for each replayed `period`, counted from 1. `start` is the time of its first call.
        model: The name of the model.
        periods: How many periods were replayed.
        level: The level of the intervals.
        hide: The fraction of the pairs that was hidden.
        readers: Who may read the log, and so the plot.

    Examples:
        >>> import jqsp_jax as jq
        >>> result = jq.backtest(jq.read("data/probes.csv"), "imean", periods=2)
        >>> result.summary.columns.tolist()[4:]
        ['calls', 'error', 'coverage', 'choices', 'regret', 'failed']
        >>> result.by_period["period"].unique().tolist()
        [1, 2]
    """

    summary: pd.DataFrame
    by_period: pd.DataFrame
    model: str
    periods: int
    level: float
    hide: float = 0.0
    readers: Readers = EVERYONE

    def __repr__(self) -> str:
        return self.summary.to_string(index=False)

    def to_dict(self) -> dict[str, Any]:
        """Gives the results as JSON values, as `jqsp backtest --json` prints them.

        Returns:
            `model`, `periods`, `level` and `hide`, and the rows of `summary` and `by_period`. A figure that
            does not apply is None.

        Examples:
            >>> import jqsp_jax as jq
            >>> jq.backtest(jq.read("data/probes.csv"), "imean", periods=2).to_dict()["summary"][0]["method"]
            'model'
        """
        tables = {
            name: json.loads(table.to_json(orient="records", date_format="iso"))
            for name, table in (("summary", self.summary), ("by_period", self.by_period))
        }
        return {"model": self.model, "periods": self.periods, "level": self.level, "hide": self.hide} | tables

    def plot(self, path: PathLike | None = None) -> Figure:
        """Draws each method's error, regret and failed choices, and the model's coverage, period by period.

        Args:
            path: A PNG, SVG or PDF file to save the figure as. A file of another kind is never replaced.

        Returns:
            The Matplotlib figure, with a row of panels for each attribute and group of pairs.

        Raises:
            InputError: If `path` has another suffix, cannot be written, or is an existing file of another
                kind.

        Examples:
            >>> import jqsp_jax as jq
            >>> result = jq.backtest(jq.read("data/probes.csv", attributes="rt"), "imean", periods=2)
            >>> result.plot("backtest.png").get_suptitle()
            'Backtest of imean'
        """
        from jqsp_jax.evaluation.backtest.plot import plot_backtest  # matplotlib is slow to import

        return plot_backtest(self, path)
