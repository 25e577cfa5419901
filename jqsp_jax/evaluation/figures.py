"""The style and the layout that the figures of benchmarks and backtests share."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from jqsp_jax.plotting import BASE_STYLE

STYLE: dict[Any, Any] = BASE_STYLE | {
    "font.size": 8,
    "axes.titlesize": 8,
    "lines.linewidth": 1,
    "lines.markersize": 3.5,
    "errorbar.capsize": 1.5,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.3,
    "axes.formatter.useoffset": False,
    "figure.constrained_layout.h_pad": 0.05,
    "figure.constrained_layout.w_pad": 0.05,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "savefig.dpi": 200,
}
LineStyle = dict[str, Any]
"""Matplotlib's arguments for one line, such as its colour and marker."""

_MARKERS = "osD^vPX"
_PAGE_WIDTH = 7.0  # inches: the text of a two-column paper, so that a figure needs no scaling
_PAGE_CHARACTERS = 120  # about as many as fit across it
# The rest of the layout is tuned by eye.
_LEGEND_ROW_HEIGHT = 0.17  # inches
_LEGEND_HANDLE_CHARACTERS = 9  # the room for an entry's sample line and its gaps


def line_styles(names: Iterable[str]) -> dict[str, LineStyle]:
    """Gives each name a colour and, for print in grey, a marker. When colours repeat, the dashes change."""
    colours = colormaps["tab10"]
    lines = ["-", "--", "-."]
    return {
        name: {
            "color": colours(i % colours.N),
            "marker": _MARKERS[i % len(_MARKERS)],
            "linestyle": lines[i // colours.N % len(lines)],
        }
        for i, name in enumerate(names)
    }


def panel_grid(rows: int, columns: int, height: float) -> tuple[Figure, Any]:
    """Makes a figure with a grid of panels. One with a single column fits one column of a paper."""
    width = _PAGE_WIDTH if columns > 1 else _PAGE_WIDTH / 2
    figure = Figure(figsize=(width, height * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def with_legend(figure: Figure, styles: Mapping[str, LineStyle]) -> Figure:
    """Adds a legend below the panels, which keep their size however many entries there are."""
    room = _PAGE_CHARACTERS * figure.get_figwidth() / _PAGE_WIDTH
    entry_width = max(map(len, styles)) + _LEGEND_HANDLE_CHARACTERS
    rows = math.ceil(len(styles) / max(1, room // entry_width))
    figure.set_figheight(figure.get_figheight() + _LEGEND_ROW_HEIGHT * rows)
    handles = [Line2D([], [], **style) for style in styles.values()]
    columns = math.ceil(len(styles) / rows)
    figure.legend(handles, list(styles), loc="outside lower center", ncols=columns, frameon=False)
    return figure
