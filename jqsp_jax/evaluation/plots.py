"""The figures of a report. They are built without pyplot, so they need no display."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from jqsp_jax.evaluation.results import Results
from jqsp_jax.evaluation.sections import percent

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a label with two dollar signs is not a formula
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.3,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "figure.constrained_layout.h_pad": 0.1,
    "figure.constrained_layout.w_pad": 0.1,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "savefig.dpi": 150,
}
Look = dict[str, Any]
_MARKERS = "osD^vPX"
_CURVES_PER_ROW = 4


def figures(results: Results) -> Iterator[tuple[str, Figure]]:
    """Each figure that the results allow, with a name for its file. Draw them under `STYLE`."""
    looks = _looks(list(results.runs["model"].unique()))
    yield "errors", errors_by_density(results.summary, looks)
    for setting, rows in results.sweeps.groupby("setting", sort=False) if len(results.sweeps) else ():
        yield f"sweep-{setting}", sweep(rows)
    if len(results.curves):
        yield "training", training_curves(results.curves)
    if len(results.calibration):
        yield "calibration", calibration(results.calibration, looks)


def errors_by_density(summary: pd.DataFrame, looks: Mapping[str, Look]) -> Figure:
    """Lines across the densities; with only one density, a point per model."""
    attributes, densities = summary["attribute"].unique(), summary["density"].unique()
    figure, grid = _grid(len(attributes), 2, height=max(3.2, 0.26 * len(looks)))
    for attribute, row in zip(attributes, grid, strict=True):
        for metric, axes in zip(("mae", "rmse"), row, strict=True):
            label = f"{attribute}: {metric.upper()}"
            for place, (model, look) in enumerate(looks.items()):
                line = summary[(summary["attribute"] == attribute) & (summary["model"] == model)]
                if len(densities) > 1:
                    axes.errorbar(line["density"], line[metric], line[f"{metric}_sd"], capsize=2, **look)
                else:
                    axes.errorbar(
                        line[metric], [place] * len(line), xerr=line[f"{metric}_sd"], capsize=2, **look
                    )
            if len(densities) > 1:
                axes.set_xticks(densities, map(percent, densities))
                axes.set(xlabel="Training density", ylabel=label)
            else:
                axes.set_yticks(range(len(looks)), looks)
                axes.set(xlabel=f"{label} at {percent(densities[0])} density", ylim=(len(looks) - 0.5, -0.5))
    return _with_legend(figure, looks) if len(densities) > 1 else figure


def sweep(rows: pd.DataFrame) -> Figure:
    """The errors and the fit time against the values of one setting."""
    panels = {
        "validation_mae": "{}: validation MAE",
        "mae": "{}: test MAE",
        "rmse": "{}: test RMSE",
        "fit_seconds": "Fit time (s)",
    }
    rows = rows.assign(line=rows["model"] + ", " + rows["density"].map(percent))
    attributes, values, looks = (
        rows["attribute"].unique(),
        rows["value"].unique(),
        _looks(rows["line"].unique()),
    )
    figure, grid = _grid(len(attributes), len(panels), width=3.2)
    for attribute, row in zip(attributes, grid, strict=True):
        for (column, label), axes in zip(panels.items(), row, strict=True):
            for line, look in looks.items():
                runs = rows[(rows["attribute"] == attribute) & (rows["line"] == line)].groupby("value")[
                    column
                ]
                if column == "fit_seconds":
                    axes.plot(runs.median().reindex(values).to_numpy(), **look)
                    axes.update_datalim([(0, 0)])
                else:
                    mean, spread = runs.mean().reindex(values), runs.std(ddof=0).reindex(values)
                    axes.errorbar(range(len(values)), mean, spread, capsize=2, **look)
            axes.set_xticks(range(len(values)), values)
            axes.set(xlabel=rows["setting"].iloc[0], ylabel=label.format(attribute))
    return _with_legend(figure, looks)


def training_curves(curves: pd.DataFrame) -> Figure:
    """A panel per model, since each has a loss of its own, and a line per fit."""
    models, densities = curves["model"].unique(), curves["density"].unique()
    looks = {name: {"color": look["color"]} for name, look in _looks(list(map(percent, densities))).items()}
    kinds = {
        kind: {"linestyle": line} for kind, line in [("loss", "--"), ("validation", "-")] if kind in curves
    }
    columns = min(len(models), _CURVES_PER_ROW)
    figure, grid = _grid(-(-len(models) // columns), columns, width=3.4)
    for axes in grid.flat[len(models) :]:
        axes.remove()
    for model, axes in zip(models, grid.flat, strict=False):
        for _, fit in curves[curves["model"] == model].groupby(["density", "seed", "fit"]):
            colour, steps = looks[percent(fit["density"].iloc[0])], fit.get("step", np.arange(len(fit)))
            for kind, line in kinds.items():
                axes.plot(
                    steps, fit[kind], linewidth=1, alpha=0.8, marker=".", markersize=2, **colour, **line
                )
        axes.set(title=model, xlabel="Step", ylabel="The model's own loss")
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    return _with_legend(figure, looks | {kind: {"color": "grey", **line} for kind, line in kinds.items()})


def calibration(points: pd.DataFrame, looks: Mapping[str, Look]) -> Figure:
    """Coverage against the stated level: the mean over all runs, with a band from the least to the most."""
    attributes = points["attribute"].unique()
    looks = {model: looks[model] for model in points["model"].unique()}
    ideal: Look = {"color": "grey", "linestyle": ":"}
    figure, grid = _grid(1, len(attributes), width=3.6, height=3.6)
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
    """Markers differ as well as colours, for print in grey."""
    colours = colormaps["tab10"]
    return {
        name: {"color": colours(i % 10), "marker": _MARKERS[i % len(_MARKERS)], "markersize": 4.5}
        for i, name in enumerate(names)
    }


def _grid(rows: int, columns: int, width: float = 4.4, height: float = 3.0) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width * columns + 1.6, height * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def _with_legend(figure: Figure, looks: Mapping[str, Look]) -> Figure:
    handles = [Line2D([], [], **look) for look in looks.values()]
    figure.legend(handles, list(looks), loc="outside right upper", frameon=False)
    return figure
