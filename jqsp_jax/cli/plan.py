"""`jqsp plan`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

import jqsp_jax as jq
from jqsp_jax.cli.options import (
    best_option,
    by_option,
    check_table_output,
    json_option,
    model_argument,
    per_option,
    predictor_option,
    table_output_option,
)
from jqsp_jax.cli.output import emit_table
from jqsp_jax.cli.reading import context_options

if TYPE_CHECKING:
    from jqsp_jax.selection.planning.goals import GoalName
    from jqsp_jax.selection.ranking import GoodEnd


@click.command()
@model_argument
@click.option(
    "--budget", type=click.IntRange(min=1), required=True, metavar="N", help="How many pairs to list."
)
@per_option
@click.option("--among", metavar="TABLE", help="Probe only the services, or the pairs, in this table.")
@click.option(
    "--goal",
    type=click.Choice(["choice", "accuracy"]),
    default="choice",
    show_default=True,
    help="Aim at better first choices, or at a lower error over all pairs.",
)
@click.option("--user", metavar="ID", multiple=True, help="Plan only for this user; may be repeated.")
@by_option
@best_option
@table_output_option
@json_option
@context_options
@predictor_option
def plan(
    model_path: str,
    budget: int,
    per: str | None,
    among: str | None,
    goal: GoalName,
    user: tuple[str, ...],
    by: str | None,
    best: GoodEnd | None,
    output: str | None,
    as_json: bool,
    users: str | None,
    services: str | None,
    encoding: str | None,
    predictor: str | None,
) -> None:
    """List the pairs that are most worth measuring next.

    It only lists them, each with a reason, and calls nothing. Measure them, and give the log to `update`.
    """
    check_table_output(output, [model_path, among, users, services], as_json)
    model = jq.load(model_path, predictor).described(users, services, encoding=encoding)
    probes = jq.plan(
        model,
        budget,
        per=per,
        among=among,
        goal=goal,
        user=user or None,
        by=by,
        best=best,
        encoding=encoding,
    )
    emit_table([probes], output, as_json, model.data.readers)
