"""`jqsp recommend` and `jqsp similar`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from inspect import signature
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

import jqsp_jax as jq
from jqsp_jax.cli.options import (
    among_option,
    best_option,
    by_option,
    check_table_output,
    current_option,
    fallback_option,
    json_option,
    level_option,
    model_argument,
    per_option,
    predictor_option,
    require_option,
    table_output_option,
)
from jqsp_jax.cli.output import emit_table
from jqsp_jax.cli.reading import context_options

if TYPE_CHECKING:
    import pandas as pd

    from jqsp_jax.selection.ranking import GoodEnd

_WHOM = "give either --user ID or --all-users"

_voters_option = click.option(
    "--voters", type=click.IntRange(min=1), default=20, show_default=True, help="How many users vote."
)


@click.command()
@model_argument
@click.option("--user", metavar="ID", multiple=True, help="Whom to recommend for; may be repeated.")
@click.option("--all-users", is_flag=True, help="Recommend for every user; as CSV, unless on a terminal.")
@click.option("-k", type=click.IntRange(min=1), help="How many to list.  [default: 5, or 1 with --per]")
@by_option
@best_option
@click.option("--prefer", metavar="NET", help="Rank by a preference net, and not by one attribute.")
@among_option
@require_option
@click.option("--min-chance", default=0.5, show_default=True, help="The least chance of meeting the limits.")
@per_option
@fallback_option
@current_option
@click.option("--min-gain", default=0.1, show_default=True, help="The fraction by which they must be beaten.")
@click.option(
    "--failure-cost", default=5.0, show_default=True, help="How many percent each 1% of failed calls costs."
)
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
@json_option
@context_options
@predictor_option
def recommend(
    model_path: str,
    user: tuple[str, ...],
    all_users: bool,
    k: int | None,
    prefer: str | None,
    vote: bool,
    output: str | None,
    as_json: bool,
    users: str | None,
    services: str | None,
    predictor: str | None,
    **options: Any,
) -> None:
    """List the best services for a user.

    A model with one user needs no --user. A new user needs only a row in a table given with --users. The
    exit code is 1 if no service meets the requirements.
    """
    if user and all_users:
        raise click.UsageError(_WHOM)
    if (vote or prefer) and (all_users or len(user) > 1):
        raise click.UsageError("--prefer and --vote take exactly one --user")
    if vote:
        _refuse_options(["prefer"], "with --vote")
        options = _options_for(jq.liked_by_similar, options, "with --vote")
    elif prefer:
        options = _options_for(jq.recommend_preferred, options, "with --prefer")
    else:
        options = _options_for(jq.recommend, options, "without --vote")
    for name, needed in ("min_chance", "require"), ("min_gain", "current"):
        if not options.get(needed):
            _refuse_options([name], f"without --{needed}")
    # `--current` is read before anything is written, so the new result may replace it.
    check_table_output(output, [model_path, options["among"], prefer, users, services], as_json)

    model = jq.load(model_path, predictor).described(users, services, encoding=options["encoding"])
    if not user and not all_users:
        if len(model.data.users) != 1:
            raise click.UsageError(_WHOM)
        user = (str(model.data.users.ids[0]),)
    options |= {} if k is None else {"k": k}
    tables: Iterator[pd.DataFrame]
    if vote:
        tables = iter([jq.liked_by_similar(model, user[0], **options)])
    elif prefer:
        tables = iter(
            [jq.recommend_preferred(model, user[0], prefer, brief=not (output or as_json), **options)]
        )
    else:
        tables = jq.stream_recommendations(model, None if all_users else user, **options)
    if all_users and not output and not sys.stdout.isatty():
        output = "-"
    if not emit_table(tables, output, as_json, model.data.readers) and options.get("require"):
        sys.exit(1)


@click.command()
@model_argument
@click.option("--service", metavar="ID", help="List the services that behave like this one.")
@click.option("--user", metavar="ID", help="List the users who are served like this one.")
@click.option("-k", type=click.IntRange(min=1), default=5, show_default=True, help="How many to list.")
@among_option
@click.option(
    "--also-liked", is_flag=True, help="List what else is best for the users whom the service suits best."
)
@by_option
@best_option
@_voters_option
@table_output_option
@json_option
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
    as_json: bool,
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
    check_table_output(output, [model_path, among, users, services], as_json)

    model = jq.load(model_path, predictor).described(users, services, encoding=encoding)
    if also_liked and service is not None:
        table = jq.also_liked(
            model, service, k, voters=voters, by=by, best=best, among=among, encoding=encoding
        )
    else:
        table = jq.similar(model, service=service, user=user, k=k, among=among, encoding=encoding)
    emit_table([table], output, as_json, model.data.readers)


def _refuse_options(names: list[str], condition: str) -> None:
    """Refuses any of these options that was given, since it would have no effect under `condition`."""
    for name in names:
        if click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE:
            raise click.UsageError(f"--{name.replace('_', '-')} cannot be used {condition}")


def _options_for(function: Callable[..., Any], options: dict[str, Any], condition: str) -> dict[str, Any]:
    """Keeps the options that `function` takes, and refuses any other that was given."""
    taken = signature(function).parameters
    _refuse_options([name for name in options if name not in taken], condition)
    return {name: value for name, value in options.items() if name in taken}
