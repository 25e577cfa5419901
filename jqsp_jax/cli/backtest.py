"""`jqsp backtest`."""

from __future__ import annotations

import json
import sys
from typing import TYPE_CHECKING, Any

import click

from jqsp_jax.cli.options import chosen_predictor, level_option, model_options, report_devices
from jqsp_jax.cli.output import print_table, progress_bar
from jqsp_jax.cli.reading import data_argument, reading_options, side_files
from jqsp_jax.files import check_output

if TYPE_CHECKING:
    from jqsp_jax.evaluation.backtest.results import Backtest

_METRICS = {
    "log_mae": "the mean absolute error of the logarithm, so 0.1 is about 10%",
    "brier": "the Brier score",
    "mae": "the mean absolute error",
}


@click.command()
@data_argument
@click.option(
    "--periods", type=int, metavar="N", help="How many periods to replay.  [default: a fifth, at most 20]"
)
@click.option(
    "--hide",
    default=0.0,
    metavar="FRACTION",
    help="Hide this fraction of the pairs, to score them as unmeasured.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with the figures of every period.")
@click.option("--plot", metavar="FILE", help="Also draw the periods, as PNG, SVG or PDF.")
@model_options
@level_option
@reading_options
def backtest(
    data: tuple[str, ...],
    periods: int | None,
    hide: float,
    as_json: bool,
    plot: str | None,
    model: str,
    effort: str | None,
    settings: dict[str, str],
    seed: int,
    level: float,
    **reading: Any,
) -> None:
    """Replay the last periods of a log.

    The model is fitted once, on the earlier calls. It then predicts each period before it takes that period
    in. Its errors and its choices are shown beside those of the last value, the pair's median and the
    service's median.
    """
    import jqsp_jax as jq

    predictor = chosen_predictor(model, effort, settings)
    uses_jax = "jax" in sys.modules  # the baselines run without it
    if plot is not None:
        from jqsp_jax.explanation.plot import PLOT_FILE, check_plot_path

        check_plot_path(plot)
        check_output(plot, [*data, *side_files(reading)], PLOT_FILE)
    measurements = jq.read(data, **reading)
    if uses_jax:
        report_devices(1)
    with progress_bar(model) as progress:
        result = jq.backtest(
            measurements, predictor, periods=periods, hide=hide, seed=seed, level=level, progress=progress
        )
    if as_json:
        click.echo(json.dumps(result.to_dict(), indent=2))
    else:
        _print_summary(result)
    if not hide and "unmeasured" not in set(result.summary["pairs"]):
        click.echo("Every pair had an earlier value; --hide 0.2 also tests pairs that have none.", err=True)
    if plot is not None:
        result.plot(plot)


def _print_summary(result: Backtest) -> None:
    """Prints a table per attribute, without the rows and the columns that would tell nothing."""
    for attribute, rows in result.summary.groupby("attribute", sort=False):
        title = f"{attribute}: the error is {_METRICS[rows['metric'].iloc[0]]}"
        is_mixed = {"measured", "unmeasured"} <= set(rows["pairs"])
        shown = rows if is_mixed else rows[rows["pairs"] != "all"]
        unused = [name for name in ("choices", "failed") if not shown[name].any()]
        print_table(shown.drop(columns=["attribute", "metric", *unused]).dropna(axis=1, how="all"), title)
        click.echo()
    if result.summary["coverage"].notna().any():
        click.echo(f"Coverage is the fraction of the calls inside the {100 * result.level:g}% interval.")
    if result.summary["choices"].any():
        click.echo("Regret is how much worse a user's chosen service did than the best one of that period.")
    if result.summary["failed"].any():
        click.echo("A choice that gave no answer has no regret, and counts in the fraction that failed.")
