"""The figures of a report. They are built without pyplot, so they need no display."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, PercentFormatter

from jqsp_jax.evaluation.benchmark.report.tables import percent
from jqsp_jax.evaluation.benchmark.results import Results
from jqsp_jax.evaluation.figures import LineStyle, line_styles, panel_grid, with_legend
from jqsp_jax.text import spell_out_controls

_CURVES = {"loss": "Training loss", "validation": "Validation error"}
_CURVES_PER_ROW = 4
# The layout is tuned by eye.
_TICK_CHARACTERS = 20  # the labels of a sweep's values are turned upright if they are longer in all
_LOG_SCALE_RATIO = 4  # of the largest value to the smallest


def figures(results: Results) -> Iterator[tuple[str, Figure]]:
    """Yields each figure that the results allow, with a name for its file. Draw under `figures.STYLE`."""
    styles = line_styles(list(_drawable(results.runs)["model"].unique()))
    yield "errors", errors_by_density(_drawable(results.summary), styles)
    if len(results.sweeps):
        for setting, rows in results.sweeps.groupby("setting", sort=False):
            yield f"sweep-{setting}", sweep(_drawable(rows))
    if len(results.curves):
        yield "training", training_curves(_drawable(results.curves))
    if len(results.calibration):
        yield "calibration", calibration(_drawable(results.calibration), styles)


def _drawable(table: pd.DataFrame) -> pd.DataFrame:
    """Spells out control characters, which no font has and no SVG file can hold."""
    return table.map(lambda cell: spell_out_controls(cell) if isinstance(cell, str) else cell)


def errors_by_density(summary: pd.DataFrame, styles: Mapping[str, LineStyle]) -> Figure:
    """Plots MAE and RMSE against the density. With only one density, each model is a point."""
    attributes = summary["attribute"].unique()
    densities = summary["density"].unique()
    figure, grid = panel_grid(len(attributes), 2, height=max(2.2, 0.2 * len(styles)))
    draw = _error_lines if len(densities) > 1 else _error_points
    for attribute, row in zip(attributes, grid, strict=True):
        for metric, axes in zip(("mae", "rmse"), row, strict=True):
            rows = summary[summary["attribute"] == attribute]
            draw(axes, rows, metric, f"{attribute}: {metric.upper()}", styles)
    return with_legend(figure, styles) if len(densities) > 1 else figure


def _error_lines(
    axes: Axes, rows: pd.DataFrame, metric: str, label: str, styles: Mapping[str, LineStyle]
) -> None:
    for model, style in styles.items():
        line = rows[rows["model"] == model]
        axes.errorbar(line["density"], line[metric], line[f"{metric}_sd"], **style)
    densities = rows["density"].unique()
    axes.set_xticks(densities, map(percent, densities))
    axes.set(xlabel="Training density", ylabel=label)
    _use_log_scale_if_wide(axes, rows[metric])


def _error_points(
    axes: Axes, rows: pd.DataFrame, metric: str, label: str, styles: Mapping[str, LineStyle]
) -> None:
    for place, (model, style) in enumerate(styles.items()):
        point = rows[rows["model"] == model]
        axes.errorbar(point[metric], [place] * len(point), xerr=point[f"{metric}_sd"], **style)
    axes.set_yticks(range(len(styles)), styles)
    axes.set(xlabel=f"{label} at {percent(rows['density'].iloc[0])} density", ylim=(len(styles) - 0.5, -0.5))


def sweep(rows: pd.DataFrame) -> Figure:
    """Plots the errors and the fit time against the values of one setting."""
    panels = {
        "validation_mae": "Validation MAE",
        "mae": "Test MAE",
        "rmse": "Test RMSE",
        "fit_seconds": "Fit time (s)",
    }
    rows = rows.assign(line=rows["model"] + ", " + rows["density"].map(percent))
    attributes = rows["attribute"].unique()
    values = rows["value"].unique()
    styles = line_styles(rows["line"].unique())
    crowded = len(values) * (1 + max(map(len, values))) > _TICK_CHARACTERS
    figure, grid = panel_grid(len(attributes), len(panels), height=1.9)
    for attribute, row in zip(attributes, grid, strict=True):
        own = rows[rows["attribute"] == attribute]
        for (column, label), axes in zip(panels.items(), row, strict=True):
            for line, style in styles.items():
                runs = own[own["line"] == line].groupby("value")[column]
                if column == "fit_seconds":
                    axes.plot(runs.median().reindex(values).to_numpy(), **style)
                    axes.update_datalim([(0, 0)])
                else:
                    mean = runs.mean().reindex(values)
                    spread = runs.std(ddof=0).reindex(values)
                    axes.errorbar(range(len(values)), mean, spread, **style)
            axes.set_xticks(range(len(values)), values, rotation=90 if crowded else 0)
            axes.set(xlabel=rows["setting"].iloc[0], title=label)
        row[0].set_ylabel(attribute)
    return with_legend(figure, styles)


def training_curves(curves: pd.DataFrame) -> Figure:
    """Plots the first seed's fits. Each model's loss and validation error have scales, and so axes, apart."""
    curves = curves[curves["seed"] == curves["seed"].min()]
    models = curves["model"].unique()
    densities = curves["density"].unique()
    shades = colormaps["viridis"](np.linspace(0.05, 0.85, len(densities)))
    styles = {percent(density): {"color": shade} for density, shade in zip(densities, shades, strict=True)}
    kinds = {kind: label for kind, label in _CURVES.items() if kind in curves} or {"loss": _CURVES["loss"]}
    # A model that trains its attributes in turn says in its history which one each step belongs to.
    one_fit = [name for name in ("density", "fit", "attribute") if name in curves]
    columns = min(len(models), _CURVES_PER_ROW)
    bands = math.ceil(len(models) / columns)
    figure, grid = panel_grid(bands * len(kinds), columns, height=1.5)
    stacks = grid.reshape(bands, len(kinds), columns).swapaxes(1, 2).reshape(-1, len(kinds))
    for axes in stacks[len(models) :].flat:
        axes.remove()
    for place, (model, stack) in enumerate(zip(models, stacks, strict=False)):
        own = curves[curves["model"] == model]
        for (kind, label), axes in zip(kinds.items(), stack, strict=True):
            recorded = own.dropna(subset=kind) if kind in own else own[:0]
            for _, fit in recorded.groupby(one_fit, dropna=False):
                colour = styles[percent(fit["density"].iloc[0])]
                axes.plot(
                    fit.get("step", np.arange(len(fit))), fit[kind], marker=".", markersize=1.5, **colour
                )
            if recorded.empty:
                axes.text(0.5, 0.5, "not recorded", ha="center", color="grey", transform=axes.transAxes)
                axes.set_yticks([])
            else:
                _use_log_scale_if_wide(axes, recorded[kind])
            if axes is not stack[0]:
                axes.sharex(stack[0])
            axes.xaxis.set_major_locator(MaxNLocator(3, integer=True))
            axes.set_ylabel("" if place % columns else label)
        stack[0].set_title(model)
        stack[-1].set_xlabel("Step")
    return with_legend(figure, {f"{density} density": style for density, style in styles.items()})


def calibration(points: pd.DataFrame, styles: Mapping[str, LineStyle]) -> Figure:
    """Plots the coverage against the stated level: the mean over all runs, and a band for their range."""
    attributes = points["attribute"].unique()
    styles = {model: styles[model] for model in points["model"].unique()}
    ideal: LineStyle = {"color": "grey", "linestyle": ":"}
    figure, grid = panel_grid(1, len(attributes), height=2.8)
    for attribute, axes in zip(attributes, grid.flat, strict=True):
        axes.plot([0, 1], [0, 1], **ideal)
        for model, style in styles.items():
            runs = points[(points["attribute"] == attribute) & (points["model"] == model)]
            coverage = runs.groupby("level")["coverage"].agg(["mean", "min", "max"])
            axes.plot(coverage.index, coverage["mean"], **style)
            axes.fill_between(
                coverage.index, coverage["min"], coverage["max"], color=style["color"], alpha=0.2
            )
        axes.set(title=attribute, xlabel="Stated level", ylabel="True values inside the interval")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return with_legend(figure, {**styles, "ideal": ideal})


def _use_log_scale_if_wide(axes: Axes, values: "pd.Series[float]") -> None:
    """Takes a log scale where one poor model would squeeze all the others together."""
    if values.max() > _LOG_SCALE_RATIO * values.min() > 0:
        axes.set_yscale("log")
        few_decades = values.max() < 100 * values.min()
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5) if few_decades else (1,)))
        axes.yaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_formatter("{x:.3g}")
