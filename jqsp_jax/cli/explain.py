"""`jqsp explain`."""

import json
from typing import Literal

import click

from jqsp_jax.cli.options import model_argument, predictor_option
from jqsp_jax.cli.output import print_table, printable
from jqsp_jax.cli.reading import context_options
from jqsp_jax.files import check_output


@click.command()
@model_argument
@click.option("--user", metavar="ID", help="With --service: explain this one prediction.")
@click.option("--service", metavar="ID", help="With --user: explain this one prediction.")
@context_options
@click.option("--rules", type=click.IntRange(1, 50), default=5, show_default=True, help="How many rules.")
@click.option(
    "--of",
    type=click.Choice(["predictions", "measurements"]),
    default="predictions",
    show_default=True,
    help="Explain the model, or describe the data that it was fitted on.",
)
@click.option(
    "--seed", type=click.IntRange(0), default=0, show_default=True, help="Decides which pairs are sampled."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--plot", metavar="FILE", help="Also draw the rules, as PNG, SVG or PDF.")
@predictor_option
def explain(
    model_path: str,
    user: str | None,
    service: str | None,
    users: str | None,
    services: str | None,
    encoding: str | None,
    rules: int,
    of: Literal["predictions", "measurements"],
    seed: int,
    as_json: bool,
    plot: str | None,
    predictor: str | None,
) -> None:
    """Summarise a model in a few IF-THEN rules, or explain one prediction.

    The rules imitate the model, and the output says how well they do. For one user and service, it shows
    which inputs make the prediction higher or lower, and the most closely related measurements.
    """
    if (user is None) != (service is None):
        raise click.UsageError("give both --user and --service to explain one prediction, or neither")

    from jqsp_jax.explanation import surrogate
    from jqsp_jax.explanation.text_report import describe_pair, describe_rules
    from jqsp_jax.models.model import load

    if plot is not None:
        from jqsp_jax.explanation.plot import PLOT_FILE, check_plot_path, plot_rules

        check_plot_path(plot)
        check_output(plot, [model_path, users, services], PLOT_FILE)
    model = load(model_path, predictor).described(users, services, encoding=encoding)
    explanation = surrogate.explain(model, of=of, seed=seed, rules=rules)
    pair = None if user is None else explanation.pair(user, service)
    if plot is not None:
        plot_rules(explanation, plot, pair)
    if as_json:
        whole = explanation.to_dict() | ({"pair": pair.to_dict()} if pair else {})
        click.echo(json.dumps(whole, indent=2))
        return
    blocks = describe_pair(explanation, pair) if pair else describe_rules(explanation)
    for number, block in enumerate(blocks):
        if number > 0:
            click.echo()
        for line in block.lines:
            click.echo(printable(line))
        if block.table is not None:
            print_table(block.table)
