"""A picture of an explanation: where each rule sits, what it gives, and how faithful the rules are."""

import re
from math import ceil
from pathlib import Path
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from jqsp_jax.errors import InputError, listing
from jqsp_jax.explanation.explanation import Explanation, PairExplanation
from jqsp_jax.explanation.text_report import headline, number
from jqsp_jax.explanation.units import Scale, real
from jqsp_jax.files import FileKind, PathLike, replacing
from jqsp_jax.text import spell_out_controls

_FORMATS = (".png", ".svg", ".pdf")
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_PAIR_COLOUR = "crimson"
_PANELS_ACROSS = 6
# An SVG file may have a byte-order mark, a declaration, comments and a document type before its root.
_PLOT_START = re.compile(rb"\x89PNG\r\n|%PDF-|(\xef\xbb\xbf)?(\s|<[?!][^>]*>)*<svg[\s>]")
_START_BYTES = 4096


def _is_plot(path: Path) -> bool:
    with path.open("rb") as file:
        return _PLOT_START.match(file.read(_START_BYTES)) is not None


PLOT_FILE = FileKind("PNG, SVG or PDF file", _is_plot)


def check_plot_path(path: PathLike) -> None:
    """Refuses a name whose suffix is not that of a format that can be drawn.

    Args:
        path: Where a plot is to go.
    """
    if Path(path).suffix.lower() not in _FORMATS:
        raise InputError(f"cannot plot to {path}: end its name with one of {listing(_FORMATS)}")


def plot_rules(
    explanation: Explanation, path: PathLike | None = None, pair: PairExplanation | None = None
) -> Figure:
    """Draws the rules, and how faithful they are.

    Args:
        explanation: The rules, from `explain`.
        path: A PNG, SVG or PDF file to save the figure as. A file of another kind is never replaced.
        pair: A prediction to mark among the rules, from `Explanation.pair`.

    Returns:
        The figure. Control characters in ids and names are spelt out.
    """
    if path is not None:
        check_plot_path(path)
    panels = len(explanation.inputs) + len(explanation.scales)
    lines = ceil(panels / _PANELS_ACROSS)
    across, top = ceil(panels / lines), lines * (1.2 + 0.3 * len(explanation.system.shares))
    with rc_context(_STYLE):
        figure = Figure((max(7.5, 1.2 + 2 * across), top + 3.4), dpi=130, layout="constrained")
        above, below = figure.subfigures(2, squeeze=False, height_ratios=[top, 3.4])[:, 0]
        grid = above.subplots(lines, across, sharey=True, squeeze=False).ravel()
        for spare in grid[panels:]:
            spare.remove()
        marked = f"; user {pair.user} on service {pair.service} in red" if pair else ""
        above.suptitle(spell_out_controls(headline(explanation) + marked), fontweight="bold")
        _draw_rules(list(grid[:panels]), explanation, pair)
        _draw_fidelity(below, explanation, pair)
        if path is not None:
            with replacing(path, PLOT_FILE, explanation.model.data.readers) as draft:
                figure.savefig(draft)
    return figure


def _draw_rules(panels: list[Axes], explanation: Explanation, pair: PairExplanation | None) -> None:
    rules, inputs = explanation.rules(), explanation.inputs
    rows, colours = np.arange(len(rules)), colormaps["viridis"](np.linspace(0, 0.85, len(rules))).tolist()
    for column, (axes, one) in enumerate(zip(panels, inputs, strict=False)):
        parts = [rule.conditions[column] for rule in rules]
        axes.hlines(
            rows, [part.low for part in parts], [part.high for part in parts], colours, lw=6, alpha=0.35
        )
        axes.scatter([part.around for part in parts], rows, color=colours, zorder=3)
        if pair:
            axes.axvline(pair.inputs[column]["value"], color=_PAIR_COLOUR, lw=1)
        _label(axes, "AND" if column else "IF", one.name, one.scale)
    for axes, (name, scale) in zip(panels[len(inputs) :], explanation.scales.items(), strict=True):
        axes.scatter([rule.then[name] for rule in rules], rows, color=colours, marker="D", zorder=3)
        for row, rule in enumerate(rules):
            axes.annotate(
                number(rule.then[name]), (rule.then[name], row), (6, -3), textcoords="offset points"
            )
        if pair:
            axes.axvline(pair.by_rules[name], color=_PAIR_COLOUR, lw=1)
        axes.set_facecolor("0.95")
        axes.margins(x=0.45)
        _label(axes, "THEN", name, scale)
    panels[0].set_yticks(rows, [f"rule {rule.number} ({rule.share:.0%})" for rule in rules])
    panels[0].set_ylim(len(rules) - 0.5, -0.5)


def _draw_fidelity(figure: SubFigure, explanation: Explanation, pair: PairExplanation | None) -> None:
    panels = figure.subplots(1, len(explanation.scales), squeeze=False)[0]
    for axes, (name, scale) in zip(panels, explanation.scales.items(), strict=True):
        tables = explanation.held_out, explanation.reproduced
        wanted, given = ([real(value, scale) for value in table[name]] for table in tables)
        axes.scatter(wanted, given, s=6, alpha=0.3, lw=0, rasterized=True)
        ends = [np.nanmin(wanted), np.nanmax(wanted)]
        axes.plot(ends, ends, color="0.3", lw=0.8)
        if pair and name in (own := pair.predicted if explanation.of == "predictions" else pair.measured):
            axes.scatter(own[name], pair.by_rules[name], color=_PAIR_COLOUR, zorder=3)
        source = explanation.model.name if explanation.of == "predictions" else "measurement"
        r2 = explanation.fidelity["r2"][name]
        axes.set_xlabel(spell_out_controls(f"{name} by {source}"))
        axes.set_ylabel(spell_out_controls(f"{name} by the rules"))
        axes.set_box_aspect(1)
        axes.set_title("Held-out pairs" + ("" if np.isnan(r2) else f": R² = {r2:.3f}"))
        _ticks(axes, "x", scale)
        _ticks(axes, "y", scale)


def _label(axes: Axes, word: str, name: str, scale: Scale) -> None:
    axes.set_title(word, loc="left", fontweight="bold")
    axes.set_xlabel(fill(spell_out_controls(name), 24))
    _ticks(axes, "x", scale)


def _ticks(axes: Axes, which: str, scale: Scale) -> None:
    """A few plain numbers, since the usual labels of a log axis are formulas."""
    axis = getattr(axes, f"{which}axis")
    if scale == "log":
        axes.set(**{f"{which}scale": "log"})
    low, high = sorted(getattr(axes, f"get_{which}lim")())
    if scale == "log" and high > 4 * low:
        decades = np.log10(high / low)
        steps = [1] if decades > 2.2 else [1, 3] if decades > 1.2 else [1, 2, 5]
        axis.set_major_locator(LogLocator(subs=steps, numticks=6 if decades > 2.2 else 12))
    else:
        axis.set_major_locator(MaxNLocator(3))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: number(value)))
