"""The small chart of an incident. It has only numbers and dates, since a font may lack an id's letters."""

from base64 import b64encode
from io import BytesIO

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter

from jqsp_jax.plotting import BASE_STYLE

_GREY = "#56616d"
_STYLE = BASE_STYLE | {
    "font.size": 11,
    "axes.edgecolor": "#aab3bc",
    "axes.spines.left": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "grid.color": "#e3e7eb",
    "xtick.color": _GREY,
    "ytick.color": _GREY,
    "ytick.left": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "jqsp",  # the same incident gives the same bytes
}
_FEW_POINTS = 40


def draw_course(
    course: "pd.Series[float]", since: float, until: float, *, is_share: bool, dated: bool
) -> str:
    """Draws a series over time, and shades the incident.

    Args:
        course: A share, or a multiple of the usual value, indexed by time.
        since: When the incident began.
        until: When it ended, or the latest time if it goes on.
        is_share: Whether `course` is a share.
        dated: Whether the times are seconds since 1970.

    Returns:
        An SVG image as a `data:` address.
    """
    times = np.append(course.index.to_numpy(float), [since, until])
    x = (times * 1000).astype("datetime64[ms]") if dated else times
    with matplotlib.style.context(["default", _STYLE]):
        figure = Figure(figsize=(4, 1.5))
        axes = figure.add_axes((0.14, 0.19, 0.78, 0.76))
        axes.axvspan(x[-2], x[-1], facecolor="#fbe0c8", edgecolor="#b4530a", linestyle=":")
        marker = "." if len(course) < _FEW_POINTS else ""
        axes.plot(x[:-2], course.to_numpy(), color="#17406d", linewidth=1.4, marker=marker)
        axes.margins(x=0.02)
        if is_share:
            axes.set(ylim=(-0.06, 1.06), yticks=[0, 0.5, 1])
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        else:
            axes.set_ylim(0, 1.1 * course.max())
            axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
            axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}\N{MULTIPLICATION SIGN}"))
        if dated:
            dates = AutoDateLocator("UTC", minticks=2, maxticks=5)  # type: ignore[no-untyped-call]
            axes.xaxis.set_major_locator(dates)
            formats = ["%Y", "%b %Y", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"]
            labels = ConciseDateFormatter(dates, "UTC", formats, show_offset=False)  # type: ignore[no-untyped-call]
            axes.xaxis.set_major_formatter(labels)
        else:
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        image = BytesIO()
        figure.savefig(image, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return f"data:image/svg+xml;base64,{b64encode(image.getvalue()).decode()}"
