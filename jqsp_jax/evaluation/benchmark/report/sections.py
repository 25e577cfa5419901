"""The tables of a report, the same for the terminal, Markdown and LaTeX."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

import pandas as pd

from jqsp_jax.evaluation.benchmark.report.markup import Best, Section
from jqsp_jax.evaluation.benchmark.results import Results
from jqsp_jax.evaluation.benchmark.trials import LEVEL, VALIDATION_SHARE
from jqsp_jax.evaluation.metrics import METRICS

Columns = Mapping[str, Iterable[str]]


def sections(results: Results) -> list[Section]:
    """Every table that has something to show."""
    tables = [errors, comparison, cold, published, *([sweep] if len(results.sweeps) else [])]
    names = results.summary["attribute"].unique()
    found = [overview(results, name) for name in names]
    found += [table(results, name) for name in names for table in tables]
    return [section for section in found if section.rows]


def overview(results: Results, attribute: str) -> Section:
    """The layout of the field's papers: models down, densities across, and MAE / RMSE in each cell."""
    rows = _of(results.summary, attribute)
    models = rows["model"].unique()
    columns: dict[str, Iterable[str]] = {"Model": models}
    for density in rows["density"].unique():
        here = rows[rows["density"] == density].set_index("model").reindex(models)
        maes, rmses = (_figures(here[metric], like=rows["mae"]) for metric in ("mae", "rmse"))
        cells = [f"{mae} / {rmse}" for mae, rmse in zip(maes, rmses, strict=True)]
        columns[percent(density)] = _marked(cells, here["mae"] == here["mae"].min())
    note = f"Runs per cell: {_run_counts(rows)}. Bold marks the lowest MAE."
    return _section(f"{attribute}: MAE / RMSE by density", columns, 1, note)


def errors(results: Results, attribute: str) -> Section:
    rows = _of(results.summary, attribute)
    inputs = {
        "Context": rows["context"].map({True: "yes", False: "no"}).fillna("?"),
        "Learned from": rows["learned_from"].fillna("?"),
    }
    figures = {metric.upper(): _marked(_spreads(rows, metric), _is_best(rows, metric)) for metric in METRICS}
    runs = "seeds on the given split" if results.given_split else "splits"
    note = f"Mean ± standard deviation over {runs} (n = {_run_counts(rows)}), without cold pairs."
    return _section(f"{attribute}: errors", {**_labels(rows), **inputs, **figures}, 4, note)


def comparison(results: Results, attribute: str) -> Section:
    rows = _of(results.summary, attribute)
    columns: dict[str, Iterable[str]] = {
        "NDCG@10": _marked(_spreads(rows, "ndcg"), _is_best(rows, "ndcg", "max"))
    }
    for metric in ("mae", "rmse"):
        columns[f"Gains {metric.upper()}"] = _formatted(rows[f"{metric}_gain"], "{:+.1f}%")
    for metric in ("mae", "rmse"):
        p_values = zip(map(_p_value, rows[f"{metric}_p"]), _is_best(rows, metric), strict=True)
        columns[f"p {metric.upper()}"] = ["best" if best else p for p, best in p_values]
    columns[f"{LEVEL:.0%} coverage"] = _formatted(rows["coverage"], "{:.1%}")
    columns["Fit (s)"] = _seconds(rows["fit_seconds"])
    note = (
        "Each p is from a paired t-test against the best model, Holm-corrected; blank where runs do not vary."
    )
    note += f" Gains are over {results.gains_over}." if rows["mae_gain"].notna().any() else ""
    return _section(f"{attribute}: comparison", {**_labels(rows), **columns}, 2, note)


def cold(results: Results, attribute: str) -> Section:
    rows = _of(results.summary, attribute).query("cold_pairs > 0")
    columns = {
        "Cold pairs": _formatted(rows["cold_pairs"], "{:,.0f}"),
        "Other pairs": _formatted(rows["pairs"], "{:,.0f}"),
        "Cold MAE": _figures(rows["cold_mae"]),
        "Cold RMSE": _figures(rows["cold_rmse"]),
    }
    note = "Test pairs whose user or service has no training value of this attribute; means over the runs."
    return _section(f"{attribute}: cold pairs", {**_labels(rows), **columns}, 2, note)


def published(results: Results, attribute: str) -> Section:
    """The published models and ours in one ranking, at each density that has published figures."""
    theirs, ours = _of(results.published, attribute), _of(results.summary, attribute)
    ours = ours[ours["density"].isin(theirs["density"])]
    rows = theirs.merge(ours, "outer", ["attribute", "density", "model"], suffixes=("_published", ""))
    rows = rows.assign(rank=rows["mae_published"].fillna(rows["mae"])).sort_values(["density", "rank"])
    columns = {"Source": rows["source"].fillna("").tolist()}
    for metric in ("mae", "rmse"):
        columns[f"Published {metric.upper()}"] = _figures(rows[f"{metric}_published"])
        columns[f"Our {metric.upper()}"] = _figures(rows[metric])
    note = "Official figures are means of 20 splits, with the official settings."
    return _section(f"{attribute}: published figures", {**_labels(rows), **columns}, 3, note)


def sweep(results: Results, attribute: str) -> Section:
    groups = _of(results.sweeps, attribute).groupby(["density", "model", "setting", "value"], sort=False)
    parts = [
        groups[["validation_mae", "mae", "rmse"]].mean(),
        groups[["mae", "rmse"]].std(ddof=0).add_suffix("_sd"),
        groups["fit_seconds"].median(),
        groups["chosen"].sum(),
        groups.size().rename("runs"),
    ]
    rows = pd.concat(parts, axis=1).reset_index()
    columns: Columns = {
        "Setting": rows["setting"] + "=" + rows["value"],
        "Chosen": [f"{chosen} of {runs}" for chosen, runs in zip(rows["chosen"], rows["runs"], strict=True)],
        "Validation MAE": _figures(rows["validation_mae"]),
        "Test MAE": _spreads(rows, "mae"),
        "Test RMSE": _spreads(rows, "rmse"),
        "Fit (s)": _seconds(rows["fit_seconds"]),
    }
    note = (
        f"Candidates are fitted without {VALIDATION_SHARE:.0%} of the training pairs, on which each run "
        "picks its winner. The other tables show that winner, refitted on all training pairs."
    )
    return _section(f"{attribute}: sweep", {**_labels(rows), **columns}, 3, note)


def percent(density: float) -> str:
    return f"{100 * density:.4g}%"


def _section(title: str, columns: Columns, labels: int, note: str) -> Section:
    """Leaves out the columns that are blank throughout."""
    filled = {name: cells for name, column in columns.items() if any(cells := list(column))}
    return Section(title, list(filled), list(zip(*filled.values(), strict=True)), labels, note)


def _of(table: pd.DataFrame, attribute: str) -> pd.DataFrame:
    return table[table["attribute"] == attribute]


def _run_counts(rows: pd.DataFrame) -> str:
    """The counts differ in a report on an unfinished folder."""
    fewest, most = rows["runs"].min(), rows["runs"].max()
    return f"{most}" if fewest == most else f"{fewest} to {most}"


def _labels(rows: pd.DataFrame) -> Columns:
    return {"Density": map(percent, rows["density"]), "Model": rows["model"]}


def _is_best(rows: pd.DataFrame, column: str, best: Literal["min", "max"] = "min") -> Iterable[bool]:
    return rows[column] == rows.groupby("density")[column].transform(best)


def _marked(cells: Iterable[str], best: Iterable[bool]) -> list[str]:
    return [Best(cell) if is_best else cell for cell, is_best in zip(cells, best, strict=True)]


def _formatted(values: Iterable[float], template: str) -> list[str]:
    return ["" if math.isnan(value) else template.format(value) for value in values]


def _p_value(p: float) -> str:
    return "" if math.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def _seconds(times: Iterable[float]) -> list[str]:
    return ["<0.01" if cell == "0.00" else cell for cell in _formatted(times, "{:.2f}")]


def _figures(values: "pd.Series[float]", like: "pd.Series[float] | None" = None) -> list[str]:
    """Four significant digits for a typical value and three for the least, with decimals in pairs.

    That gives the field's 1.3879 and 26.76.
    """
    like = values if like is None else like
    sizes = like[like > 0] if (like > 0).any() else pd.Series([1.0])
    typical, least = (math.floor(math.log10(size)) for size in (sizes.median(), sizes.min()))
    decimals = min(10, max(0, 3 - typical, 2 - least))
    return _formatted(values, f"{{:.{decimals + decimals % 2}f}}")


def _spreads(rows: pd.DataFrame, column: str) -> Sequence[str]:
    means, spreads = _figures(rows[column]), _figures(rows[f"{column}_sd"], like=rows[column])
    cells = zip(means, spreads, rows["runs"], strict=True)
    return [f"{mean} ± {spread}" if mean and runs > 1 else mean for mean, spread, runs in cells]
