"""`jqsp recommend` and `jqsp similar`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

import jqsp_jax as jq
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
    from jqsp_jax.selection.ranking import GoodEnd

_k_option = click.option(
    "-k", type=click.IntRange(min=1), default=5, show_default=True, help="How many to list."
)
_by_option = click.option(
    "--by", metavar="ATTRIBUTE", help="What to rank by; by default the first attribute."
)
_best_option = click.option(
    "--best",
    type=click.Choice(["lowest", "highest"]),
    help="The good end, if the attribute's name does not tell.",
)
_among_option = click.option("--among", metavar="TABLE", help="Choose only from the services in this table.")
_voters_option = click.option(
    "--voters", type=click.IntRange(min=1), default=20, show_default=True, help="How many users vote."
)


@click.command()
@model_argument
@click.option("--user", metavar="ID", multiple=True, help="Whom to recommend for; may be repeated.")
@click.option("--all-users", is_flag=True, help="Recommend for every user, as CSV unless -o says otherwise.")
@_k_option
@_by_option
@_best_option
@click.option("--prefer", metavar="NET", help="Rank by a preference net, and not by one attribute.")
@_among_option
@click.option("--pessimistic", is_flag=True, help="Rank by the bad end of each interval.")
@level_option
@click.option(
    "--include-measured/--exclude-measured",
    default=None,
    help="Whether services that the user has measured compete. By default they do, except for ratings.",
)
@click.option("--vote", is_flag=True, help="Let the most similar users vote.")
@_voters_option
@table_output_option
@context_options
@predictor_option
def recommend(
    model_path: str,
    user: tuple[str, ...],
    all_users: bool,
    k: int,
    by: str | None,
    best: GoodEnd | None,
    prefer: str | None,
    among: str | None,
    pessimistic: bool,
    level: float,
    include_measured: bool | None,
    vote: bool,
    voters: int,
    output: str | None,
    users: str | None,
    services: str | None,
    encoding: str | None,
    predictor: str | None,
) -> None:
    """List the best services for a user.

    A new user needs only a row in a table given with --users.
    """
    if bool(user) == all_users:
        raise click.UsageError("give either --user ID or --all-users")
    if (vote or prefer) and len(user) != 1:
        raise click.UsageError("--prefer and --vote take exactly one --user")
    if vote:
        _refuse_options(["prefer", "pessimistic", "level"], "with --vote")
    else:
        _refuse_options(["voters"], "without --vote")
    if prefer:
        _refuse_options(["by", "best"], "with --prefer")
    check_table_output(output, [model_path, among, prefer, users, services])

    model = jq.load(model_path, predictor).described(users, services, encoding=encoding)
    tables: Iterable[pd.DataFrame]
    if vote:
        table = jq.liked_by_similar(
            model,
            user[0],
            k,
            voters=voters,
            by=by,
            best=best,
            among=among,
            include_measured=include_measured,
            encoding=encoding,
        )
        tables = [table]
    elif prefer:
        table = jq.recommend_preferred(
            model,
            user[0],
            prefer,
            k,
            among=among,
            pessimistic=pessimistic,
            level=level,
            include_measured=include_measured,
            brief=not output,
            encoding=encoding,
        )
        tables = [table]
    else:
        tables = jq.stream_recommendations(
            model,
            None if all_users else user,
            k,
            by=by,
            best=best,
            among=among,
            pessimistic=pessimistic,
            level=level,
            include_measured=include_measured,
            encoding=encoding,
        )
    if all_users and not output:
        output = "-"
    _show(model, tables, output)


@click.command()
@model_argument
@click.option("--service", metavar="ID", help="List the services that behave like this one.")
@click.option("--user", metavar="ID", help="List the users who are served like this one.")
@_k_option
@_among_option
@click.option(
    "--also-liked", is_flag=True, help="List what else is best for the users whom the service suits best."
)
@_by_option
@_best_option
@_voters_option
@table_output_option
@context_options
@predictor_option
def similar(
    model_path: str,
    service: str | None,
    user: str | None,
    k: int,
    among: str | None,
    also_liked: bool,
    by: str | None,
    best: GoodEnd | None,
    voters: int,
    output: str | None,
    users: str | None,
    services: str | None,
    encoding: str | None,
    predictor: str | None,
) -> None:
    """List similar services or users, by the cosine of their embeddings."""
    if (service is None) == (user is None):
        raise click.UsageError("give either --service ID or --user ID")
    if also_liked:
        _refuse_options(["user"], "with --also-liked")
    else:
        _refuse_options(["by", "best", "voters"], "without --also-liked")
    check_table_output(output, [model_path, among, users, services])

    model = jq.load(model_path, predictor).described(users, services, encoding=encoding)
    if also_liked and service is not None:
        table = jq.also_liked(
            model, service, k, voters=voters, by=by, best=best, among=among, encoding=encoding
        )
    else:
        table = jq.similar(model, service=service, user=user, k=k, among=among, encoding=encoding)
    _show(model, [table], output)


def _refuse_options(names: list[str], condition: str) -> None:
    """Refuses any of these options that was given, since it would have no effect under `condition`."""
    for name in names:
        if click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE:
            raise click.UsageError(f"--{name} cannot be used {condition}")


def _show(model: Model, tables: Iterable[pd.DataFrame], output: str | None) -> None:
    """Writes the tables to `output`, where `-` is standard output, or else prints them."""
    import pandas as pd

    from jqsp_jax.io.writing import write_table

    if output is not None:
        write_table(tables, None if output == "-" else output, model.data.readers)
    elif len(table := pd.concat(tables)):
        print_ranking(table)
    else:
        click.echo("Nothing is left to list.", err=True)
