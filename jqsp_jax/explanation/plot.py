"""A figure of an explanation: each rule's conditions and values, and how well the rules fit."""

import re
from math import ceil
from pathlib import Path
from textwrap import fill
from typing import Any, Literal

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from jqsp_jax.errors import InputError, listing
from jqsp_jax.explanation.attribute_scale import ScaleKind
from jqsp_jax.explanation.explanation import Explanation
from jqsp_jax.explanation.pair_explanation import PairExplanation
from jqsp_jax.explanation.pair_inputs import RuleInput
from jqsp_jax.explanation.wording import attribute_units, format_number, headline, with_unit
from jqsp_jax.files import FileKind, PathLike, replacing
from jqsp_jax.plotting import BASE_STYLE
from jqsp_jax.text import spell_out_controls

_FORMATS = (".png", ".svg", ".pdf")
_STYLE: dict[Any, Any] = BASE_STYLE | {"font.size": 9, "axes.titlesize": 10}
_PAIR_COLOUR = "crimson"
_RULE_COLOUR = "tab:blue"
_PANELS_PER_ROW = 6
_LABEL_CHARACTERS = 26  # as many as fit under one panel
# Sizes in inches.
_MIN_WIDTH = 8.0
_PANEL_WIDTH = 2.0
_LABEL_SPACE = 1.6  # beside and under each row of panels
_RULE_HEIGHT = 0.3
_FIDELITY_HEIGHT = 3.8
# An SVG file may have a byte-order mark, a declaration, comments and a document type before its root.
_PLOT_START = re.compile(rb"\x89PNG\r\n|%PDF-|(\xef\xbb\xbf)?(\s|<[?!][^>]*>)*<svg[\s>]")
_START_BYTES = 4096


def _is_plot(path: Path) -> bool:
    with path.open("rb") as file:
        return _PLOT_START.match(file.read(_START_BYTES)) is not None


PLOT_FILE = FileKind("PNG, SVG or PDF file", _is_plot)


def check_plot_path(path: PathLike) -> None:
    """Refuses a file name whose suffix is not that of a format that can be drawn."""
    if Path(path).suffix.lower() not in _FORMATS:
        raise InputError(f"cannot plot to {path}: end its name with one of {listing(_FORMATS)}")


def plot_rules(
    explanation: Explanation, path: PathLike | None = None, pair: PairExplanation | None = None
) -> Figure:
    """Draws the conditions and values of each rule, and how well the rules fit the held-out pairs.

    Args:
        explanation: The rules, from `explain`.
        path: A PNG, SVG or PDF file to save the figure as. A file of another kind is never replaced.
        pair: A prediction to mark among the rules, from `Explanation.pair`.

    Returns:
        The Matplotlib figure. Control characters in ids and names are spelt out.

    Raises:
        InputError: If `path` has another suffix, cannot be written, or is an existing file of another kind.

    Examples:
        >>> import jqsp_jax as jq
        >>> model = jq.fit(jq.read("data/probes.csv").select("rt"), "imean")
        >>> figure = jq.plot_rules(jq.explain(model, rules=2), "rules.png")
        >>> figure.get_suptitle()
        '2 rules that summarise the predictions of imean'
    """
    if path is not None:
        check_plot_path(path)
    panel_count = len(explanation.inputs) + len(explanation.scales)
    rows = ceil(panel_count / _PANELS_PER_ROW)
    columns = ceil(panel_count / rows)
    width = max(_MIN_WIDTH, _LABEL_SPACE + _PANEL_WIDTH * columns)
    rules_height = rows * (_LABEL_SPACE + _RULE_HEIGHT * len(explanation.system.shares))
    with rc_context(_STYLE):
        figure = Figure((width, rules_height + _FIDELITY_HEIGHT), dpi=130, layout="constrained")
        figure.suptitle(spell_out_controls(headline(explanation)), fontweight="bold")
        above, below = figure.subfigures(2, squeeze=False, height_ratios=[rules_height, _FIDELITY_HEIGHT])[
            :, 0
        ]
        panels = list(above.subplots(rows, columns, sharey=True, squeeze=False).ravel())
        for spare in panels[panel_count:]:
            spare.remove()
        _draw_conditions(panels[: len(explanation.inputs)], explanation, pair)
        _draw_values(panels[len(explanation.inputs) : panel_count], explanation, pair)
        _draw_legend(above, pair)
        _draw_fidelity(below, explanation, pair)
        if path is not None:
            with replacing(path, PLOT_FILE, explanation.model.data.readers) as draft:
                figure.savefig(draft)
    return figure


def _draw_conditions(panels: list[Axes], explanation: Explanation, pair: PairExplanation | None) -> None:
    """Draws the IF parts: a panel for each input, with a row for each rule."""
    rules = explanation.rules()
    rows = np.arange(len(rules))
    for column, (axes, rule_input) in enumerate(zip(panels, explanation.inputs, strict=True)):
        conditions = [rule.conditions[column] for rule in rules]
        lows = [condition.low for condition in conditions]
        highs = [condition.high for condition in conditions]
        axes.hlines(rows, lows, highs, _RULE_COLOUR, lw=6, alpha=0.35)
        axes.scatter([condition.around for condition in conditions], rows, color=_RULE_COLOUR, zorder=3)
        if pair:
            axes.axvline(pair.inputs[column]["value"], color=_PAIR_COLOUR, lw=1)
        _label_panel(axes, "IF" if column == 0 else "AND", _input_label(rule_input), rule_input.scale)
    panels[0].set_yticks(rows, [f"rule {rule.number} ({rule.share:.0%} of pairs)" for rule in rules])
    panels[0].set_ylim(len(rules) - 0.5, -0.5)


def _draw_values(panels: list[Axes], explanation: Explanation, pair: PairExplanation | None) -> None:
    """Draws the THEN parts: a panel for each attribute, with each rule's value at its centre."""
    rules = explanation.rules()
    for axes, (name, unit) in zip(panels, attribute_units(explanation).items(), strict=True):
        values = [rule.then[name] for rule in rules]
        axes.scatter(values, range(len(rules)), color=_RULE_COLOUR, marker="D", zorder=3)
        for row, value in enumerate(values):
            background = {"facecolor": "0.95", "edgecolor": "none", "pad": 0.5}  # hides the pair's line
            axes.annotate(
                format_number(value), (value, row), (6, -3), textcoords="offset points", bbox=background
            )
        if pair:
            axes.axvline(pair.by_rules[name], color=_PAIR_COLOUR, lw=1)
        axes.set_facecolor("0.95")
        axes.margins(x=0.45)
        _label_panel(axes, "THEN", with_unit(name, unit), explanation.scales[name])


def _draw_legend(figure: SubFigure, pair: PairExplanation | None) -> None:
    entries = {
        "middle of the rule's group of pairs": Line2D([], [], color=_RULE_COLOUR, marker="o", ls=""),
        "usual range of that group": Line2D([], [], color=_RULE_COLOUR, lw=6, alpha=0.35),
    }
    if pair:
        label = spell_out_controls(f"user {pair.user} on service {pair.service}")
        entries[label] = Line2D([], [], color=_PAIR_COLOUR, lw=1)
    figure.legend(entries.values(), entries, loc="outside upper center", ncols=len(entries), frameon=False)


def _draw_fidelity(figure: SubFigure, explanation: Explanation, pair: PairExplanation | None) -> None:
    """Draws the rules' value against the target for each held-out pair, in a panel for each attribute."""
    figure.suptitle(
        f"How well the rules match the {explanation.of}\n"
        "Each dot is a test pair. On the line the match is perfect, and R² is 1.",
        fontsize=10,
    )
    source = explanation.model.name if explanation.of == "predictions" else "measurement"
    targets = explanation.attribute_scale.inverse(explanation.held_out.to_numpy())
    by_rules = explanation.attribute_scale.inverse(explanation.reproduced.to_numpy())
    panels = figure.subplots(1, len(explanation.scales), squeeze=False)[0]
    for column, (name, unit) in enumerate(attribute_units(explanation).items()):
        axes = panels[column]
        axes.scatter(targets[:, column], by_rules[:, column], s=6, alpha=0.3, lw=0, rasterized=True)
        ends = [np.nanmin(targets[:, column]), np.nanmax(targets[:, column])]
        axes.plot(ends, ends, color="0.3", lw=0.8)
        if pair:
            own = pair.predicted if explanation.of == "predictions" else pair.measured
            axes.scatter(own.get(name, np.nan), pair.by_rules[name], color=_PAIR_COLOUR, zorder=3)
        r2 = explanation.fidelity["r2"][name]
        axes.set_title("" if np.isnan(r2) else f"R² = {r2:.3f}")
        axes.set_xlabel(spell_out_controls(f"{with_unit(name, unit)} by {source}"))
        axes.set_ylabel(spell_out_controls(f"{with_unit(name, unit)} by the rules"))
        axes.set_box_aspect(1)
        _set_ticks(axes, "x", explanation.scales[name])
        _set_ticks(axes, "y", explanation.scales[name])


def _input_label(rule_input: RuleInput) -> str:
    if rule_input.relative_to is None:
        return with_unit(rule_input.label, rule_input.unit)
    if rule_input.scale == "log":
        return f"{rule_input.label}, divided by {rule_input.relative_to}"
    return with_unit(f"{rule_input.label}, minus {rule_input.relative_to}", rule_input.unit)


def _label_panel(axes: Axes, title: str, label: str, kind: ScaleKind) -> None:
    axes.set_title(title, loc="left", fontweight="bold")
    axes.set_xlabel(fill(spell_out_controls(label), _LABEL_CHARACTERS))
    axes.grid(axis="y", alpha=0.3)
    if kind == "flag":
        axes.set_xticks([0, 0.5, 1], ["never", "half", "always"])
    else:
        _set_ticks(axes, "x", kind)


def _set_ticks(axes: Axes, which: Literal["x", "y"], kind: ScaleKind) -> None:
    """Labels an axis with a few plain numbers. Matplotlib would label a log axis with formulas."""
    axis = axes.xaxis if which == "x" else axes.yaxis
    if kind == "log":
        axes.set(**{f"{which}scale": "log"})
    axis.set_major_locator(MaxNLocator(3))
    low, high = sorted(axes.get_xlim() if which == "x" else axes.get_ylim())
    # The limits are chosen by eye, to give about three to five ticks.
    if kind == "log" and high > 4 * low:
        decades = np.log10(high / low)
        if decades > 2.2:
            axis.set_major_locator(LogLocator(subs=[1], numticks=6))
        else:
            axis.set_major_locator(LogLocator(subs=[1, 3] if decades > 1.2 else [1, 2, 5], numticks=12))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: format_number(value)))
