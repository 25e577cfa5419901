"""Options shared by the commands that read tables. Their values go straight into `read`."""

from functools import wraps
from typing import Any, cast

import click

from jqsp_jax.cli.options import Command, with_options

data_argument = click.argument("data", nargs=-1, required=True)
"""One log: files, a folder of them, or `-` for standard input."""

_CONTEXT = (
    click.option("--users", metavar="TABLE", help="A table that describes the users, one row per id."),
    click.option("--services", metavar="TABLE", help="A table that describes the services, one row per id."),
    click.option("--nodes", metavar="TABLE", help="One table for both, if they are the same nodes (a mesh)."),
    click.option("--encoding", metavar="NAME", help="Of the text files, if it is detected wrongly."),
)
_BATCH = (
    click.option(
        "--schema", metavar="FILE|PRESET", help="What the columns mean, as `jqsp schema` prints it."
    ),
    click.option("--since", metavar="TIME", help="Leave out the calls before this time."),
    click.option("--until", metavar="TIME", help="Leave out the calls at or after this time."),
)
_MEASUREMENTS = (
    click.option(
        "--attributes",
        metavar="A,B",
        help="The measured columns, as A, A:time or A:rate. [default: found by their names]",
    ),
    click.option("--user-column", metavar="C", help="The column of user ids."),
    click.option("--service-column", metavar="C", help="The column of service ids."),
    click.option("--time-column", metavar="C", help="The column that says when each call was made."),
    click.option("--time-format", metavar="F", help="Its format, such as day-first or month-first."),
    click.option(
        "--success",
        metavar="C[=A,B]",
        help="A column of success flags or HTTP codes, or its values of success.",
    ),
    click.option("--failure", metavar="C", help="A column that is blank, 0 or false unless a call failed."),
    click.option("--timeout", type=float, metavar="T", help="A time of T or more marks a call that failed."),
    click.option("--ignore", metavar="A,B", help="Columns that play no part."),
    click.option(
        "--aggregate",
        type=click.Choice(["median", "mean", "p95"]),
        help="How the calls of a pair are combined. [default: median]",
    ),
)


def context_options(command: Command) -> Command:
    """Adds --users, --services, --nodes and --encoding. The command gets --nodes as both other tables."""

    @wraps(command)
    def with_both_sides(users: str | None, services: str | None, nodes: str | None, **others: Any) -> Any:
        from jqsp_jax.reading import both_sides

        user_table, service_table = both_sides(users, services, nodes)
        return command(users=user_table, services=service_table, **others)

    return with_options(cast(Command, with_both_sides), _CONTEXT)


def batch_options(command: Command) -> Command:
    """Adds the context options, and --schema, --since and --until."""
    return context_options(with_options(command, _BATCH))


def reading_options(command: Command) -> Command:
    """Adds all options of `read`, which say how to read a first log."""
    return with_options(command, (*_CONTEXT, *_BATCH, *_MEASUREMENTS))


def side_files(reading: dict[str, Any]) -> list[str | None]:
    """The files that the reading options name, which no output may replace."""
    return [reading[name] for name in ("users", "services", "nodes", "schema")]
