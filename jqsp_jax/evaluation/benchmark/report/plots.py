"""The figures of a report. They are built without pyplot, so they need no display."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, PercentFormatter

from jqsp_jax.evaluation.benchmark.report.sections import percent
from jqsp_jax.evaluation.benchmark.results import Results
from jqsp_jax.text import spell_out_controls

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a label with two dollar signs is not a formula
    "font.size": 8,
    "axes.titlesize": 8,
    "lines.linewidth": 1,
    "lines.markersize": 3.5,
    "errorbar.capsize": 1.5,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.3,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "figure.constrained_layout.h_pad": 0.05,
    "figure.constrained_layout.w_pad": 0.05,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "savefig.dpi": 200,
}
Look = dict[str, Any]
_MARKERS = "osD^vPX"
_CURVES_PER_ROW = 4
_PAGE_WIDTH = 7.0  # inches: the text of a two-column paper, so that a figure needs no scaling
_PAGE_CHARACTERS = 120  # about as many as fit across it


def figures(results: Results) -> Iterator[tuple[str, Figure]]:
    """Each figure that the results allow, with a name for its file. Draw them under `STYLE`."""
    looks = _looks(list(_drawable(results.runs)["model"].unique()))
    yield "errors", errors_by_density(_drawable(results.summary), looks)
    for setting, rows in results.sweeps.groupby("setting", sort=False) if len(results.sweeps) else ():
        yield f"sweep-{setting}", sweep(_drawable(rows))
    if len(results.curves):
        yield "training", training_curves(_drawable(results.curves))
    if len(results.calibration):
        yield "calibration", calibration(_drawable(results.calibration), looks)


def _drawable(table: pd.DataFrame) -> pd.DataFrame:
    """No font has a control character, and no SVG file can hold one."""
    return table.map(lambda cell: spell_out_controls(cell) if isinstance(cell, str) else cell)


def errors_by_density(summary: pd.DataFrame, looks: Mapping[str, Look]) -> Figure:
    """Lines across the densities; with only one density, a point per model."""
    attributes, densities = summary["attribute"].unique(), summary["density"].unique()
    figure, grid = _grid(len(attributes), 2, height=max(2.2, 0.2 * len(looks)))
    draw = _error_lines if len(densities) > 1 else _error_points
    for attribute, row in zip(attributes, grid, strict=True):
        for metric, axes in zip(("mae", "rmse"), row, strict=True):
            rows = summary[summary["attribute"] == attribute]
            draw(axes, rows, metric, f"{attribute}: {metric.upper()}", looks)
    return _with_legend(figure, looks) if len(densities) > 1 else figure


def _error_lines(axes: Axes, rows: pd.DataFrame, metric: str, label: str, looks: Mapping[str, Look]) -> None:
    for model, look in looks.items():
        line = rows[rows["model"] == model]
        axes.errorbar(line["density"], line[metric], line[f"{metric}_sd"], **look)
    densities = rows["density"].unique()
    axes.set_xticks(densities, map(percent, densities))
    axes.set(xlabel="Training density", ylabel=label)
    _spread_out(axes, rows[metric])


def _error_points(axes: Axes, rows: pd.DataFrame, metric: str, label: str, looks: Mapping[str, Look]) -> None:
    for place, (model, look) in enumerate(looks.items()):
        point = rows[rows["model"] == model]
        axes.errorbar(point[metric], [place] * len(point), xerr=point[f"{metric}_sd"], **look)
    axes.set_yticks(range(len(looks)), looks)
    axes.set(xlabel=f"{label} at {percent(rows['density'].iloc[0])} density", ylim=(len(looks) - 0.5, -0.5))


def sweep(rows: pd.DataFrame) -> Figure:
    """The errors and the fit time against the values of one setting."""
    panels = {
        "validation_mae": "Validation MAE",
        "mae": "Test MAE",
        "rmse": "Test RMSE",
        "fit_seconds": "Fit time (s)",
    }
    rows = rows.assign(line=rows["model"] + ", " + rows["density"].map(percent))
    attributes, values = rows["attribute"].unique(), rows["value"].unique()
    looks = _looks(rows["line"].unique())
    crowded = len(values) * (1 + max(map(len, values))) > 20
    figure, grid = _grid(len(attributes), len(panels), height=1.9)
    for attribute, row in zip(attributes, grid, strict=True):
        own = rows[rows["attribute"] == attribute]
        for (column, label), axes in zip(panels.items(), row, strict=True):
            for line, look in looks.items():
                runs = own[own["line"] == line].groupby("value")[column]
                if column == "fit_seconds":
                    axes.plot(runs.median().reindex(values).to_numpy(), **look)
                    axes.update_datalim([(0, 0)])
                else:
                    mean, spread = runs.mean().reindex(values), runs.std(ddof=0).reindex(values)
                    axes.errorbar(range(len(values)), mean, spread, **look)
            axes.set_xticks(range(len(values)), values, rotation=90 if crowded else 0)
            axes.set(xlabel=rows["setting"].iloc[0], title=label)
        row[0].set_ylabel(attribute)
    return _with_legend(figure, looks)


def training_curves(curves: pd.DataFrame) -> Figure:
    """A panel per model, since each has a loss of its own, and a line per fit of the first run."""
    curves = curves[curves["seed"] == curves["seed"].min()]
    models, densities = curves["model"].unique(), curves["density"].unique()
    shades = colormaps["viridis"](np.linspace(0.05, 0.85, len(densities)))
    looks = {percent(density): {"color": shade} for density, shade in zip(densities, shades, strict=True)}
    kinds = {
        kind: {"linestyle": line} for kind, line in [("loss", "--"), ("validation", "-")] if kind in curves
    }
    # A model that trains its attributes in turn says in its history which one each step belongs to.
    one_fit = [name for name in ("density", "fit", "attribute") if name in curves]
    columns = min(len(models), _CURVES_PER_ROW)
    figure, grid = _grid(-(-len(models) // columns), columns, height=1.9)
    for axes in grid.flat[len(models) :]:
        axes.remove()
    for model, axes in zip(models, grid.flat, strict=False):
        own = curves[curves["model"] == model]
        for _, fit in own.groupby(one_fit, dropna=False):
            colour, steps = looks[percent(fit["density"].iloc[0])], fit.get("step", np.arange(len(fit)))
            for kind, line in kinds.items():
                axes.plot(steps, fit[kind], marker=".", markersize=1.5, **colour, **line)
        axes.set(title=model, xlabel="Step")
        axes.xaxis.set_major_locator(MaxNLocator(3, integer=True))
        _spread_out(axes, own[list(kinds)].melt()["value"])
    for axes in grid[:, 0]:
        axes.set_ylabel("The model's own loss")
    return _with_legend(figure, looks | {kind: {"color": "grey", **line} for kind, line in kinds.items()})


def calibration(points: pd.DataFrame, looks: Mapping[str, Look]) -> Figure:
    """Coverage against the stated level: the mean over all runs, with a band from the least to the most."""
    attributes = points["attribute"].unique()
    looks = {model: looks[model] for model in points["model"].unique()}
    ideal: Look = {"color": "grey", "linestyle": ":"}
    figure, grid = _grid(1, len(attributes), height=2.8)
    for attribute, axes in zip(attributes, grid.flat, strict=True):
        axes.plot([0, 1], [0, 1], **ideal)
        for model, look in looks.items():
            runs = points[(points["attribute"] == attribute) & (points["model"] == model)]
            coverage = runs.groupby("level")["coverage"].agg(["mean", "min", "max"])
            axes.plot(coverage.index, coverage["mean"], **look)
            axes.fill_between(
                coverage.index, coverage["min"], coverage["max"], color=look["color"], alpha=0.2
            )
        axes.set(title=attribute, xlabel="Stated level", ylabel="True values inside the interval")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _with_legend(figure, {**looks, "ideal": ideal})


def _looks(names: Iterable[str]) -> dict[str, Look]:
    """Markers differ as well as colours, for print in grey. Once the colours run out, the line changes."""
    colours, lines = colormaps["tab10"], ["-", "--", "-."]
    return {
        name: {
            "color": colours(i % 10),
            "marker": _MARKERS[i % len(_MARKERS)],
            "linestyle": lines[i // 10 % 3],
        }
        for i, name in enumerate(names)
    }


def _spread_out(axes: Axes, values: "pd.Series[float]") -> None:
    """Takes a log scale where one poor model would squeeze all the others together."""
    if values.max() > 4 * values.min() > 0:
        axes.set_yscale("log")
        few_decades = values.max() < 100 * values.min()
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5) if few_decades else (1,)))
        axes.yaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_formatter("{x:.3g}")


def _grid(rows: int, columns: int, height: float) -> tuple[Figure, Any]:
    """A single panel takes one column of the paper."""
    width = _PAGE_WIDTH if columns > 1 else _PAGE_WIDTH / 2
    figure = Figure(figsize=(width, height * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def _with_legend(figure: Figure, looks: Mapping[str, Look]) -> Figure:
    """Below the panels, which keep their size however many entries there are."""
    room = _PAGE_CHARACTERS * figure.get_figwidth() / _PAGE_WIDTH
    rows = math.ceil(len(looks) / max(1, room // (max(map(len, looks)) + 9)))
    figure.set_figheight(figure.get_figheight() + 0.17 * rows)
    handles = [Line2D([], [], **look) for look in looks.values()]
    columns = math.ceil(len(looks) / rows)
    figure.legend(handles, list(looks), loc="outside lower center", ncols=columns, frameon=False)
    return figure
