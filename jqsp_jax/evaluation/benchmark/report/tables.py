"""The tables of a report, the same for the terminal, Markdown and LaTeX."""

import math
from collections.abc import Iterable, Mapping, Sequence
from textwrap import wrap
from typing import Literal

import pandas as pd

from jqsp_jax.evaluation.benchmark.fitting import INTERVAL_LEVEL, VALIDATION_FRACTION
from jqsp_jax.evaluation.benchmark.report.typesetting import BoldText, ReportTable
from jqsp_jax.evaluation.benchmark.results import Results
from jqsp_jax.evaluation.metrics import METRICS

TextColumns = Mapping[str, Iterable[str]]
_SMALLEST_P_VALUE = 0.001  # smaller ones are shown as "<0.001"
_MOST_DECIMALS = 10
_SIGNIFICANCE_LEVEL = 0.05
_SETTINGS_WIDTH = 100  # characters; about what fits across a page
_CONDITIONS = {
    "cold_users": "{} of the users are held out of training.",
    "cold_services": "{} of the services are held out of training.",
    "lying_users": "{} of the users report random training values.",
    "corrupted": "{} of the training values are random.",
}


def report_tables(results: Results) -> list[ReportTable]:
    """Makes every table that has something to show: first the overviews, then the details by attribute."""
    details = [errors_table, comparison_table, outlier_table, own_metrics_table, cold_table, published_table]
    if len(results.sweeps):
        details.append(sweep_table)
    attributes = results.summary["attribute"].unique()
    tables = [make_table(results, attribute) for attribute in attributes for make_table in details]
    return paper_tables(results) + [table for table in tables if table.rows]


def paper_tables(results: Results) -> list[ReportTable]:
    """Makes the tables that a paper needs: each attribute's overview, and the settings."""
    tables = [overview_table(results, attribute) for attribute in results.summary["attribute"].unique()]
    return [table for table in (*tables, settings_table(results)) if table.rows]


def overview_table(results: Results, attribute: str) -> ReportTable:
    """Shows the errors as the field's papers do: a row per model, and MAE and RMSE for each density.

    The last model is taken to be the one that the paper proposes, so the improvement row is about it.
    """
    rows = _rows_of(results.summary, attribute)
    models = list(rows["model"].unique())
    proposed = models[-1]
    named_rival = results.against if results.against in models[:-1] else None
    has_improvement = len(models) > 1
    has_p = has_improvement and rows[["mae_p", "rmse_p"]].notna().any(axis=None)
    footer = ["Improvement"] * has_improvement + ["p"] * int(has_p)

    groups = [""]
    header = ["Model"]
    columns = [[*models, *footer]]
    for density in rows["density"].unique():
        here = rows[rows["density"] == density].set_index("model").reindex(models)
        for metric in ("mae", "rmse"):
            cells = _rounded(here[metric], like=rows["mae"])
            if results.against:
                differs = here[f"{metric}_p"] < _SIGNIFICANCE_LEVEL
                cells = ["†" * marked + cell for cell, marked in zip(cells, differs, strict=True)]
            cells = _bold_where(cells, here[metric] == here[metric].min())
            if has_improvement:
                cells += _improvement(here, metric, named_rival)[: len(footer)]
            groups.append(percent(density))
            header.append(metric.upper())
            columns.append(cells)

    notes = [*_protocol_notes(results), f"Runs per cell: {_run_counts(rows)}."]
    if with_context := list(rows.loc[rows["context"].eq(True), "model"].unique()):
        notes.append(f"Models that read context: {', '.join(with_context)}.")
    notes.append("Bold marks the lowest mean of each column.")
    if has_improvement:
        rival = named_rival or "the best other model"
        notes.append(f"The improvement is how much lower the error of {proposed} is than that of {rival}.")
    if has_p:
        notes.append("Its p is from a paired t-test, Holm-corrected over the models.")
    if has_p and results.against:
        notes.append(f"† marks a difference from {results.against} at p < {_SIGNIFICANCE_LEVEL}.")
    title = f"MAE and RMSE of {_with_unit(results, attribute)} by training density"
    return ReportTable(
        title, header, list(zip(*columns, strict=True)), 1, " ".join(notes), groups, len(footer)
    )


def _improvement(by_model: pd.DataFrame, metric: str, named_rival: str | None) -> list[str]:
    """Writes by how much the last model's error is lower than its rival's, and the p-value of that."""
    errors = by_model[metric]
    rival = named_rival or str(errors.iloc[:-1].fillna(math.inf).idxmin())
    gain = 100 * (1 - errors.iloc[-1] / errors[rival]) if errors[rival] else math.nan
    # All models were tested against one of these two, which itself has no p-value.
    p = by_model[f"{metric}_p"][[errors.index[-1], rival]].max()
    return [*_formatted([gain], "{:+.1f}%"), _p_value(p)]


def settings_table(results: Results) -> ReportTable:
    """Shows every setting of every model that has any."""
    rows = []
    for model in results.runs["model"].unique() if len(results.settings) else ():
        own = results.settings[results.settings["model"] == model]
        values = own.groupby("setting", sort=False)["value"].agg("/".join)
        # A no-break space keeps the parts of one value on one line.
        text = ", ".join(f"{name}={value}".replace(" ", "\N{NBSP}") for name, value in values.items())
        for number, line in enumerate(wrap(text, _SETTINGS_WIDTH, break_on_hyphens=False)):
            predictor = own["predictor"].iloc[0]
            name = model if model == predictor else f"{model} ({predictor})"
            rows.append(["" if number else name, line.replace("\N{NBSP}", " ")])
    note = "Models that are not listed have no settings, or ran elsewhere."
    if len(results.sweeps):
        note += (
            " Where a sweep chose different values for different runs or attributes, a slash separates them."
        )
    return ReportTable("Settings", ["Model", "Settings"], rows, label_columns=2, note=note)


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
    covered = "" if results.cold_start else ", without cold pairs"
    notes = [f"Mean ± standard deviation over {runs} (n = {_run_counts(rows)}){covered}."]
    columns = {**_label_columns(rows), **inputs, **figures}
    title = f"{_with_unit(results, attribute)}: errors"
    return _table(title, columns, label_columns=4, note=" ".join(notes + _protocol_notes(results)))


def comparison_table(results: Results, attribute: str) -> ReportTable:
    """Shows the ranking quality, the Gains, the significance tests, the coverage and the fit time."""
    rows = _rows_of(results.summary, attribute)
    columns: dict[str, Iterable[str]] = {
        "NDCG@10": _bold_where(_mean_and_deviation(rows, "ndcg"), _is_best(rows, "ndcg", "max"))
    }
    for metric in ("mae", "rmse"):
        columns[f"Gains {metric.upper()}"] = _formatted(rows[f"{metric}_gain"], "{:+.1f}%")
    for metric in ("mae", "rmse"):
        is_rival = rows["model"] == results.against if results.against else _is_best(rows, metric)
        p_values = zip(map(_p_value, rows[f"{metric}_p"]), is_rival, strict=True)
        word = "reference" if results.against else "best"
        columns[f"p {metric.upper()}"] = [word if marked else p for p, marked in p_values]
    columns[f"{INTERVAL_LEVEL:.0%} coverage"] = _formatted(rows["coverage"], "{:.1%}")
    columns["Fit (s)"] = _seconds(rows["fit_seconds"])
    rival = results.against or "the best model"
    note = f"Each p is from a paired t-test against {rival}, Holm-corrected; blank where runs do not vary."
    note += f" Gains are over {results.gains_over}." if rows["mae_gain"].notna().any() else ""
    return _table(f"{attribute}: comparison", {**_label_columns(rows), **columns}, label_columns=2, note=note)


def outlier_table(results: Results, attribute: str) -> ReportTable:
    """Shows the errors without outliers beside the plain ones. It has no rows unless they were asked for."""
    rows = _rows_of(results.summary, attribute)
    columns: dict[str, Iterable[str]] = {}
    if "outlier_share" in rows:
        columns |= _label_columns(rows)
        columns["Outliers"] = _formatted(100 * rows["outlier_share"], "{:.4g}%")
        columns["Left out"] = _formatted(1 - rows["inlier_pairs"] / rows["pairs"], "{:.1%}")
        for metric in ("mae", "rmse"):
            for name, column in {"": metric, " without outliers": f"inlier_{metric}"}.items():
                cells = _mean_and_deviation(rows, column)
                columns[metric.upper() + name] = _bold_where(cells, _is_best(rows, column))
    note = (
        "An isolation forest marks this fraction of all values as outliers. They are left out of the test "
        "values, and stay in the training data."
    )
    return _table(f"{_with_unit(results, attribute)}: outliers", columns, label_columns=2, note=note)


def own_metrics_table(results: Results, attribute: str) -> ReportTable:
    """Shows the user's own metrics. Nothing is bold, since their better direction is not known."""
    rows = _rows_of(results.summary, attribute)
    figures = [_mean_and_deviation(rows, name) for name in results.metrics]
    labels = _label_columns(rows)
    cells = list(zip(*labels.values(), *figures, strict=True)) if figures else []
    note = "Mean ± standard deviation over the runs, on the same test values as the errors."
    return ReportTable(f"{attribute}: other metrics", [*labels, *results.metrics], cells, 2, note)


def cold_table(results: Results, attribute: str) -> ReportTable:
    """Shows the errors on cold pairs. It has no rows if there are none, or if the other tables show them."""
    rows = _rows_of(results.summary, attribute)
    rows = rows[(rows["cold_pairs"] > 0) & (not results.cold_start)]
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


def _with_unit(results: Results, attribute: str) -> str:
    return f"{attribute} ({results.units[attribute]})" if attribute in results.units else attribute


def _protocol_notes(results: Results) -> list[str]:
    """Says how the splits depart from the official protocol, so that no table is mistaken for a plain one."""
    notes = [_CONDITIONS[name].format(percent(share)) for name, share in results.conditions.items()]
    if results.by_time:
        notes.append("The test values come from later calls.")
    if results.cold_start:
        notes.append("The errors are those of cold start: a user or a service with no training value.")
    return notes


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
    like = (values if like is None else like).abs()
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
