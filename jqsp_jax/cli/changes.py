"""`jqsp changes`."""

import click

from jqsp_jax.cli.options import model_argument, predictor_option
from jqsp_jax.cli.output import print_table


@click.command()
@model_argument
@click.option("--json", "as_json", is_flag=True, help="Print JSON: a list with an object per incident.")
@predictor_option
def changes(model_path: str, as_json: bool, predictor: str | None) -> None:
    """List outages and slowdowns of users and services."""
    import jqsp_jax as jq

    incidents = jq.changes(jq.load(model_path, predictor))
    if as_json:
        click.echo(incidents.to_json(orient="records", date_format="iso", date_unit="s", indent=2))
    elif incidents.empty:
        click.echo("The log shows no incident.", err=True)
    else:
        print_table(incidents.drop(columns=["attribute", "calls"]))
