"""The tables of a report, the same for the terminal, Markdown and LaTeX."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

import pandas as pd

from jqsp_jax.evaluation.benchmark.fitting import INTERVAL_LEVEL, VALIDATION_FRACTION
from jqsp_jax.evaluation.benchmark.report.typesetting import BoldText, ReportTable
from jqsp_jax.evaluation.benchmark.results import Results
from jqsp_jax.evaluation.metrics import METRICS

TextColumns = Mapping[str, Iterable[str]]
_SMALLEST_P_VALUE = 0.001  # smaller ones are shown as "<0.001"
_MOST_DECIMALS = 10


def report_tables(results: Results) -> list[ReportTable]:
    """Makes every table that has something to show: first the overviews, then the details by attribute."""
    details = [errors_table, comparison_table, cold_table, published_table]
    if len(results.sweeps):
        details.append(sweep_table)
    attributes = results.summary["attribute"].unique()
    tables = [overview_table(results, attribute) for attribute in attributes]
    tables += [make_table(results, attribute) for attribute in attributes for make_table in details]
    return [table for table in tables if table.rows]


def overview_table(results: Results, attribute: str) -> ReportTable:
    """Shows MAE / RMSE as the field's papers do, with a row per model and a column per density."""
    rows = _rows_of(results.summary, attribute)
    models = rows["model"].unique()
    columns: dict[str, Iterable[str]] = {"Model": models}
    for density in rows["density"].unique():
        here = rows[rows["density"] == density].set_index("model").reindex(models)
        maes = _rounded(here["mae"], like=rows["mae"])
        rmses = _rounded(here["rmse"], like=rows["mae"])
        cells = [f"{mae} / {rmse}" for mae, rmse in zip(maes, rmses, strict=True)]
        columns[percent(density)] = _bold_where(cells, here["mae"] == here["mae"].min())
    note = f"Runs per cell: {_run_counts(rows)}. Bold marks the lowest MAE."
    return _table(f"{attribute}: MAE / RMSE by density", columns, label_columns=1, note=note)


def errors_table(results: Results, attribute: str) -> ReportTable:
    """Shows every error measure with its standard deviation, and what each model learned from."""
    rows = _rows_of(results.summary, attribute)
    inputs = {
        "Context": rows["context"].map({True: "yes", False: "no"}).fillna("?"),
        "Learned from": rows["learned_from"].fillna("?"),
    }
    figures = {
        metric.upper(): _bold_where(_mean_and_deviation(rows, metric), _is_best(rows, metric))
        for metric in METRICS
    }
    fixed_split = "the split by time" if results.by_time else "the given split"
    runs = f"seeds on {fixed_split}" if results.given_split else "splits"
    note = f"Mean ± standard deviation over {runs} (n = {_run_counts(rows)}), without cold pairs."
    return _table(
        f"{attribute}: errors", {**_label_columns(rows), **inputs, **figures}, label_columns=4, note=note
    )


def comparison_table(results: Results, attribute: str) -> ReportTable:
    """Shows the ranking quality, the Gains, the significance tests, the coverage and the fit time."""
    rows = _rows_of(results.summary, attribute)
    columns: dict[str, Iterable[str]] = {
        "NDCG@10": _bold_where(_mean_and_deviation(rows, "ndcg"), _is_best(rows, "ndcg", "max"))
    }
    for metric in ("mae", "rmse"):
        columns[f"Gains {metric.upper()}"] = _formatted(rows[f"{metric}_gain"], "{:+.1f}%")
    for metric in ("mae", "rmse"):
        p_values = zip(map(_p_value, rows[f"{metric}_p"]), _is_best(rows, metric), strict=True)
        columns[f"p {metric.upper()}"] = ["best" if best else p for p, best in p_values]
    columns[f"{INTERVAL_LEVEL:.0%} coverage"] = _formatted(rows["coverage"], "{:.1%}")
    columns["Fit (s)"] = _seconds(rows["fit_seconds"])
    note = (
        "Each p is from a paired t-test against the best model, Holm-corrected; blank where runs do not vary."
    )
    note += f" Gains are over {results.gains_over}." if rows["mae_gain"].notna().any() else ""
    return _table(f"{attribute}: comparison", {**_label_columns(rows), **columns}, label_columns=2, note=note)


def cold_table(results: Results, attribute: str) -> ReportTable:
    """Shows the errors on cold pairs. It has no rows if there are none."""
    rows = _rows_of(results.summary, attribute).query("cold_pairs > 0")
    columns = {
        "Cold pairs": _formatted(rows["cold_pairs"], "{:,.0f}"),
        "Other pairs": _formatted(rows["pairs"], "{:,.0f}"),
        "Cold MAE": _rounded(rows["cold_mae"]),
        "Cold RMSE": _rounded(rows["cold_rmse"]),
    }
    note = "Test pairs whose user or service has no training value of this attribute; means over the runs."
    return _table(f"{attribute}: cold pairs", {**_label_columns(rows), **columns}, label_columns=2, note=note)


def published_table(results: Results, attribute: str) -> ReportTable:
    """Ranks the published models and ours together, at each density that has published figures."""
    theirs = _rows_of(results.published, attribute)
    ours = _rows_of(results.summary, attribute)
    ours = ours[ours["density"].isin(theirs["density"])]
    rows = theirs.merge(ours, "outer", ["attribute", "density", "model"], suffixes=("_published", ""))
    rows = rows.assign(rank=rows["mae_published"].fillna(rows["mae"])).sort_values(["density", "rank"])
    columns = {"Source": rows["source"].fillna("").tolist()}
    for metric in ("mae", "rmse"):
        columns[f"Published {metric.upper()}"] = _rounded(rows[f"{metric}_published"])
        columns[f"Our {metric.upper()}"] = _rounded(rows[metric])
    note = "Official figures are means of 20 splits, with the official settings."
    return _table(
        f"{attribute}: published figures", {**_label_columns(rows), **columns}, label_columns=3, note=note
    )


def sweep_table(results: Results, attribute: str) -> ReportTable:
    """Shows each candidate's validation and test errors, and how often it won."""
    groups = _rows_of(results.sweeps, attribute).groupby(["density", "model", "setting", "value"], sort=False)
    parts = [
        groups[["validation_mae", "mae", "rmse"]].mean(),
        groups[["mae", "rmse"]].std(ddof=0).add_suffix("_sd"),
        groups["fit_seconds"].median(),
        groups["chosen"].sum(),
        groups.size().rename("runs"),
    ]
    rows = pd.concat(parts, axis=1).reset_index()
    columns: TextColumns = {
        "Setting": rows["setting"] + "=" + rows["value"],
        "Chosen": [f"{chosen} of {runs}" for chosen, runs in zip(rows["chosen"], rows["runs"], strict=True)],
        "Validation MAE": _rounded(rows["validation_mae"]),
        "Test MAE": _mean_and_deviation(rows, "mae"),
        "Test RMSE": _mean_and_deviation(rows, "rmse"),
        "Fit (s)": _seconds(rows["fit_seconds"]),
    }
    note = (
        f"Candidates are fitted without {VALIDATION_FRACTION:.0%} of the training pairs, on which each run "
        "picks its winner. The other tables show that winner, refitted on all training pairs."
    )
    return _table(f"{attribute}: sweep", {**_label_columns(rows), **columns}, label_columns=3, note=note)


def percent(density: float) -> str:
    """Writes a density as a percentage, such as `2.5%`."""
    return f"{100 * density:.4g}%"


def _table(title: str, columns: TextColumns, label_columns: int, note: str) -> ReportTable:
    """Makes a table from its columns, without those that are blank throughout."""
    filled = {name: cells for name, column in columns.items() if any(cells := list(column))}
    return ReportTable(title, list(filled), list(zip(*filled.values(), strict=True)), label_columns, note)


def _rows_of(table: pd.DataFrame, attribute: str) -> pd.DataFrame:
    return table[table["attribute"] == attribute]


def _run_counts(rows: pd.DataFrame) -> str:
    """Writes the number of runs, or its range if the benchmark is unfinished."""
    fewest = rows["runs"].min()
    most = rows["runs"].max()
    return f"{most}" if fewest == most else f"{fewest} to {most}"


def _label_columns(rows: pd.DataFrame) -> TextColumns:
    return {"Density": map(percent, rows["density"]), "Model": rows["model"]}


def _is_best(rows: pd.DataFrame, column: str, best: Literal["min", "max"] = "min") -> Iterable[bool]:
    return rows[column] == rows.groupby("density")[column].transform(best)


def _bold_where(cells: Iterable[str], best: Iterable[bool]) -> list[str]:
    return [BoldText(cell) if is_best else cell for cell, is_best in zip(cells, best, strict=True)]


def _formatted(values: Iterable[float], template: str) -> list[str]:
    return ["" if math.isnan(value) else template.format(value) for value in values]


def _p_value(p: float) -> str:
    if math.isnan(p):
        return ""
    return f"<{_SMALLEST_P_VALUE}" if p < _SMALLEST_P_VALUE else f"{p:.3f}"


def _seconds(times: Iterable[float]) -> list[str]:
    return ["<0.01" if cell == "0.00" else cell for cell in _formatted(times, "{:.2f}")]


def _rounded(values: "pd.Series[float]", like: "pd.Series[float] | None" = None) -> list[str]:
    """Writes numbers with one count of decimals, which suits the values of `like`.

    A typical value gets at least four significant digits, and the smallest at least three. The count is made
    even, which gives the forms that are usual in the field, such as 1.3879 and 26.76.
    """
    like = values if like is None else like
    sizes = like[like > 0] if (like > 0).any() else pd.Series([1.0])
    typical_exponent = math.floor(math.log10(sizes.median()))
    smallest_exponent = math.floor(math.log10(sizes.min()))
    decimals = min(_MOST_DECIMALS, max(0, 3 - typical_exponent, 2 - smallest_exponent))
    return _formatted(values, f"{{:.{decimals + decimals % 2}f}}")


def _mean_and_deviation(rows: pd.DataFrame, column: str) -> Sequence[str]:
    means = _rounded(rows[column])
    deviations = _rounded(rows[f"{column}_sd"], like=rows[column])
    cells = zip(means, deviations, rows["runs"], strict=True)
    return [f"{mean} ± {deviation}" if mean and runs > 1 else mean for mean, deviation, runs in cells]
