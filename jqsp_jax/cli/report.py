"""`jqsp report`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from jqsp_jax.cli.output import print_table, printable

if TYPE_CHECKING:
    from jqsp_jax.evaluation.benchmark.results import Results


@click.command()
@click.argument("source", metavar="DIR")
@click.option("-o", "--output", metavar="DIR", help="Also write the tables and plots there.")
@click.option("--all-runs", is_flag=True, help="Cover every stored run, not only the latest benchmark's.")
@click.option("--gains-over", metavar="MODEL", help="The model that Gains refer to.")
def report(source: str, output: str | None, all_runs: bool, gains_over: str | None) -> None:
    """Print the tables of a benchmark's folder as it is.

    This needs no data and fits nothing.
    """
    import jqsp_jax as jq

    print_results(jq.report(source, output, all_runs=all_runs, gains_over=gains_over), output)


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
