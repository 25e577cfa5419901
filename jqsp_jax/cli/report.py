"""`jqsp report`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from jqsp_jax.cli.options import (
    among_option,
    best_option,
    by_option,
    current_option,
    fallback_option,
    per_option,
    predictor_option,
    require_option,
)
from jqsp_jax.cli.output import print_table, printable

if TYPE_CHECKING:
    from jqsp_jax.evaluation.benchmark.results import Results


@click.command()
@click.argument("source", metavar="MODEL|DIR")
@click.option(
    "-o", "--output", metavar="PAGE.html|DIR", help="The page to write, or a folder for a benchmark's tables."
)
@click.option("--user", metavar="ID", multiple=True, help="Show only this user; may be repeated.")
@by_option
@best_option
@among_option
@require_option
@per_option
@fallback_option
@current_option
@predictor_option
@click.option("--all-runs", is_flag=True, help="Cover every stored run, not only the latest benchmark's.")
@click.option("--gains-over", metavar="MODEL", help="The model that a benchmark's Gains refer to.")
@click.option("--against", metavar="MODEL", help="The model that a benchmark's p-values refer to.")
def report(source: str, output: str | None, user: tuple[str, ...], **options: Any) -> None:
    """Write a model's status page, or print a benchmark's tables.

    For a MODEL, -o names one HTML file with a heat map, the incidents, the choices and how far to trust them.
    It needs no network. The options up to --predictor are for this page.

    For a benchmark's DIR, the tables are printed as they are stored. This needs no data and fits nothing.
    """
    import jqsp_jax as jq

    result = jq.report(source, output, user=user or None, **options)
    if isinstance(result, Path):
        click.echo(printable(f"Wrote {output}; open it in a browser"), err=True)
    else:
        print_results(result, output)


def print_results(results: Results, output: str | None) -> None:
    """Prints every table of a benchmark.

    Args:
        results: What the benchmark found.
        output: The folder that the report was written to, if it was.
    """
    from jqsp_jax.evaluation.benchmark.report.tables import report_tables
    from jqsp_jax.evaluation.benchmark.report.typesetting import to_frame

    for table in report_tables(results):
        print_table(to_frame(table), table.title)
        click.echo(f"{printable(table.note)}\n")
    if output is not None:
        click.echo(printable(f"Wrote the tables and plots to {output}; start with report.md"), err=True)
