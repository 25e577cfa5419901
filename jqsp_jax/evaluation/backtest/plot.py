"""The figure of a backtest. It is built without pyplot, so it needs no display."""

from collections.abc import Mapping

import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from jqsp_jax.evaluation.backtest.results import Backtest
from jqsp_jax.evaluation.backtest.simple_rules import RULES
from jqsp_jax.evaluation.figures import STYLE, LineStyle, line_styles, panel_grid, with_legend
from jqsp_jax.explanation.plot import PLOT_FILE, check_plot_path
from jqsp_jax.files import PathLike, replacing
from jqsp_jax.text import spell_out_controls

_ERROR_TITLES = {"log_mae": "Error of the logarithm", "brier": "Brier score", "mae": "MAE"}
_ROW_HEIGHT = 1.6  # inches
_MODEL_ON_TOP: LineStyle = {"linewidth": 1.8, "zorder": 3}
_STATED_LEVEL: LineStyle = {"color": "grey", "linestyle": ":"}


def plot_backtest(result: Backtest, path: PathLike | None) -> Figure:
    """Draws a row of panels for each attribute and group of pairs, and saves it if `path` is given."""
    if path is not None:
        check_plot_path(path)
    table = result.by_period[result.by_period["pairs"] != "all"]
    groups = table.groupby(["attribute", "pairs"], sort=False)
    figures = ["error", *(name for name in ("coverage", "regret") if table[name].notna().any())]
    if table["failed"].any():  # the regret leaves these choices out, and alone would flatter their method
        figures.append("failed")
    styles = line_styles(["model", *RULES])
    styles["model"] |= _MODEL_ON_TOP
    with rc_context(STYLE):
        figure, grid = panel_grid(groups.ngroups, len(figures), _ROW_HEIGHT)
        figure.suptitle(spell_out_controls(f"Backtest of {result.model}"), fontweight="bold")
        for ((attribute, pairs), rows), panels in zip(groups, grid, strict=True):
            panels[0].set_ylabel(f"{spell_out_controls(str(attribute))}\n{pairs}", fontweight="bold")
            for name, axes in zip(figures, panels, strict=True):
                _draw_panel(axes, rows, name, result, styles)
        with_legend(figure, styles)
        if path is not None:
            with replacing(path, PLOT_FILE, result.readers) as draft:
                figure.savefig(draft)
    return figure


def _draw_panel(
    axes: Axes, rows: pd.DataFrame, name: str, result: Backtest, styles: Mapping[str, LineStyle]
) -> None:
    if rows[name].isna().all() or (name == "failed" and not rows[name].any()):
        axes.set_axis_off()
        return
    periods = range(1, result.periods + 1)
    for method, style in styles.items():
        # A period without such calls leaves a gap in the line.
        line = rows[rows["method"] == method].set_index("period")[name].reindex(periods)
        axes.plot(periods, line.to_numpy(), **style)
    if name == "coverage":
        axes.axhline(result.level, **_STATED_LEVEL)
    if name in ("coverage", "failed"):
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    titles = {
        "error": _ERROR_TITLES[rows["metric"].iloc[0]],
        "regret": "Regret",
        "failed": "Choices that failed",
        "coverage": f"Inside the {100 * result.level:g}% interval",
    }
    axes.set(title=titles[name], xlabel="Replayed period", xlim=(0.5, result.periods + 0.5))
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
