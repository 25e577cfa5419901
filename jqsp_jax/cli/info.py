"""`jqsp info`."""

import json

import click

from jqsp_jax.cli.options import model_argument, predictor_option
from jqsp_jax.cli.output import printable


@click.command()
@model_argument
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with the whole training history.")
@predictor_option
def info(model_path: str, as_json: bool, predictor: str | None) -> None:
    """Describe a saved model."""
    import jqsp_jax as jq
    from jqsp_jax.models.summary import summarise

    model = jq.load(model_path, predictor)
    summary = summarise(model)
    if as_json:
        click.echo(json.dumps(summary | {"history": model.history}, indent=2))
        return
    width = max(map(len, summary))
    for name, value in summary.items():
        click.echo(f"{name:{width}}  {_line(value)}")


def _line(value: object) -> str:
    if isinstance(value, dict):
        parts = [
            f"{printable(key)} ({_line(v)})" if isinstance(v, dict) else f"{printable(key)}={_line(v)}"
            for key, v in value.items()
        ]
        return ", ".join(parts) or "none"
    if isinstance(value, list | tuple):
        return ", ".join(map(_line, value)) or "none"
    return "none" if value is None else printable(value)
