"""Options that several commands share."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import click

from jqsp_jax.files import check_output

if TYPE_CHECKING:
    from jqsp_jax.models.interface import Predictor

Command = TypeVar("Command", bound=Callable[..., Any])

model_argument = click.argument("model_path", metavar="MODEL")
predictor_option = click.option(
    "--predictor", metavar="PACKAGE:NAME", help="Your own predictor, if MODEL was fitted with one."
)
level_option = click.option("--level", default=0.9, show_default=True, help="The interval's level.")
table_output_option = click.option(
    "-o", "--output", metavar="OUT", help="Write CSV or Parquet, by suffix; - is CSV on standard output."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, with an object for each row.")
by_option = click.option("--by", metavar="ATTRIBUTE", help="What to rank by; by default the first attribute.")
best_option = click.option(
    "--best",
    type=click.Choice(["lowest", "highest"]),
    help="The good end, if the attribute's name does not tell.",
)
among_option = click.option("--among", metavar="TABLE", help="Choose only from the services in this table.")
per_option = click.option(
    "--per", metavar="COLUMN", help="Choose among the services that share a value of this column."
)
require_option = click.option(
    "--require", metavar="LIMIT", multiple=True, help="Such as 'rt_p95<300'; may be repeated."
)
fallback_option = click.option(
    "--fallback-across", metavar="COLUMN", help="Add the best service that differs in this column."
)
current_option = click.option(
    "--current", metavar="TABLE", help="An earlier result, whose choices stay unless clearly beaten."
)


def check_table_output(output: str | None, inputs: Iterable[str | None], as_json: bool = False) -> None:
    """Refuses, before any work, a table that cannot be written or that would replace an input."""
    from jqsp_jax.io.writing import RESULT_TABLE, check_table_suffix

    if output is not None and output != "-":
        if as_json:
            raise click.UsageError("--json prints to standard output, so it cannot be used with -o")
        check_output(output, inputs, RESULT_TABLE)
        check_table_suffix(output)


def parse_settings(ctx: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    """Turns repeated KEY=VALUE options into a dict."""
    for text in texts:
        if "=" not in text:
            raise click.BadParameter(f"{text!r} is not KEY=VALUE")
    return {key.strip().replace("-", "_"): value.strip() for key, value in (t.split("=", 1) for t in texts)}


def with_options(command: Command, options: Sequence[Callable[[Command], Command]]) -> Command:
    """Adds several options, which the help then lists in this order."""
    for option in reversed(options):
        command = option(command)
    return command


def model_options(command: Command) -> Command:
    """Adds --model, --effort, --seed and --set, which say what to fit."""
    options = [
        click.option(
            "--model",
            default="jqsp-plus",
            show_default=True,
            metavar="NAME",
            help="A model, or package:Name.",
        ),
        click.option(
            "--effort", type=click.Choice(["quick", "standard", "best"]), help="Time against accuracy."
        ),
        click.option("--seed", default=0, show_default=True, help="The source of all randomness."),
        click.option(
            "--set",
            "settings",
            multiple=True,
            metavar="KEY=VALUE",
            callback=parse_settings,
            help="A setting.",
        ),
    ]
    return with_options(command, options)


def chosen_predictor(model: str, effort: str | None, settings: dict[str, str]) -> "Predictor":
    """The predictor that the options of `model_options` describe."""
    from jqsp_jax.models.registry import find_predictor

    predictor = find_predictor(model, **settings)
    if effort and hasattr(predictor, "effort"):
        return find_predictor(predictor, effort=effort)
    if effort:
        click.echo(f"{model} has one level of effort, so --effort changes nothing", err=True)
    return predictor


def report_devices(count: int) -> None:
    """Says where JAX computes, since it falls back to the CPU in silence."""
    import jax

    click.echo(f"Device: {jax.devices()[0].device_kind}" + (f" x {count}" if count > 1 else ""), err=True)
