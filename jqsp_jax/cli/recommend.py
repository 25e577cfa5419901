"""`jqsp recommend` and `jqsp similar`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from jqsp_jax.cli.options import (
    check_table_output,
    level_option,
    model_argument,
    predictor_option,
    table_output_option,
)
from jqsp_jax.cli.output import print_ranking
from jqsp_jax.cli.reading import context_options

if TYPE_CHECKING:
    import pandas as pd

    from jqsp_jax.models.model import Model

_k = click.option("-k", type=click.IntRange(min=1), default=5, show_default=True, help="How many to list.")
_by = click.option("--by", metavar="ATTRIBUTE", help="What to rank by; by default the first attribute.")
_best = click.option(
    "--best",
    type=click.Choice(["lowest", "highest"]),
    help="The good end, if the attribute's name does not tell.",
)
_among = click.option("--among", metavar="TABLE", help="Choose only from the services in this table.")
_voters = click.option(
    "--voters", type=click.IntRange(min=1), default=20, show_default=True, help="How many users vote."
)


@click.command()
@model_argument
@click.option("--user", metavar="ID", multiple=True, help="Whom to recommend for; may be repeated.")
@click.option("--all-users", is_flag=True, help="Recommend for every user, as CSV unless -o says otherwise.")
@_k
@_by
@_best
@click.option("--prefer", metavar="NET", help="Rank by a preference net, and not by one attribute.")
@_among
@click.option("--pessimistic", is_flag=True, help="Rank by the bad end of each interval.")
@level_option
@click.option(
    "--include-measured/--exclude-measured",
    default=None,
    help="Whether services that the user has measured compete. By default they do, except for ratings.",
)
@click.option("--vote", is_flag=True, help="Let the most similar users vote.")
@_voters
@table_output_option
@context_options
@predictor_option
def recommend(user: tuple[str, ...], all_users: bool, vote: bool, **given: Any) -> None:
    """List the best services for a user.

    A newcomer needs only a row in a table given with --users.
    """
    if bool(user) == all_users:
        raise click.UsageError("give either --user ID or --all-users")
    if (vote or given["prefer"]) and len(user) != 1:
        raise click.UsageError("--prefer and --vote take exactly one --user")
    _refuse(*(("prefer", "pessimistic", "level") if vote else ("voters",)), beside="--vote", present=vote)
    if given["prefer"]:
        _refuse("by", "best", beside="--prefer", present=True)

    from jqsp_jax.selection.recommending import recommend_preferred, stream_recommendations
    from jqsp_jax.selection.similarity import liked_by_similar

    model, shared = _open(given), _pick(given, "k among include_measured encoding")
    tables: Iterable[pd.DataFrame]
    if vote:
        tables = [liked_by_similar(model, user[0], **shared, **_pick(given, "by best voters"))]
    elif given["prefer"]:
        options = shared | _pick(given, "pessimistic level")
        tables = [recommend_preferred(model, user[0], given["prefer"], brief=not given["output"], **options)]
    else:
        tables = stream_recommendations(
            model, user or None, **shared, **_pick(given, "by best pessimistic level")
        )
    _show(model, tables, given["output"] or ("-" if all_users else None))


@click.command()
@model_argument
@click.option("--service", metavar="ID", help="List the services that behave like this one.")
@click.option("--user", metavar="ID", help="List the users who are served like this one.")
@_k
@_among
@click.option(
    "--also-liked", is_flag=True, help="List what else is best for the users whom the service suits best."
)
@_by
@_best
@_voters
@table_output_option
@context_options
@predictor_option
def similar(service: str | None, user: str | None, also_liked: bool, **given: Any) -> None:
    """List similar services or users, by the cosine of their vectors."""
    if (service is None) == (user is None):
        raise click.UsageError("give either --service ID or --user ID")
    _refuse(
        *(("user",) if also_liked else ("by", "best", "voters")), beside="--also-liked", present=also_liked
    )

    from jqsp_jax.selection import similarity

    model, shared = _open(given), _pick(given, "k among encoding")
    if also_liked:
        table = similarity.also_liked(model, str(service), **shared, **_pick(given, "by best voters"))
    else:
        table = similarity.similar(model, service=service, user=user, **shared)
    _show(model, [table], given["output"])


def _refuse(*names: str, beside: str, present: bool) -> None:
    """An option that would have no effect is a mistake."""
    for name in names:
        if click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE:
            raise click.UsageError(f"--{name} cannot be used {'with' if present else 'without'} {beside}")


def _pick(given: dict[str, Any], names: str) -> dict[str, Any]:
    return {name: given[name] for name in names.split()}


def _open(given: dict[str, Any]) -> Model:
    from jqsp_jax.models.model import load

    check_table_output(
        given["output"], map(given.get, ("model_path", "among", "prefer", "users", "services"))
    )
    return load(given["model_path"], given["predictor"]).described(**_pick(given, "users services encoding"))


def _show(model: Model, tables: Iterable[pd.DataFrame], output: str | None) -> None:
    import pandas as pd

    from jqsp_jax.io.writing import write_table

    if output is not None:
        write_table(tables, None if output == "-" else output, model.data.readers)
    elif len(table := pd.concat(tables)):
        print_ranking(table)
    else:
        click.echo("Nothing is left to list.", err=True)
