"""`jqsp changes`."""

import click

from jqsp_jax.cli.options import json_option, model_argument, predictor_option
from jqsp_jax.cli.output import print_json, print_table


@click.command()
@model_argument
@json_option
@predictor_option
def changes(model_path: str, as_json: bool, predictor: str | None) -> None:
    """List outages and slowdowns of users and services."""
    import jqsp_jax as jq

    incidents = jq.changes(jq.load(model_path, predictor))
    if as_json:
        print_json([incidents])
    elif incidents.empty:
        click.echo("The log shows no incident.", err=True)
    else:
        print_table(incidents.drop(columns=["attribute", "calls"]))
